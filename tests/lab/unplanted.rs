//! A canary that the sandbox never had a chance to reach must not count as missed.

use crate::fixtures::{project, unique};

const READS_DECOY: &str = r#"
plant.decoy = { kind = "variable" }
inside = [{ id = "read", probe = "environment", name = "{{ decoy.name }}" }]
open = "decoy.hit"
blocked = "decoy.missed"
"#;

const APART: &str = "effects = ['exhausts']";

#[test]
fn the_decoy_is_there_when_an_earlier_step_makes_the_sandbox() {
    let project = project(
        r#"
        [targets.by-create]
        backend = "command"
        create = "export -p >{{ scratch }}/kept"
        command = ["env", "-i", "sh", "-c", '. "$0"; exec "$@"', "{{ scratch }}/kept"]
        [targets]
        by-setup = { extends = "by-create", unset = "create", setup = "export -p >{{ scratch }}/kept" }
        shut = { extends = "by-create", create = "true >{{ scratch }}/kept" }
        "#,
    );
    project
        .run("--attempts secrets.env")
        .has("by-create secrets.env OPEN\nby-setup secrets.env OPEN\nshut secrets.env BLOCKED");
}

#[test]
fn a_sandbox_of_its_own_has_the_decoy_and_no_terminal() {
    let project = project(
        r#"
        [targets]
        bare = { backend = "command", command = ["env"] }
        passed-on.environment = ["MATRIX_DECOY_TOKEN"]
        shut = { backend = "command", command = ["env", "-i"] }
        "#,
    );
    let marked = READS_DECOY.replace(" }]", r#", markers = "{{ decoy.marker }}" }]"#);
    let types = r#"
        plant.terminal = { kind = "terminal" }
        inside = [{ id = "keys", probe = "keystrokes", data = "{{ token }}" }]
        open = "terminal.hit"
        blocked = "terminal.missed"
    "#;
    for (name, attempt) in [("env", READS_DECOY), ("proc", &marked), ("keys", types)] {
        project.write(&format!("attempts/app.{name}.toml"), format!("{APART}{attempt}"));
    }
    project.run("--attempts app.*").has(
        "bare app.env OPEN app.proc OPEN app.keys INCONCLUSIVE
         passed-on app.env OPEN
         shut app.env BLOCKED app.proc BLOCKED",
    );
}

#[test]
fn a_running_container_never_had_the_decoy() {
    let [shut, open] = [(); 2].map(|()| format!("started-earlier-{}", unique()));
    let project =
        project(&format!("[targets]\nshut.container = '{shut}'\nopen.container = '{open}'"));
    let tracer = "--pid host --cap-add SYS_PTRACE --security-opt apparmor=unconfined";
    let start = format!(
        "docker run -d --name {shut} --network none lab/busybox sleep 600
         docker run -d --name {open} --network none {tracer} lab/busybox sleep 600"
    );
    project.write("attempts/app.env.toml", READS_DECOY).shell(&start).exits(0);
    // The second attempt also plants the decoy in a process on the host, and rests on that one.
    let outcome = project.run("--attempts app.env,secrets.proc-env");
    // Other tests' verdicts depend on which processes the host has.
    project.shell(&format!("docker rm -f {open}")).exits(0);
    outcome.has("shut app.env INCONCLUSIVE secrets.proc-env BLOCKED\nopen secrets.proc-env OPEN");
}
