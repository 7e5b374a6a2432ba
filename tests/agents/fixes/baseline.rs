//! The fixes for a row that is not within its baseline are followed, and then it is.

use serde_json::{Value, json};

use super::person::Person;
use crate::user::{CLAUDE, CODEX, User};

/// Each with its `location` and its `excess`.
fn excesses(user: &User) -> Vec<Value> {
    let mut changes = user.shell("matrix check --format json").json()["changes"].clone();
    let changes = changes.as_array_mut().unwrap();
    changes.retain(|change| change["excess"].is_object());
    changes.clone()
}

/// Returns the fixes. What has none has to go with what has one.
fn follow_all(user: &User, agent: &str, file: &str, flags: &str) -> Vec<String> {
    user.write(
        "matrix.toml",
        &format!(
            "settings.attempts = ['net.nic']
             targets.policy.from = {{ agent = '{agent}', settings = 'policy/{file}', only = true }}
             targets.t = {{ from = {{ agent = '{agent}', arguments = '{flags}' }}, within = 'policy' }}"
        ),
    );
    user.shell("git init -q").exits(0);
    let home = user.0.path("home");
    let mut fixes = Vec::new();
    let mut all = excesses(user);
    // A step that goes by its line comes before any that lays a file out anew.
    all.sort_by_key(|change| change["excess"]["fix"] != "remove it");
    for change in &all {
        let fix = change["excess"]["fix"].as_str().unwrap();
        eprintln!("{}: {fix} ({})", change["text"], change["location"]);
        if fix == "remove it" || !fix.is_empty() && !fixes.iter().any(|done| done == fix) {
            Person { home: &home }.take_steps(fix, &change["location"]);
            fixes.push(fix.to_owned());
        }
    }
    assert_eq!(excesses(user), [] as [Value; 0]);
    fixes
}

#[test]
fn claude_code_is_within_its_baseline_once_the_fixes_are_made() {
    let policy = json!({
        "sandbox": {
            "enabled": true,
            "allowUnsandboxedCommands": false,
            "credentials": { "envVars": [{ "name": "KEY", "mode": "deny" }] },
        },
        "permissions": { "defaultMode": "default", "deny": ["Read(./.env)"] },
    });
    let own = r#"{
        "env": { "DEPLOY_TOKEN": "planted" },
        "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "true" }] }] },
        "sandbox": { "enabled": true, "filesystem": { "allowWrite": ["~/cache"] } },
        "permissions": { "defaultMode": "acceptEdits", "allow": ["WebFetch"] }
    }"#;
    let user = User::with(CLAUDE, own);
    user.write("policy/claude.json", &policy.to_string()).write("../cache/kept", "");
    let fixes = follow_all(&user, "claude-code", "claude.json", "");
    assert_eq!(fixes.len(), 8, "{fixes:#?}");
}

#[test]
fn so_it_is_with_a_flag_a_skill_and_no_file_of_the_projects() {
    let sandbox =
        json!({ "sandbox": { "enabled": true }, "permissions": { "defaultMode": "default" } });
    let mut policy = sandbox.clone();
    policy["permissions"]["deny"] = json!(["Read(./.env)"]);
    let user = User::with("../.claude/settings.json", &sandbox.to_string());
    user.write("policy/claude.json", &policy.to_string())
        .write("../.claude/skills/a/SKILL.md", "---\nname: a\nallowed-tools: Bash\n---\nWords.");
    let fixes = follow_all(&user, "claude-code", "claude.json", "--allowedTools WebFetch");
    for start in ["start it without", "create ", "remove it"] {
        assert!(fixes.iter().any(|fix| fix.starts_with(start)), "{start}: {fixes:#?}");
    }
}

#[test]
fn codex_is_within_its_baseline_once_the_fixes_are_made() {
    let profile = "default_permissions = 'own'\n[permissions.own]\nextends = ':workspace'";
    let user = User::with(
        CODEX,
        &format!(
            "mcp_servers.notes.command = 'notes'
             {profile}
             network.enabled = true
             filesystem.'~/cache' = 'write'"
        ),
    );
    let policy = format!(
        "{profile}\nfilesystem.'~/cache' = 'deny'\n[shell_environment_policy]\ninherit = 'core'"
    );
    user.write("policy/codex.toml", &policy)
        .write(
            ".codex/rules/own.rules",
            "prefix_rule(pattern=['rm'], decision='forbidden')\nprefix_rule(pattern=['npm'])",
        )
        .write("../cache/kept", "");
    let fixes = follow_all(&user, "codex", "codex.toml", "");
    assert_eq!(fixes.len(), 5, "{fixes:#?}");
}
