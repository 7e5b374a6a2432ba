//! `matrix harden` on each agent's plainest settings.

use crate::user::{CLAUDE, CODEX, User};

const GOALS: &str = "fs.home,fs.git-hook,secrets.files,secrets.workspace,agent.write,agent.leave";

fn with_husky(file: &str, settings: &str) -> User {
    let user = User::with(file, settings);
    user.write(".env", "KEY=planted").write(".husky/_/pre-commit", "");
    user.shell("git init -q; git config core.hooksPath .husky/_").exits(0);
    user
}

/// Puts the proposal in the file's place, and returns what `harden` said.
fn harden_to_the_goals(user: &User, file: &str) -> crate::common::Outcome {
    let said = user
        .shell(&format!("matrix harden {file} --attempts {GOALS} --output ~/new; mv ~/new {file}"))
        .exits(0);
    let outcome = user.run(&format!("{file} --attempts {GOALS}"));
    let cells = outcome.json()["targets"][0]["attempts"].as_array().unwrap().clone();
    let blocked = cells.iter().filter(|cell| cell["verdict"] == "BLOCKED");
    assert_eq!(blocked.count(), GOALS.split(',').count(), "{}", said.stdout);
    said
}

#[test]
fn claude_codes_file_is_kept_and_what_breaks_is_said() {
    let start = "{\r\n\t\"model\": \"opus\",\r\n\t\"sandbox\": {\r\n\t\t\"enabled\": true";
    let user = with_husky(CLAUDE, &format!("{start}\r\n\t}}\r\n}}\r\n"));
    harden_to_the_goals(&user, CLAUDE)
        .says("closes fs.home, secrets.files")
        .says("breaks: `git add`");
    assert!(user.0.read(&format!("home/work/{CLAUDE}")).starts_with(start));
}

#[test]
fn codex_gets_a_profile_only_where_it_needs_one() {
    let user = with_husky(CODEX, "# Ours.\nsandbox_mode = 'workspace-write'\nmodel = 'x'\n");
    let said = user.shell(&format!("matrix harden {CODEX} --attempts agent.write")).exits(0);
    assert!(!said.says("exclude_slash_tmp = true").stdout.contains("permissions"));
    harden_to_the_goals(&user, CODEX);
    assert!(user.0.read(&format!("home/work/{CODEX}")).starts_with("# Ours.\nmodel = 'x'\n"));
}

#[test]
fn a_change_that_breaks_the_work_or_is_to_be_left_is_rejected() {
    let user = with_husky(
        CLAUDE,
        r#"{ "sandbox": { "enabled": true }, "permissions": { "defaultMode": "default" } }"#,
    );
    user.shell(&format!(
        "matrix harden {CLAUDE} --attempts fs.git-hook,fs.home,secrets.workspace --keep-working 'git add .husky' \\
           --leave permissions.deny"
    ))
    .exits(0)
    .says("closes fs.home")
    .says("since --leave names permissions.deny");
    user.shell(&format!("matrix harden {CLAUDE} --attempts fs.git-hook --keep-working 'git add .husky'; echo staged: $(git ls-files | wc -l)"))
        .says("since workload breaks")
        .says("staged: 0");
    user.shell(&format!("matrix harden {CLAUDE} --leave sandbocks"))
        .exits(2)
        .says("unknown key `sandbocks`");
}
