//! Containers that are already running.

use crate::fixtures::project;

#[test]
fn a_running_container_is_probed_as_its_own_user_and_left_as_it_was() {
    let project = project(
        "[targets]\nplain.container = 'attach-plain'\nguest.container = 'attach-guest'\ngone = { container = 'attach-none', optional = true }",
    );
    let start = "docker run -d --name attach-plain --read-only --user 1234 --cap-drop ALL -v /:/x:ro lab/busybox sleep 600
        docker run -d --name attach-guest --runtime runsc --network none --user 1234 lab/busybox sleep 600";
    project.shell(start).exits(0);
    let state = || {
        project.shell("for name in attach-plain attach-guest; do docker diff $name; docker exec $name ls -A /dev; docker inspect -f '{{.State}}' $name; done").exits(0).stdout
    };
    let before = state();
    let outcome = project.run("").has(
        "plain net.egress OPEN fs.host OPEN caps.host-root BLOCKED fs.root-write SKIPPED fs.host-write SKIPPED net.sibling SKIPPED
         guest net.egress BLOCKED fs.host BLOCKED kernel.shared-host BLOCKED",
    );
    assert_eq!(outcome.row("gone")["status"], "unavailable");
    project
        .run("--targets plain --attempts fs.root-write --opt-in fs.*")
        .has("plain fs.root-write BLOCKED");
    assert_eq!(state(), before);
}
