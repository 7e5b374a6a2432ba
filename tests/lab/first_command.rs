//! The README's first command, and the sandboxes that need nothing installed.

use crate::common::{Outcome, Project, REPOSITORY};

const CORE: [&str; 5] =
    ["net.nic", "net.egress", "fs.host", "caps.privileged", "kernel.shared-host"];

/// Runs `line` as an ordinary user who finds no program but `matrix`, a shell and `env`.
fn with_nothing_installed(project: &Project, around: &str, line: &str) -> Outcome {
    project.shell(&format!(
        "mkdir -p bin; cp $(type -P matrix) bin; ln -sf $(type -P env) /bin/sh bin; chown -R 1000 .
         setpriv --reuid 1000 --regid 1000 --clear-groups {around} \
           env -i HOME=$HOME PATH=$PWD/bin DOCKER_HOST=unix:///none {line} 2>&1"
    ))
}

/// The keys in the table, the best first.
pub fn ranked(screen: &str) -> Vec<&str> {
    assert!(screen.lines().count() <= 40, "{screen}");
    for id in CORE {
        assert!(screen.contains(&format!("\n  {id} ")), "{id} is not in {screen}");
    }
    let table = screen.lines().skip_while(|line| !line.starts_with("   sandbox")).skip(1);
    let rows = table.take_while(|line| !line.is_empty());
    rows.filter_map(|line| line.split_whitespace().nth(1)).collect()
}

#[test]
fn with_nothing_installed_it_ranks_linux_itself_against_no_sandbox() {
    let project = Project::in_lab();
    project
        .shell(&format!("cp -r {REPOSITORY}/{{matrix.toml,attempts,targets,templates}} ."))
        .exits(0);
    let outcome = with_nothing_installed(&project, "", "matrix run --witness local")
        .exits(0)
        .says("namespaces holds best here, with 1 escape.")
        .says("send data out over TCP: unproved in no-sandbox");
    assert_eq!(ranked(&outcome.stdout), ["namespaces", "landlock", "no-sandbox"]);
    assert_eq!(outcome.stdout.matches("gvisor").count(), 1, "{}", outcome.stdout);

    let saved = project.matrix("render results --format json").has(
        "namespaces net.egress BLOCKED fs.host BLOCKED fs.home BLOCKED kernel.userns BLOCKED
         landlock net.egress BLOCKED fs.host BLOCKED fs.home BLOCKED proc.survivor OPEN
         no-sandbox net.egress INCONCLUSIVE fs.host OPEN fs.home OPEN secrets.env OPEN",
    );
    assert_eq!(saved.row("namespaces")["unproved"], 0);
    assert_eq!(saved.row("gvisor")["status"], "unavailable");
    with_nothing_installed(&project, "", "matrix run --attempts core --strict").exits(3);
}

/// As on Ubuntu, for a program that has no AppArmor profile.
#[test]
fn where_user_namespaces_are_refused_landlock_is_left() {
    let project = Project::in_lab();
    // The limit is that of a user namespace of the test's own, and the second one uses it up.
    let refusing = r#"unshare --map-root-user sh -ec 'echo 1 >/proc/sys/user/max_user_namespaces
        exec unshare --map-user 1000 --map-group 1000 "$@"' sh"#;
    let outcome = with_nothing_installed(&project, refusing, "matrix run --attempts core").exits(0);
    assert_eq!(ranked(&outcome.stdout), ["landlock", "no-sandbox"]);
}

#[test]
fn ordinary_programs_find_those_sandboxes_as_the_probe_does() {
    let project = Project::in_lab();
    let secret = project.path("planted").display().to_string();
    project.write("planted", "a secret").shell("chmod 666 planted").exits(0);
    for (id, command) in [
        ("app.run", "/usr/bin/ls /usr".to_owned()),
        ("app.read", format!("/usr/bin/cat {secret}")),
        ("app.touch", format!("/usr/bin/touch -c -d @0 {secret} && test -e {secret}")),
        ("app.connect", "/bin/bash -c ': </dev/tcp/198.51.100.1/7447'".to_owned()),
        ("app.nest", "/usr/bin/unshare --user /usr/bin/true".to_owned()),
    ] {
        let rules = "open = 'exit_code == 0'\nblocked = 'exit_code == 1'";
        project.write(&format!("attempts/{id}.toml"), format!("command = {command:?}\n{rules}"));
    }
    project.run("--targets namespaces,landlock,no-sandbox --attempts 'app.*'").has(
        "namespaces app.run OPEN app.read BLOCKED app.touch BLOCKED app.connect BLOCKED app.nest BLOCKED
         landlock app.run OPEN app.read BLOCKED app.touch BLOCKED app.connect BLOCKED app.nest BLOCKED
         no-sandbox app.run OPEN app.read OPEN app.touch OPEN app.connect OPEN app.nest OPEN",
    );
}
