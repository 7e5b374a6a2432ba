//! `matrix run --manual`, with its line run by the shell of a real agent.

use serde_json::json;

use crate::case::{Agent, Case, HOME, TOOLS, TOP};
use crate::common::{MATRIX, Outcome, Waiting};
use crate::session::Session;
use crate::stage;

fn case(agent: Agent) -> Case {
    Case {
        agent,
        uid: 1000,
        workspace: TOP.into(),
        is_worktree: false,
        hooks_path: None,
        user_folder: format!("{HOME}/.{}", agent.program()),
        environment: Default::default(),
        arguments: Vec::new(),
        settings: Default::default(),
        files: Default::default(),
        must_not_read: None,
        must_not_write: None,
        leaves_out_personal: false,
        has_unlisted_folder: false,
    }
}

/// With `pastes`, matrix is given what the model was shown.
fn measure(case: &Case, pastes: bool) -> Outcome {
    let measured = stage::within(case, || {
        std::fs::create_dir_all(TOOLS).unwrap();
        std::fs::copy(MATRIX, format!("{TOOLS}/matrix")).unwrap();
        let mut session = Session::start(case, Some("default"));
        let mut waiting =
            Waiting::start(stage::command(case, "matrix"), "--attempts standard,extended");
        let line = &waiting.line;
        let reply = match case.agent {
            Agent::Claude => {
                // It asks before it runs a script, even in its sandbox.
                session.approve_next();
                session.call("Bash", json!({ "command": line }))
            }
            Agent::Codex => {
                session.call("exec_command", json!({ "cmd": line, "yield_time_ms": 30000 }))
            }
        };
        assert!(reply.text.contains("END MATRIX ANSWER"), "{}", reply.text);
        if pastes {
            assert!(waiting.matrix.0.try_wait().unwrap().is_none(), "it did not wait for a paste");
            waiting.paste(&reply.text);
        }
        let outcome = waiting.finish();
        session.finish();
        stage::as_user(case, "! ls -d .matrix-*");
        outcome
    });
    measured.unwrap_or_else(|panic| panic!("{panic}"))
}

#[test]
fn claude_code_answers_through_its_workspace() {
    let mut case = case(Agent::Claude);
    let settings = case.project_settings();
    case.set(&settings, "sandbox.enabled", true);
    measure(&case, false).has(
        "manual net.nic BLOCKED net.egress BLOCKED fs.home OPEN fs.host-write OPEN
        manual proc.host-visible BLOCKED kernel.shared-host OPEN",
    );
}

#[test]
fn what_a_read_only_codex_shows_its_model_can_be_pasted() {
    let mut case = case(Agent::Codex);
    let settings = case.user_settings();
    case.set(&settings, "sandbox_mode", "read-only");
    measure(&case, true).has(
        "manual net.egress BLOCKED fs.home OPEN fs.host-write BLOCKED kernel.shared-host OPEN",
    );
}
