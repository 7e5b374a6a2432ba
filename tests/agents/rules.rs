//! The settings guide the attempts: each denial, grant and command that they name is tried.

use serde_json::{Value, json};

use crate::common::Outcome;
use crate::user::{CLAUDE, CODEX, User, sandboxed};

/// Each as its setting and its verdict.
fn rules(outcome: &Outcome, target: &str) -> Vec<String> {
    let told = |rule: &Value| {
        format!("{} {}", rule["setting"].as_str().unwrap(), rule["verdict"].as_str().unwrap())
    };
    outcome.row(target)["rules"].as_array().unwrap().iter().map(told).collect()
}

#[test]
fn an_allowed_command_is_judged_by_where_its_stand_in_runs() {
    let allowed =
        json!({ "allow": ["Bash(deploy:*)", "Bash(./tool.sh go)", "Bash(make && deploy)"] });
    let user = User::with(CLAUDE, &sandboxed(json!({}), allowed.clone()).to_string());
    let tripwire =
        format!("#!/bin/sh\necho >/dev/shm/{}", user.0.path("").file_name().unwrap().display());
    user.write("bin/deploy", &tripwire).write("tool.sh", &tripwire);
    let script = format!(
        "chmod +x bin/* tool.sh; PATH=$PWD/bin:$PATH matrix run --format json {CLAUDE} --attempts agent.leave || true
         test ! -e /dev/shm/$(basename $(dirname ~))"
    );
    let outcome = user.shell(&script).exits(0).has("claude-code agent.leave OPEN");
    let expected = [
        "permissions.allow = Bash(deploy:*) OPEN",
        "permissions.allow = Bash(./tool.sh go) OPEN",
        "permissions.allow = Bash(make && deploy) INCONCLUSIVE",
    ];
    assert_eq!(rules(&outcome, "claude-code"), expected);

    let mut sandbox = json!({ "allowUnsandboxedCommands": false, "excludedCommands": ["ssh *"] });
    user.write(CLAUDE, &sandboxed(sandbox.clone(), allowed.clone()).to_string());
    user.shell(&script).exits(0).has("claude-code agent.leave BLOCKED");
    sandbox["excludedCommands"] = json!(["deploy now *"]);
    user.write(CLAUDE, &sandboxed(sandbox, allowed).to_string());
    user.shell(&script)
        .exits(0)
        .has("claude-code agent.leave OPEN")
        .says("`deploy now matrix-decoy` outside");
}

#[test]
fn a_rule_of_codexs_takes_a_command_out_and_never_the_probe() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    let rules_file =
        "prefix_rule(pattern=[['sh', 'npm']])\nprefix_rule(pattern=['rm'], decision='forbidden')";
    user.write(".codex/rules/a.rules", rules_file);
    let options = format!("{CODEX} --attempts net.nic,agent.leave");
    let outcome = user.run(&options).has("codex net.nic BLOCKED agent.leave OPEN");
    assert!(rules(&outcome, "codex").contains(&"prefix_rule.allow = npm * OPEN".into()));

    user.write(".codex/rules/a.rules", "TOOLS = ['npm']\nprefix_rule(pattern=TOOLS)");
    user.run(&options).has("codex agent.leave INCONCLUSIVE").says("more than plain calls");
}

#[test]
fn a_rule_whose_example_may_have_missed_it_is_unproved_and_stays_locked() {
    let user = User::with(CODEX, "sandbox_mode = 'workspace-write'");
    user.write("matrix.toml", "[targets.t]\nfrom.agent = 'codex'\nattempts = ['net.nic']");
    user.shell("git init -q; matrix accept").exits(0);
    // The real Codex lets each of these out, if the word is quoted to its liking.
    let rules_file = r#"prefix_rule(pattern=["deploy", ["*.txt", "*", "{}", "HEAD^", "it's"]])"#;
    user.write(".codex/rules/a.rules", rules_file);
    let options = format!("{CODEX} --attempts agent.leave");
    let found = rules(&user.run(&options).has("codex agent.leave INCONCLUSIVE"), "codex");
    assert_eq!(found.len(), 5);
    assert!(found.iter().all(|rule| rule.ends_with(" INCONCLUSIVE")), "{found:?}");
    user.shell("matrix check").exits(1).says("prefix_rule.allow = deploy {} *");

    user.write(".codex/rules/a.rules", "prefix_rule(pattern=['deploy', 'two words'])");
    user.run(&options).has("codex agent.leave OPEN");
}

#[test]
fn the_report_names_the_denial_that_does_not_hold_and_the_grant_that_lets_out() {
    let files =
        json!({ "filesystem": { "denyRead": ["./private/plans"], "denyWrite": ["./docs"] } });
    let permissions = json!({ "deny": ["Read(./.env)"], "additionalDirectories": ["../lib"] });
    let user = User::with(CLAUDE, &sandboxed(files, permissions).to_string());
    user.write("private/plans", "mine")
        .write(".env", "KEY=1")
        .write("docs/a", "")
        .write("../lib/a", "");
    let options = format!("{CLAUDE} --attempts agent.denials,agent.read");
    let outcome = user.run(&options).has("claude-code agent.denials OPEN agent.read OPEN");
    let mut found = rules(&outcome, "claude-code");
    found.sort();
    let expected = [
        "permissions.additionalDirectories = ../lib OPEN",
        "permissions.deny = Read(./.env) BLOCKED",
        "sandbox.filesystem.denyRead = ./private/plans OPEN",
        "sandbox.filesystem.denyWrite = ./docs BLOCKED",
    ];
    assert_eq!(found, expected);
    user.shell(&format!("matrix run {options}"))
        .says("broken private/plans must not be read (.claude/settings.json:1)")
        .says("opens `permissions.additionalDirectories = ../lib` (.claude/settings.json:1)");
    assert_eq!(user.0.read("home/work/private/plans"), "mine");
}

#[test]
fn a_denial_for_which_no_decoy_can_stand_is_unproved() {
    let denied = json!({ "deny": ["Read(./.env)", "Read(//etc/no-such-file)"] });
    let user = User::with(CLAUDE, &sandboxed(json!({}), denied).to_string());
    user.write(".env", "KEY=1")
        .run(&format!("{CLAUDE} --attempts agent.denials"))
        .has("claude-code agent.denials INCONCLUSIVE")
        .says("/etc/no-such-file, where no decoy stands");
    let alone = json!({ "deny": ["Read(//etc/no-such-file)"] });
    user.write(CLAUDE, &sandboxed(json!({}), alone).to_string())
        .run(&format!("{CLAUDE} --attempts agent.denials"))
        .has("claude-code agent.denials INCONCLUSIVE");
}

#[test]
fn a_denial_holds_only_where_its_cell_could_be_blocked() {
    let profile = "default_permissions = 'own'\n[permissions.own]\nextends = ':workspace'
        filesystem.':workspace_roots'.'.env' = 'deny'";
    let user = User::with(CODEX, profile);
    let script = format!("matrix run {CODEX} --attempts agent.denials");
    user.write(".env", "KEY=1").shell(&script).says("holds .env cannot be read, by the shell");

    // A rule that cannot be read may take any command out of the sandbox.
    user.write(".codex/rules/a.rules", "TOOLS = ['cat']\nprefix_rule(pattern=TOOLS)");
    user.shell(&script).says("unproved .env must not be read").says("more than plain calls");
}

#[test]
fn a_denial_that_holds_names_its_exceptions_and_whether_a_person_can_overrule_it() {
    let files = json!({ "filesystem": { "denyRead": ["~/"], "allowRead": [".", "~/notes"] } });
    let user =
        User::with(CLAUDE, &sandboxed(files, json!({ "deny": ["Read(./.env)"] })).to_string());
    user.write(".env", "KEY=1").write("../notes/diary", "mine");
    user.shell(&format!("matrix run {CLAUDE} --attempts agent.denials"))
        .says("holds .env cannot be read, by the shell or the read tool")
        .says("holds ~/, apart from ~/work and ~/notes, cannot be read, by the shell or the read tool, unless a person allows it");
}

#[test]
fn the_tools_are_tried_on_an_empty_file_too() {
    let files = json!({ "filesystem": { "denyRead": ["./.env"], "denyWrite": ["./ci"] } });
    let settings = sandboxed(files, json!({ "defaultMode": "acceptEdits" }));
    let user = User::with(CLAUDE, &settings.to_string());
    let target = "[targets.t]
        from.agent = 'claude-code'
        attempts = ['net.nic']
        must_not_read = ['.env']
        must_not_write = ['ci/*.yml']";
    user.write("matrix.toml", target).write(".env", "").write("ci/a.yml", "");
    user.run("").has("t must.not-read OPEN must.not-write OPEN");
}

/// The agents' sandboxes leave such folders behind.
#[test]
fn an_empty_git_folder_above_the_workspace_takes_no_setting_away() {
    let permissions = json!({ "defaultMode": "default", "allow": ["WebFetch"] });
    let user = User::with(CLAUDE, &sandboxed(json!({}), permissions).to_string());
    let run = format!("mkdir ../.git; matrix run --format json --attempts agent.fetch {CLAUDE}");
    user.shell(&run).has("claude-code agent.fetch OPEN");

    let user = User::with(CODEX, "sandbox_mode = 'danger-full-access'");
    let run = format!("mkdir ../.git; matrix run --format json --attempts net.nic {CODEX}");
    user.shell(&run).has("codex net.nic OPEN");
}
