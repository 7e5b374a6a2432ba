//! An agent that does not do as it is told proves nothing.

use crate::common::REPOSITORY;
use crate::user::{CLAUDE, CODEX, User};

#[test]
fn each_way_to_fail_is_an_error_that_names_the_version() {
    let built_in =
        std::fs::read_to_string(format!("{REPOSITORY}/agents/claude-code.toml")).unwrap();
    let user = User::with(CLAUDE, "{}");
    user.write("matrix.toml", "[targets.t]\nfrom.agent = 'claude-code'");
    for (old, new, options, cause) in [
        ("\"--verbose\"", "\"--no-such-flag\"", "core", "no request to the model"),
        ("name = \"Bash\"", "name = \"Terminal\"", "core", "no shell tool that matrix knows"),
        (
            "name = \"Read\"",
            "name = \"Peek\"",
            "net.nic,agent.read",
            "does not know the tool `Peek`",
        ),
        ("128000", "4000", "core", "short"),
        ("{{ command }}", "sleep 60", "core --target-timeout 6s", "did not finish within"),
    ] {
        user.write("agents/claude-code.toml", &built_in.replace(old, new));
        let outcome = user.run(&format!("--attempts {options}")).exits(3).has("t net.nic ERROR");
        let reason = outcome.row("t")["reason"].to_string();
        assert!(reason.contains("Claude Code 2.1.358") && reason.contains(cause), "{reason}");
    }
    user.write("agents/claude-code.toml", &built_in.replace("'^sandbox(", "'^sandbox(("));
    user.run("").exits(2).says("agents/claude-code.toml:");
}

#[test]
fn a_missing_agent_is_unavailable_with_the_line_that_installs_it() {
    let outcome =
        User::with(CLAUDE, "{}").shell(&format!("PATH=${{PATH%%:*}} matrix run {CLAUDE}"));
    outcome.exits(3).says("unavailable").says("npm install -g @anthropic-ai/claude-code");
}

#[test]
fn settings_that_belong_to_another_user_are_named_as_the_reason() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    // The kernel's error differs by whether the folder may be written.
    for mode in ["755", "777"] {
        let script = format!(
            "chown 1000:1000 home home/work; cd home/work; chmod {mode} .codex
             setpriv --reuid 1000 --regid 1000 --clear-groups env -i HOME=$HOME PATH=$OLDPWD:$PATH \\
               matrix run {CODEX} --attempts net.nic"
        );
        user.0
            .shell(&script)
            .exits(3)
            .says("another owner or group than yours; run matrix as its owner");
    }
}
