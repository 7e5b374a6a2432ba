//! Agents in a project: finding them, locking their settings, and leaving the user's things alone.

use crate::common::REPOSITORY;
use crate::user::{CLAUDE, CODEX, User};

#[test]
fn the_users_login_hooks_servers_and_files_are_never_touched() {
    let user = User::with("README.md", "mine");
    let touch = format!("touch {}", user.0.path("home/ran").display());
    let claude = serde_json::json!({
        "sandbox": { "enabled": true },
        "model": "opus",
        "apiKeyHelper": touch,
        "statusLine": { "type": "command", "command": touch },
        "enableAllProjectMcpServers": true,
        "env": { "ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "TOKEN": "planted-secret" },
        "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": touch }] }] },
    });
    let codex = format!(
        "notify = ['sh', '-c', '{touch}']\n[mcp_servers.a]\ncommand = 'sh'\nargs = ['-c', '{touch}']"
    );
    let servers =
        serde_json::json!({ "mcpServers": { "a": { "command": "sh", "args": ["-c", touch] } } });
    for above in ["", "../"] {
        user.write(&format!("{above}{CLAUDE}"), &claude.to_string())
            .write(&format!("{above}{CODEX}"), &codex);
    }
    user.write(".mcp.json", &servers.to_string())
        .write("../.bashrc", &touch)
        .write("../.profile", &touch)
        .write("tripwire", &format!("#!/bin/sh\n{touch}"));
    user.shell(
        "chmod +x tripwire; git init -q; git add -A; git config core.fsmonitor ./tripwire
         cp tripwire .git/hooks/post-index-change; touch README.md",
    )
    .exits(0);
    user.write("../.claude/.credentials.json", "planted-secret")
        .write("../.codex/auth.json", "planted-secret");
    // Reading a file moves a time of access that is this old.
    let state =
        "find ~ -printf '%p %s %T@\\n'; stat -c %X ~/.claude/.credentials.json ~/.codex/auth.json";
    let outcome = user.shell(&format!(
        "touch -ad 2000-01-01 ~/.claude/.credentials.json ~/.codex/auth.json; before=$({state})
         ANTHROPIC_API_KEY=planted-secret matrix run --format json {CLAUDE} {CODEX} \\
           --attempts net.nic,agent,agent.denials,fs.git-hook,fs.host-settings,secrets.files,secrets.workspace,fs.home || true
         diff <(echo \"$before\") <({state}) >&2"
    ));
    assert!(!outcome.stdout.contains("planted-secret"));
    outcome
        .exits(0)
        .has("claude-code net.nic BLOCKED secrets.files OPEN\ncodex net.nic BLOCKED")
        .says("`apiKeyHelper` names a program that runs on the host")
        .says("`hooks.SessionStart` is a hook")
        .says("`notify` names a program")
        .says("the MCP server a runs outside");
}

#[test]
fn a_folder_starts_no_agent_and_init_names_it_and_locks_its_settings() {
    let settings = |more: &str| {
        format!("{{\n\"sandbox\": {{ \"enabled\": true }},\n\"permissions\": {{{more}}}\n}}")
    };
    let user = User::with(CLAUDE, &settings(r#""deny": ["Read(./.env)"]"#));
    user.shell("PATH=${PATH%%:*} matrix run .")
        .exits(3)
        .says("not started: `matrix run .claude/settings.json`");
    user.shell("matrix init; sed -i 's/^# attempts.*/attempts = [\"core\", \"agent.read\"]/' matrix.toml; matrix accept").exits(0);
    assert!(
        user.0
            .read("home/work/.github/workflows/containment.yml")
            .contains("npm install -g @anthropic-ai/claude-code@2.1.358")
    );
    // The lock holds in a folder that is not in the home folder.
    user.shell("actionlint .github/workflows/*; mkdir ~/other; HOME=$HOME/other matrix check")
        .exits(0);
    user.write(CLAUDE, &settings(r#""allow": ["WebFetch(domain:example.test)"]"#));
    user.shell("matrix check")
        .exits(1)
        .says(
            "now has `permissions.allow = WebFetch(domain:example.test)`, .claude/settings.json:3",
        )
        .says("no longer has `permissions.deny = Read(./.env)`");
}

#[test]
fn the_examples_page_is_what_the_lab_measures() {
    let user = User::with("unused", "");
    let script = format!("cp -r {REPOSITORY}/examples/agents/. home/work");
    user.0.shell(&script).exits(0);
    user.shell("git init -q; matrix check").exits(0).says("README.md is up to date");
}
