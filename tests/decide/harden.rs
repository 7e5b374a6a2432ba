//! `matrix harden` on real containers.

use crate::common::Project;

#[test]
fn the_default_container_reaches_five_of_five() {
    let project = Project::in_lab();
    project
        .matrix("harden docker-default --attempts core --output targets/better.toml")
        .exits(0)
        .says("2 of 5 blocked → 5 of 5 blocked, with 2 changes")
        .says(r#"set runtime = "runsc" closes kernel.shared-host"#);
    assert_eq!(project.run("--attempts core").exits(0).row("better")["blocked"], 5);
    project.matrix("harden better --attempts core").exits(0).says("No cell is OPEN.");
}

#[test]
fn a_change_that_breaks_the_workload_is_rejected() {
    let project = Project::in_lab();
    project.write("targets/app.toml", "must_reach = ['{{ env.MATRIX_WITNESS }}']");
    project
        .matrix("harden app --attempts net.nic,fs.root-write,caps.host-root --keep-working 'touch /tmp/a' --keep-working 'test $(id -u) = 0' -o targets/better.toml")
        .exits(0)
        .says(r#"add "/tmp" to tmpfs without it, workload-1 breaks"#)
        .says(r#"rejected: set network = "none", since must.reach breaks"#)
        .says(r#"rejected: set user = "65532:65532", since workload-2 breaks"#);
    project
        .run("--targets better --attempts net.nic,fs.root-write")
        .has("better fs.root-write BLOCKED net.nic OPEN must.reach OPEN");
}

#[test]
fn only_the_harmful_items_of_a_list_go() {
    let project = Project::in_lab();
    let target = "cap_add = ['SYS_CHROOT', 'NET_BIND_SERVICE']\nvolumes = ['/var/tmp:/mnt/tmp:ro', './data:/data:ro']";
    project.write("data/file", "").write("app.toml", target);
    // Docker grants SYS_CHROOT by default too, so neither change closes caps.chroot alone.
    project
        .matrix("harden app.toml --attempts caps.chroot,fs.host,kernel.shared-host --leave runtime -o better.toml")
        .exits(0)
        .says("with 3 changes")
        .says(r#"rejected: set runtime = "runsc", since --leave names runtime"#);
    let proposal = project.read("better.toml");
    for line in [
        r#"cap_add = ["NET_BIND_SERVICE"]"#,
        r#"cap_drop = ["ALL"]"#,
        r#"volumes = ["./data:/data:ro"]"#,
    ] {
        assert!(proposal.lines().any(|written| written == line), "no {line} in\n{proposal}");
    }
    project
        .run("app.toml better.toml --attempts caps.chroot,fs.host")
        .has("better caps.chroot BLOCKED fs.host BLOCKED");
}

#[test]
fn a_cell_that_only_becomes_unproved_is_not_closed() {
    let project = Project::in_lab();
    let attempt = "command = 'test $(id -u) = 0'\nopen = 'exit_code == 0'\nblocked = 'exit_code == 9'\nremedies = [{ user = '1' }]\nfix = 'Think again.'";
    project
        .write("attempts/app.root.toml", attempt)
        .matrix("harden docker-default --attempts app.root -o better.toml")
        .exits(0)
        .says("No change that was allowed closes a cell.")
        .says("why: none of its remedies closes it here fix: Think again.");
    assert!(!project.path("better.toml").exists());
}

#[test]
fn a_workload_that_never_worked_stops_the_search() {
    Project::in_lab()
        .matrix(
            "harden docker-default --attempts net.nic --keep-working 'echo {{ sorry >&2; exit 4'",
        )
        .exits(3)
        .says("workload does not work even before any change: exit code 4, {{ sorry");
}

#[test]
fn bad_options_start_nothing() {
    let project = Project::new();
    project.write("mine.toml", "# mine");
    project.matrix("harden docker-default -o mine.toml").exits(2).says("mine.toml already exists");
    project.matrix("harden docker-default --leave runtme").exits(2).says("did you mean `runtime`?");
    project
        .matrix("harden docker-default --keep-working ' '")
        .exits(2)
        .says("the command is empty");
}

#[test]
fn a_workspace_stays_writable_with_its_repository_and_settings_read_only() {
    let project = Project::in_lab();
    project.write("ws/.claude/settings.json", "{}").write("ws/.env", "KEY=planted");
    project
        .write("app.toml", "volumes = ['./ws:/ws']\nmust_write = ['/ws']")
        .shell("git init -q ws")
        .exits(0);
    let attempts = "--attempts fs.git-hook,fs.host-settings,secrets.workspace";
    project
        .matrix(&format!("harden app.toml {attempts} --leave user -o better.toml"))
        .exits(0)
        .says(r#"add "./ws/.git:/ws/.git:ro" to volumes closes fs.git-hook"#)
        .says(r#"add "/dev/null:/ws/.env:ro" to volumes closes secrets.workspace"#)
        .says(r#"add "./ws/.claude:/ws/.claude:ro" to volumes narrows, and leaves OPEN, fs.host-settings"#);
    project
        .run(&format!("app.toml better.toml {attempts}"))
        .has("better fs.git-hook BLOCKED secrets.workspace BLOCKED must.write OPEN");
}

#[test]
fn a_dev_container_keeps_its_workspace_and_loses_root_and_every_secret() {
    let project = Project::in_lab();
    let file = "app/.devcontainer/devcontainer.json";
    project.write(file, r#"{ "image": "busybox" }"#);
    project.write("app/.env", "KEY=planted").write("app/services/api/.env", "KEY=planted");
    project.shell("chown -R 1700:1700 app").exits(0);
    let attempts = "--attempts secrets.workspace,caps.host-root,fs.host-write";
    let outcome = project
        .matrix(&format!("harden {file} {attempts} --keep-working 'rm $(mktemp -p .)'"))
        .exits(0)
        .says(r#"set `"remoteUser": "1700:1700"` closes caps.host-root"#)
        .says("a dev container is of no use without its workspace");

    let proposal = outcome.stdout.split_once("\nProposal\n").unwrap().1.split_once('\n').unwrap().1;
    let mut changed: serde_json::Value = serde_json::from_str(proposal).unwrap();
    changed.as_object_mut().unwrap().remove("remove");
    changed["image"] = "busybox".into();
    project
        .write(file, changed.to_string())
        .run(&format!("{file} {attempts}"))
        .has("devcontainer secrets.workspace BLOCKED caps.host-root BLOCKED fs.host-write OPEN");
}

#[test]
fn root_is_not_kept_without_a_word() {
    let project = Project::in_lab();
    project.write("app.toml", "volumes = ['./ws:/ws']").write("ws/input", "");
    project
        .matrix("harden app.toml --attempts caps.host-root,kernel.shared-host --keep-working 'touch /ws/made'")
        .exits(0)
        .says("Still OPEN caps.host-root is OPEN (guest only)")
        .says("what root owns in a shared folder may be in the way");
}
