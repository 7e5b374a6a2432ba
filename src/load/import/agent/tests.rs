use std::fs;

use super::*;
use crate::model::lock::Kind;

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";

/// The first file is the one that is named.
fn imported(files: &[(&str, &str)], flags: &str) -> Result<Posture, Problem> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let named = folder.path().join(files[0].0);
    let request = AgentRequest {
        arguments: shell_words::split(flags).unwrap(),
        without_personal: true,
        files: vec![named.clone()],
        ..AgentRequest::default()
    };
    read(&owner_of(&named).unwrap(), &request, &Origin::named("test"))
}

fn agent_with(file: &str, text: &str) -> Agent {
    Agent::clone(&imported(&[(file, text)], "").unwrap().agent.unwrap())
}

fn entries(posture: &Posture, kind: Kind) -> Vec<&str> {
    let facts = posture.ledger.facts.iter().filter(|fact| fact.kind == kind);
    facts.map(|fact| fact.entry.as_str()).collect()
}

#[test]
fn each_rule_has_its_own_line_even_where_its_words_stand_earlier() {
    let agent = agent_with(
        CLAUDE,
        "{ \"permissions\": { \"deny\": [\"Read(a)\"],\n\"allow\": [\n\"Read(ab)\",\n\"Read\"] },
           \"sandbox\": { \"enabled\": true } }",
    );
    let lines = agent.settings.iter().map(|it| format!("{}:{}", it.text(), it.origin.line()));
    let expected = [
        "permissions.deny = Read(a):1",
        "permissions.allow = Read(ab):3",
        "permissions.allow = Read:4",
        "sandbox.enabled = true:5",
    ];
    assert_eq!(Vec::from_iter(lines), expected);
    assert!(agent.asks_for_sandbox);
}

#[test]
fn no_command_or_secret_gets_to_the_agent_or_into_the_ledger() {
    let text = r#"{ "apiKeyHelper": "planted-a", "env": { "KEY": "planted b", "OTHER": "planted" },
        "sandbox": { "bwrapPath": "/planted" }, "newKey": "planted c",
        "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "planted" }] }] } }"#;
    let posture = imported(&[(CLAUDE, text)], &format!("--settings '{text}'")).unwrap();
    let mut agent = serde_json::json!(posture.agent.as_deref());
    agent["obeyed"].take();
    assert!(!agent.to_string().contains("planted"), "{agent}");

    let locked = posture.ledger.untried.iter().filter(|untried| untried.checksum.is_some());
    let names = Vec::from_iter(locked.take(5).map(|untried| untried.name.as_str()));
    assert_eq!(names, ["apiKeyHelper", "env.OTHER", "sandbox.bwrapPath", "newKey", "hooks.Stop"]);
    assert_eq!(posture.ledger.variables[0].name, "KEY");
}

fn is_run_by_a_hook(file: &str, command: &str) -> bool {
    let text = serde_json::json!({ "hooks": { "Stop": [{ "command": command }] } }).to_string();
    let agent = imported(&[(CLAUDE, &text), (file, "")], "").unwrap().agent.unwrap();
    agent.obeyed.contains(&agent.workspace.join(file))
}

#[test]
fn a_hooks_script_is_found_however_its_command_names_it() {
    for command in [
        "sh tools/lint",
        "sh \"$CLAUDE_PROJECT_DIR\"/tools/lint <<END\nit's done\nEND",
        "echo $'it\\'s'; tools/lint",
        "bash -lc 'true && tools/lint --fix'",
        "echo \"result: $(tools/lint --all)\"",
        "echo \"`sh tools/lint`\"",
        "(cd tools && ./lint)",
        "cd \"$CLAUDE_PROJECT_DIR\"/tools; sh <lint",
        "node --require=./tools/lint",
    ] {
        assert!(is_run_by_a_hook("tools/lint", command), "{command}");
    }
    assert!(!is_run_by_a_hook("notes.md", "echo 'see notes.md'"));
}

#[test]
fn json_with_a_comment_is_broken_as_it_is_for_the_agent() {
    let agent = agent_with(CLAUDE, "// sandbox\n{}");
    assert_eq!(agent.layers[&agent.workspace.join(CLAUDE)].text.as_deref(), Some(BROKEN_SETTINGS));
    assert!(agent.asks_for_sandbox);
}

#[test]
fn a_path_starts_where_the_agent_starts_it() {
    let rules = r#"["Read(//etc/a)", "Read(/b)", "Read(~/c)", "Edit(../d/**)"]"#;
    let agent = agent_with(CLAUDE, &format!(r#"{{ "permissions": {{ "deny": {rules} }} }}"#));
    let globs = Vec::from_iter(agent.paths.iter().map(|rule| rule.glob.clone()));
    let expected = [
        "/etc/a".into(),
        agent.workspace.join("b"),
        paths::home("~/c").into(),
        agent.workspace.with_file_name("d/**"),
    ];
    assert_eq!(globs, expected);
}

#[test]
fn reading_is_a_guard_below_what_can_be_written_and_a_grant_elsewhere() {
    let text = "default_permissions = 'a'\n[permissions.unused.filesystem]\n'/x' = 'write'
        [permissions.a.filesystem]\n'/y' = 'read'\n'/z' = { '.' = 'write', kept = 'read' }
        ':workspace_roots' = { docs = 'read', keys = 'deny', 'keys/public' = 'read' }";
    let posture = imported(&[(CODEX, text)], "").unwrap();
    let short = |kind| {
        Vec::from_iter(
            entries(&posture, kind).iter().map(|it| it.replace("permissions.a.filesystem.", "")),
        )
    };
    assert_eq!(
        short(Kind::Privileges),
        ["/y = read", "/z.. = write", ":workspace_roots.keys/public = read"]
    );
    let guards = [
        "/z.kept = read, or stricter",
        ":workspace_roots.docs = read, or stricter",
        ":workspace_roots.keys = deny",
        ":workspace_roots.keys = read, or stricter",
    ];
    assert_eq!(short(Kind::Guards), guards);
}

#[test]
fn a_later_layer_replaces_a_value_and_adds_to_a_list() {
    let first = r#"{ "permissions": { "defaultMode": "default", "allow": ["A"] } }"#;
    let local = r#"{ "permissions": { "allow": ["B"] } }"#;
    let flags = "--allowedTools 'Bash(git *),C' --permission-mode=auto --new x";
    let posture =
        imported(&[(CLAUDE, first), (".claude/settings.local.json", local)], flags).unwrap();
    let allowed = ["A", "B", "Bash(git *)", "C"].map(|rule| format!("permissions.allow = {rule}"));
    assert_eq!(entries(&posture, Kind::Privileges), allowed);
    assert!(entries(&posture, Kind::Guards).is_empty());
    assert_eq!(entries(&posture, Kind::Exact), ["arguments = --new x"]);
}

#[test]
fn a_flag_that_lacks_its_value_or_its_file_is_an_error() {
    for (flags, cause) in [
        ("-s --yolo", "`-s` needs a value"),
        ("-c x", "`-c`"),
        ("-p no-such", "no-such.config.toml"),
    ] {
        let problem = imported(&[(CODEX, "")], flags).unwrap_err();
        assert!(problem.message.contains(cause), "{}", problem.message);
    }
}

#[test]
fn the_templates_of_each_flag_give_settings() {
    for (name, layers) in known() {
        for flag in
            definition(&name, "/".as_ref()).unwrap().flags.iter().filter(|it| it.means.is_some())
        {
            let value = if flag.takes == crate::model::config::Takes::None { "" } else { "a" };
            let value = if flag.means.as_deref() == Some("{{ value }}") { "a=b" } else { value };
            let posture =
                imported(&[(&layers[0], "")], &format!("{} {value}", flag.names[0])).unwrap();
            let is_known = posture
                .agent
                .unwrap()
                .settings
                .iter()
                .any(|it| it.origin.source.path.is_none() && it.keys[0] != "projects");
            assert!(is_known || !posture.ledger.untried.is_empty(), "{:?}", flag.names);
        }
    }
}
