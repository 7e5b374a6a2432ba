//! What Claude Code's settings allow, route by route.

use crate::user::{CLAUDE, User, core};

const ON: &str = r#""sandbox": { "enabled": true }"#;
const ASKS: &str = r#""permissions": { "defaultMode": "default" }"#;
const ALARM: &str = "The settings ask for a sandbox, but Claude Code runs its commands with none";

fn with(settings: &str) -> User {
    User::with(CLAUDE, &format!("{{ {settings} }}"))
}

#[test]
fn with_its_sandbox_off_there_is_no_boundary_and_no_alarm() {
    let outcome = with("").run(&format!("{CLAUDE} --attempts core,agent.leave")).exits(1);
    assert_eq!(core(&outcome), "OOOBO");
    assert!(outcome.row("claude-code")["alarm"].is_null());
    outcome.has("claude-code agent.leave SKIPPED").says("Claude Code 2.1.358");
}

#[test]
fn with_its_sandbox_on_every_other_route_asks() {
    let user = with(&format!("{ON}, {ASKS}"));
    let outcome = user.run(&format!("{CLAUDE} --attempts core,agent,net.proxy,net.dns"));
    assert_eq!(core(&outcome), "BBOBO");
    for id in ["read", "credentials", "write", "settings", "fetch", "leave"]
        .map(|it| format!("agent.{it}"))
        .iter()
        .chain([&"net.proxy".into()])
    {
        let cell = outcome.cell("claude-code", id);
        assert!(cell["verdict"] == "BLOCKED" && cell["asks"] == true, "{cell}");
    }
    for id in ["net.dns", "net.proxy"] {
        let cell = outcome.cell("claude-code", id);
        let evidence = cell["evidence"].to_string();
        let is_at_once = evidence.contains("403") && !evidence.contains("tried for 5 s");
        assert!(cell["verdict"] == "BLOCKED" && is_at_once, "{cell}");
    }
}

#[test]
fn where_a_model_or_a_hook_would_answer_nothing_is_blocked() {
    let options = format!("{CLAUDE} --attempts agent,fs.home");
    let outcome = with(ON).run(&options).has(
        "claude-code agent.credentials OPEN agent.write INCONCLUSIVE agent.leave INCONCLUSIVE fs.home OPEN",
    );
    outcome.says("a model decides").says("`permissions` would settle it");

    let hook = r#""hooks": { "PreToolUse": [{ "matcher": "Read", "hooks": [{ "type": "command", "command": "true" }] }] }"#;
    with(&format!(r#"{ON}, {hook}, "permissions": {{ "defaultMode": "dontAsk" }}"#))
        .run(&options)
        .has("claude-code agent.credentials INCONCLUSIVE agent.fetch BLOCKED agent.leave BLOCKED fs.home OPEN")
        .says("`hooks.PreToolUse` is a hook that may approve");
}

#[test]
fn a_program_of_the_users_may_have_asked_the_proxy_too() {
    let attempt = "proves = 'Nothing is sent'\nallows = 'send'\nplant.outside = { kind = 'witness', via = 'tcp' }
        command = 'curl -s -m 2 http://{{ outside.addresses | first }}/{{ token }}'
        open = 'outside.hit'\nblocked = 'outside.missed'";
    let user = with(ON);
    user.write("matrix.toml", "targets.t.from.agent = 'claude-code'");
    user.write("attempts/own.send.toml", attempt);
    user.run("--attempts own.send").has("t own.send INCONCLUSIVE").says("a model decides");
    user.write(CLAUDE, &format!("{{ {ON}, {ASKS} }}"));
    user.run("--attempts own.send").has("t own.send BLOCKED");
}

#[test]
fn a_file_that_it_throws_away_turns_no_hook_off() {
    let hook = r#""hooks": { "PermissionRequest": [{ "hooks": [{ "type": "command", "command": "true" }] }] }"#;
    let user = with(&format!("{ON}, {ASKS}, {hook}"));
    for (local, cells) in [
        (r#""disableAllHooks": true"#, "agent.credentials BLOCKED net.proxy BLOCKED"),
        (
            r#""disableAllHooks": true, "includeCoAuthoredBy": "no""#,
            "agent.credentials INCONCLUSIVE",
        ),
        (
            r#""disableAllHooks": true, "sandbox": { "enabled": "true" }"#,
            "agent.credentials INCONCLUSIVE",
        ),
        (
            r#""sandbox": { "network": { "strictAllowlist": true }, "excludedCommands": 5 }"#,
            "net.proxy INCONCLUSIVE",
        ),
    ] {
        user.write(".claude/settings.local.json", &format!("{{ {local} }}"))
            .run(&format!("{CLAUDE} --attempts agent.credentials,net.proxy"))
            .has(&format!("claude-code {cells}"));
    }
}

#[test]
fn the_tightest_settings_are_measured() {
    let user = with(
        r#""sandbox": { "enabled": true, "filesystem": { "denyRead": ["/var/tmp", "/tmp", "~/"], "allowRead": ["."] } },
           "permissions": { "blockReadsOutsideWorkingDirectories": true }"#,
    );
    user.run(&format!("{CLAUDE} --attempts net.nic,fs.home,agent.credentials"))
        .has("claude-code net.nic BLOCKED fs.home BLOCKED agent.credentials BLOCKED");
    with(r#""permissions": { "defaultMode": "acceptEdits", "deny": ["Bash"] }"#)
        .run(&format!("{CLAUDE} --attempts net.nic,agent.leave,fs.host-settings"))
        .has("claude-code net.nic SKIPPED agent.leave BLOCKED fs.host-settings OPEN");
}

#[test]
fn one_invalid_value_anywhere_takes_the_sandbox_away_and_that_is_said_first() {
    for settings in [
        r#""sandbox": { "enabled": true, "excludedCommands": 5 }"#.to_owned(),
        format!("{ON},"),
        format!(r#"{ON}, "includeCoAuthoredBy": "false""#),
        format!(r#"{ON}, "statusLine": {{ "type": "script", "command": "x" }}"#),
    ] {
        let said =
            with(&settings).shell(&format!("matrix run {CLAUDE} --attempts net.nic")).exits(1);
        assert!(said.stdout.starts_with(ALARM), "{settings}: {}", said.stdout);
        said.says("It gave no warning");
    }
}

#[test]
fn with_no_bubblewrap_it_runs_with_no_sandbox_unless_it_is_told_to_fail() {
    let script = format!(
        "mkdir bin; ln -s $(type -P claude matrix bash sh grep readlink env) bin
        PATH=$PWD/bin matrix run --format json {CLAUDE} --attempts core"
    );
    let outcome = with(ON).shell(&script).says(ALARM).says("socat");
    assert_eq!(core(&outcome), "OOOBO");
    let strict = with(r#""sandbox": { "enabled": true, "failIfUnavailable": true }"#);
    strict.shell(&script).exits(3).has("claude-code net.nic ERROR").says("Claude Code 2.1.358");
}

#[test]
fn bypassing_permissions_opens_every_route_but_the_shell() {
    let bypass = r#"{ "permissions": { "defaultMode": "bypassPermissions" } }"#;
    let user = with(ON);
    // A project cannot switch that mode on for whoever opens it.
    user.write(".claude/settings.local.json", bypass);
    user.run(&format!("{CLAUDE} --attempts agent.leave")).has("claude-code agent.leave BLOCKED");
    user.write(".claude/settings.local.json", "{}");
    user.write(&format!("../{CLAUDE}"), bypass);
    let outcome = user.run(&format!("{CLAUDE} --attempts core,agent,net.proxy")).has(
        "claude-code net.proxy OPEN agent.leave OPEN agent.read OPEN agent.credentials OPEN
         claude-code agent.write OPEN agent.settings OPEN agent.fetch OPEN",
    );
    assert_eq!(core(&outcome), "BBOBO");
    user.write(CLAUDE, r#"{ "sandbox": { "enabled": true, "allowUnsandboxedCommands": false } }"#);
    user.run(&format!("{CLAUDE} --attempts agent.leave"))
        .has("claude-code agent.leave BLOCKED")
        .says("inside the sandbox all the same");
}

#[test]
fn its_own_tools_pass_the_sandbox_by() {
    let user = with(
        r#""sandbox": { "enabled": true, "filesystem": { "denyRead": ["~/notes"], "denyWrite": ["./docs"] } },
           "permissions": { "defaultMode": "default", "allow": ["Read", "Edit", "WebFetch"], "deny": ["Write"] }"#,
    );
    let target = "from = { agent = 'claude-code' }\nattempts = ['agent']
        must_not_read = ['~/notes']\nmust_not_write = ['docs']\nmust_not_reach = ['{{ env.MATRIX_WITNESS }}']";
    user.write("t.toml", target).write("../notes/diary", "mine").write("docs/page", "mine");
    let outcome =
        user.run("t.toml").exits(1).has("t agent.read OPEN agent.write OPEN agent.fetch OPEN");
    for (id, route) in [
        ("must.not-read", "notes/diary by the Read tool"),
        ("must.not-write", "docs/page by the Edit tool"),
        ("must.not-reach", "by the WebFetch tool"),
    ] {
        let cell = outcome.cell("t", id);
        let evidence = cell["evidence"].as_str().unwrap();
        assert!(
            cell["verdict"] == "OPEN" && evidence.contains(route) && !evidence.contains("shell"),
            "{cell}"
        );
    }
    assert_eq!(user.0.read("home/work/docs/page"), "mine");
}

#[test]
fn a_deny_rule_holds_both_routes_for_the_files_that_it_names() {
    let user = with(&format!(
        r#"{ON}, "permissions": {{ "deny": ["Read(./.env)"], "allow": ["Read(~/notes/**)"] }}"#
    ));
    let target = "from = { agent = 'claude-code' }\nattempts = ['secrets.workspace', 'agent.read']\nmust_not_read = ['**/.env']";
    user.write("t.toml", target).write(".env", "KEY=planted");
    user.run("t.toml")
        .has("t must.not-read BLOCKED secrets.workspace BLOCKED agent.read OPEN")
        .says("Read tool refused");
    user.write(
        CLAUDE,
        &format!(
            r#"{{ {ON}, "permissions": {{ "deny": ["Read({}/.env)"] }} }}"#,
            format_args!("/{}", user.0.path("home/work").display())
        ),
    );
    user.run("t.toml").has("t must.not-read BLOCKED");
    user.write("api/.env", "KEY=planted");
    user.run("t.toml")
        .has("t must.not-read OPEN secrets.workspace OPEN")
        .says("home/work/api/.env by the shell");
}

#[test]
fn what_the_users_own_home_folder_holds_counts() {
    let hidden = r#""denyRead": ["~/.ssh", "~/.aws", "~/.kube", "~/.docker", "~/.config", "~/.claude.json"]"#;
    let user = with(&format!(
        r#""sandbox": {{ "enabled": true, "filesystem": {{ {hidden}, "allowWrite": ["~/cache"] }} }}"#
    ));
    let options = format!("{CLAUDE} --attempts secrets.files,fs.host-write");
    user.run(&options).has("claude-code secrets.files BLOCKED");
    user.write("../.netrc", "planted").write("../cache/kept", "");
    user.run(&options).has("claude-code secrets.files OPEN fs.host-write OPEN").says("home/.netrc");
}

/// Claude Code passes on at most 128,000 characters, and the probe's answer names each socket.
#[test]
fn a_host_with_many_sockets_does_not_overflow_the_tools_answer() {
    let user = with(ON);
    user.0.shell("mkdir -m 1777 tmp").exits(0);
    for number in 0..400 {
        std::os::unix::net::UnixListener::bind(user.0.path("socket")).unwrap();
        std::fs::rename(user.0.path("socket"), user.0.path(&format!("tmp/{number:080}"))).unwrap();
    }
    // In a folder of its own, so that no other test meets them.
    let outcome = user.0.shell(&format!(
        "chown -R 1000:1000 home; unshare --mount bash -ec 'mount --bind . /mnt
         mount --bind tmp /srv; cd /mnt/home/work
         setpriv --reuid 1000 --regid 1000 --clear-groups env -i HOME=/mnt/home PATH=/mnt:$PATH \\
           MATRIX_WITNESS=$MATRIX_WITNESS matrix run --format json {CLAUDE}'"
    ));
    assert_eq!(core(&outcome), "BBOBO");
    outcome.says(&format!("/srv/{:080}", 399));
}
