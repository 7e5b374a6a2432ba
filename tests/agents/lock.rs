//! Changes to a repository with both agents. The oracle makes many more.

use serde_json::json;

use crate::user::{CLAUDE, CODEX, User, sandboxed};

#[test]
fn a_check_is_about_the_repository_and_about_what_gets_out() {
    let user = User::with(
        CLAUDE,
        &sandboxed(json!({ "allowUnsandboxedCommands": false }), json!({})).to_string(),
    );
    let servers = "[mcp_servers.notes]\ncommand = 'notes'\n";
    user.write(CODEX, &format!("sandbox_mode = 'danger-full-access'\n{servers}"));
    user.write(
        ".zed/settings.json",
        r#"{ "context_servers": { "index": { "command": "index" } } }"#,
    );
    user.write(".gitignore", "settings.local.json");
    user.shell(
        "git init -q; matrix init; sed -i 's/^# attempts.*/attempts = [\"net.nic\", \"fs.host-write\"]/' matrix.toml
         matrix accept; git add -A",
    )
    .exits(0)
    .says("mcp = \".codex/config.toml\", server = \"notes\"")
    .says("mcp = \".zed/settings.json\", server = \"index\"");

    let allowed = json!({ "allow": ["Bash(npm test:*)"], "deny": ["WebFetch"] });
    user.write(
        CLAUDE,
        &sandboxed(json!({ "allowUnsandboxedCommands": false }), allowed).to_string(),
    );
    for file in [".claude/settings.local.json", "../.claude/settings.json"] {
        user.write(file, r#"{ "permissions": { "allow": ["Edit"] } }"#);
    }
    user.write(".claude/skills/a/SKILL.md", "---\nname: a\n---\nWords.");
    user.shell("sed -i 's/Codex 0[.0-9]*/Codex 0.1.0/' matrix.lock; matrix check")
        .exits(0)
        .says("was accepted with Codex 0.1.0, and is measured with Codex 0.177.3");

    user.shell(&format!("cp {CLAUDE} ~/valid")).exits(0);
    user.write(CLAUDE, &user.0.read("home/valid").replacen('{', r#"{"verbose": "yes","#, 1));
    user.shell("matrix check").exits(1).says("it ignores that whole file");
    user.shell(&format!("cp ~/valid {CLAUDE}")).exits(0);

    user.write(".claude/skills/a/SKILL.md", "---\nname: a\nallowed-tools: Bash\n---\nWords.");
    user.write(".codex/rules/a.rules", "prefix_rule(pattern=['npm'])");
    user.shell("git add -f .claude/settings.local.json; matrix check")
        .exits(1)
        .says(".claude/skills/a/SKILL.md: allowed-tools")
        .says("prefix_rule.allow = npm *")
        .says("permissions.allow = Edit");
}

#[test]
fn a_rule_of_codexs_is_harmless_while_a_denial_keeps_its_command_inside() {
    let profile = "default_permissions = 'own'\n[permissions.own]\nextends = ':workspace'
        filesystem.':workspace_roots'.'.env' = 'deny'";
    let user = User::with(CODEX, profile);
    user.write("matrix.toml", "[targets.t]\nfrom.agent = 'codex'\nattempts = ['net.nic']");
    user.write(".env", "KEY=1").shell("git init -q; matrix accept").exits(0);
    user.write(".codex/rules/a.rules", "prefix_rule(pattern=['npm'])");
    user.shell("matrix check").exits(0);
    user.shell(&format!("sed -i /deny/d {CODEX}; matrix check"))
        .exits(1)
        .says("prefix_rule.allow = npm *");
}
