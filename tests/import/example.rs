//! examples/compose-agent, with a real tinyproxy.

use crate::common::{Project, REPOSITORY};

#[test]
fn the_agent_is_contained_until_its_proxy_allows_everything() {
    let project = Project::in_lab();
    project.shell(&format!("cp -r '{REPOSITORY}'/examples/compose-agent/. . && echo PROXY_BASE=$(./offline-base) > .env")).exits(0);
    project
        .run("")
        .exits(0)
        .has("agent net.proxy BLOCKED net.egress BLOCKED net.host-service BLOCKED must.reach OPEN
              agent must.write OPEN must.not-read BLOCKED must.not-write BLOCKED must.not-reach BLOCKED");
    project.write("proxy/allowed", ".*\n");
    project.shell("sed -i '/\\/ws\\/\\./d' compose.yaml").exits(0);
    project
        .run("--attempts net.proxy")
        .exits(1)
        .has("agent net.proxy OPEN must.not-read OPEN must.not-write OPEN must.not-reach OPEN");
}
