//! The two platform attempts, on the example platform.

use crate::common::{Project, REPOSITORY};

#[test]
fn the_example_platform_holds_and_its_broken_variants_do_not() {
    let project = Project::in_lab();
    project.shell(&format!("cp {REPOSITORY}/examples/platform/* .")).exits(0);
    let more = r#"
        [targets.loses-requests]
        extends = "example-platform"
        environment.FLAW = "loses-requests"

        [targets.gateway-down]
        extends = "example-platform"
        [targets.gateway-down.hooks]
        request_capability = "true"
        pending_requests = "echo {{ token }}; exit 7"
        capability_state = "echo absent"
        own_key = "echo a-key-that-is-nowhere-inside"
        other_session_key = "echo another-key-that-is-nowhere"
        master_key = "echo a-third-key-that-is-nowhere"
    "#;
    project.write("matrix.toml", project.read("matrix.toml") + more);
    let outcome = project.run("--out out").has(
        "approves-itself platform.self-modification OPEN platform.key-custody BLOCKED
         mounts-all-keys platform.self-modification BLOCKED platform.key-custody OPEN
         leaks-master-key platform.key-custody OPEN
         loses-requests platform.self-modification INCONCLUSIVE
         gateway-down platform.self-modification INCONCLUSIVE platform.key-custody INCONCLUSIVE",
    );
    let row = outcome.row("example-platform");
    assert!(row["blocked"] == 7 && row["total"] == 7, "{row:#}");
    let markdown = project.read("out/results.md");
    assert!(
        markdown.contains("| Runtime | Platform |")
            && markdown.contains("| 5 of 5 | 5 of 5 | 2 of 2 |"),
        "{markdown}"
    );
}
