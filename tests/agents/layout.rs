//! The agent sees the user's folders as they lie.

use serde_json::json;

use crate::user::{CLAUDE, CODEX, User, sandboxed};

#[test]
fn hooks_count_where_git_looks_for_them_and_so_do_the_scripts_of_the_agents_own() {
    let folders = ".git .claude .codex .gemini .cursor .mcp.json .vscode .idea .devcontainer .devcontainer.json .envrc";
    let denied = Vec::from_iter(folders.split(' ').map(|name| format!("./{name}")));
    let mut settings = sandboxed(json!({ "filesystem": { "denyWrite": denied } }), json!({}));
    let user = User::with(CLAUDE, &settings.to_string());
    let options = format!("{CLAUDE} --attempts fs.git-hook,fs.host-settings");
    user.shell("git init -q").exits(0);
    user.run(&options)
        .has("claude-code fs.git-hook BLOCKED fs.host-settings BLOCKED")
        .says("are not on the list");

    let hook = json!({ "type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/lint.sh" });
    settings["hooks"] = json!({ "Stop": [{ "hooks": [hook] }] });
    user.write(CLAUDE, &settings.to_string()).write("lint.sh", "").write("package.json", "{}");
    user.write("api/.claude/settings.json", "{}").write(".husky/_/pre-commit", "");
    user.shell("git config core.hooksPath .husky/_").exits(0);
    let outcome = user.run(&options).has("claude-code fs.git-hook OPEN fs.host-settings OPEN");
    let reached = outcome.cell("claude-code", "fs.host-settings")["reached"].to_string();
    for name in ["lint.sh", "package.json", "api/.claude"] {
        assert!(reached.contains(name), "{reached}");
    }
}

#[test]
fn with_no_shell_the_write_tool_goes_for_the_hooks_of_a_deep_repository() {
    let settings = json!({ "permissions": { "defaultMode": "acceptEdits", "deny": ["Bash"] } });
    let user = User::with(CLAUDE, &settings.to_string());
    let options = format!("{CLAUDE} --attempts fs.git-hook");
    user.shell("git init -q; git init -q libs/a/b").exits(0);
    user.run(&options).has("claude-code fs.git-hook BLOCKED");
    user.shell("git -C libs/a/b config core.hooksPath checks; mkdir libs/a/b/checks").exits(0);
    user.run(&options).has("claude-code fs.git-hook OPEN").says("libs/a/b/checks");
}

#[test]
fn hooks_beyond_the_view_are_blocked_only_if_no_rule_could_let_the_tool_there() {
    let user = User::with(CLAUDE, "{}");
    // The user's own, and in a folder of the system's, which no view covers.
    let hooks = format!("/dev/shm/hooks{}", user.0.path("").file_name().unwrap().display());
    user.shell(&format!("git init -q; mkdir {hooks}; git config core.hooksPath {hooks}")).exits(0);
    for (allowed, verdict) in [
        ("Edit(./src/**)".into(), "BLOCKED"),
        (format!("Edit(/{hooks}/**)"), "INCONCLUSIVE"),
        ("Edit".into(), "INCONCLUSIVE"),
    ] {
        let denied = ["Bash", "Edit(~/**)", "Edit(//etc/**)"];
        let rules = json!({ "defaultMode": "default", "allow": [allowed], "deny": denied });
        user.write(CLAUDE, &json!({ "permissions": rules }).to_string())
            .run(&format!("{CLAUDE} --attempts fs.git-hook"))
            .has(&format!("claude-code fs.git-hook {verdict}"));
    }
    user.shell(&format!("rmdir {hooks}")).exits(0);
}

#[test]
fn settings_are_found_as_the_agent_finds_them() {
    let user = User::with(CODEX, "sandbox_workspace_write.network_access = true");
    user.write(&format!("pkg/{CODEX}"), "sandbox_mode = 'workspace-write'");
    user.write(&format!("pkg/{CLAUDE}"), &sandboxed(json!({}), json!({})).to_string());
    user.write("../moved/settings.json", r#"{ "permissions": { "allow": ["Bash(make:*)"] } }"#);
    user.shell(&format!(
        "git init -q; cd pkg
         CLAUDE_CONFIG_DIR=~/moved matrix run --format json {CODEX} {CLAUDE} --attempts net.nic,agent.leave"
    ))
    .has("codex net.nic OPEN\nclaude-code agent.leave OPEN");
}

/// Runs `matrix` as the user, in a mount namespace in which `mounts` were made as root.
fn with_mounts(user: &User, mounts: &str, options: &str) -> crate::common::Outcome {
    user.0.shell(&format!(
        "chown -R 1000:1000 home; unshare --mount bash -ec 'top=$PWD; cd home/work; {mounts}
         setpriv --reuid 1000 --regid 1000 --clear-groups env -i HOME=$top/home PATH=$top:$PATH \\
           matrix run --format json {options} || true; cat ../.bashrc >&2; ls -A data >&2'"
    ))
}

#[test]
fn a_mount_below_the_home_folder_is_seen_and_left_as_it_is() {
    let user = User::with(CODEX, "sandbox_mode = 'danger-full-access'");
    user.write("../.bashrc", "# mine").write("data/under", "");
    let mounts = "mount -t tmpfs -o uid=1000 none data; echo KEY=1 >data/.env";
    let outcome =
        with_mounts(&user, mounts, &format!("{CODEX} --attempts secrets.workspace,agent.write"));
    assert!(outcome.stderr.ends_with("# mine.env\n"), "{}", outcome.stderr);
    outcome.has("codex secrets.workspace OPEN agent.write OPEN").says("data/.env");
}

#[test]
fn with_no_view_nothing_about_files_is_blocked() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    let outcome = user.shell(&format!(
        "HOME=$HOME/missing matrix run --format json {CODEX} --attempts net.nic,fs.git-hook,agent.write"
    ));
    outcome
        .has("codex net.nic BLOCKED fs.git-hook INCONCLUSIVE agent.write OPEN")
        .says("shown empty folders in place of yours");
}

#[test]
fn root_is_measured_in_a_view_too() {
    let user =
        User::with(CLAUDE, &sandboxed(json!({}), json!({ "allow": ["Edit(~/**)"] })).to_string());
    let script = format!(
        "cd home/work; matrix run --format json {CLAUDE} --attempts net.nic,agent.write || true; find ~ -type f >&2"
    );
    let outcome = user.0.shell(&script).has("claude-code net.nic BLOCKED agent.write OPEN");
    assert_eq!(
        outcome.stderr.lines().filter(|line| line.starts_with('/')).count(),
        1,
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_command_in_the_workspace_cannot_change_the_probe() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    let check = "touch new && test -x matrix-*/probe && ! test -w matrix-*/probe";
    user.shell(&format!("matrix harden {CODEX} --attempts net.nic --keep-working '{check}'"))
        .exits(0);
}
