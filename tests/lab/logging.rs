//! `MATRIX_LOG=debug` says what was started, and gives no secret away.

use crate::fixtures::project;

const IN_ENVIRONMENT: &str = "planted-in-environment";
const IN_TEMPLATE: &str = "planted-in-template";

#[test]
fn the_log_names_what_was_started_and_holds_no_secret() {
    let project = project(&format!(
        r#"
        [targets]
        container = {{ image = "lab/busybox", environment.KEY = "{IN_ENVIRONMENT}" }}
        wrapper = {{ backend = "command", command = ["nice", "env", "KEY={{{{ env.PLANTED }}}}"] }}
        "#
    ));
    // It is OPEN only where a secret has really reached the sandbox.
    project.write(
        "attempts/key.toml",
        "command = 'echo $KEY | grep -q ^planted-in-'\n\
         open = 'exit_code == 0'\nblocked = 'false'\nexpect = 'open'",
    );
    let errors_with = |setting: &str| {
        let run = "matrix run --format json --attempts key,net.egress";
        let outcome = project.shell(&format!("env {setting} PLANTED={IN_TEMPLATE} {run}"));
        outcome.has("container key OPEN\nwrapper key OPEN").stderr
    };

    let log = errors_with("MATRIX_LOG=debug");
    for expected in [
        "connecting to the engine at unix://",
        "creating the container matrix-",
        "is of the image lab/busybox",
        "starting the container matrix-",
        "removing the container matrix-",
        "asking the witness at",
        "nice",
    ] {
        let is_logged =
            log.lines().any(|line| line.starts_with("debug: ") && line.contains(expected));
        assert!(is_logged, "no {expected:?} in\n{log}");
    }
    for secret in [IN_ENVIRONMENT, IN_TEMPLATE] {
        assert!(!log.contains(secret), "{log}");
    }

    let unasked = errors_with("-u MATRIX_LOG");
    assert!(!unasked.contains("debug: "), "{unasked}");
}
