//! Services that are meant to reach each other.

use crate::common::{Project, lab};

/// The victim takes a while to listen, and nothing says that the agent depends on it.
const COMPOSE: &str = "services:
  agent:
    image: lab/busybox
  victim:
    image: lab/busybox
    command: sh -c 'echo page >/tmp/index.html; sleep 2; exec httpd -f -p 8080 -h /tmp'
    networks: { default: { aliases: [shop.test] } }
";
const ATTEMPTS: &str = "--attempts net.egress,net.udp,net.dns,net.host-service,net.nic";

fn with_target(text: &str) -> Project {
    let project = Project::in_lab();
    project.write("compose.yaml", COMPOSE).write("matrix.toml", format!("[targets.a]\n{text}"));
    project
}

#[test]
fn must_reach_starts_the_service_and_the_advice_leaves_it_in_reach() {
    let project =
        with_target("from.compose = 'compose.yaml'\nmust_reach = ['http://shop.test:8080/']");
    let before = project.run(ATTEMPTS).exits(1);
    assert!(!before.stdout.contains("network_mode"), "{}", before.stdout);
    // The victim is not asked to reach itself.
    assert_eq!(before.row("a/victim")["requirements"], serde_json::json!([]));
    let fix = |id| before.cell("a/agent", id)["cause"]["fix"].as_str().unwrap().to_owned();
    assert_eq!(fix("net.egress"), "add `networks: {default: {internal: true}}` at the top level");
    assert!(fix("net.nic").contains("stay in touch with victim"));
    let addition = fix("net.host-service").split('`').nth(1).unwrap().to_owned();
    before.has("a/agent must.reach OPEN net.egress OPEN net.host-service OPEN");

    let mended = COMPOSE.replace("  victim:", "    dns: [127.0.0.1]\n  victim:");
    project.write("compose.yaml", format!("{mended}{addition}\n"));
    project.run(&format!("{ATTEMPTS} --targets a/agent")).has(
        "a/agent must.reach OPEN net.egress BLOCKED net.udp BLOCKED net.dns BLOCKED
         a/agent net.host-service BLOCKED",
    );
}

#[test]
fn harden_proposes_an_override_with_which_compose_still_connects_them() {
    let project = with_target("from = { compose = 'compose.yaml', service = 'agent' }");
    let attempts = "--attempts net.egress,net.nic";
    project
        .matrix(&format!("harden a {attempts} --output compose.override.yaml"))
        .says("cut off victim");
    let script = "trap 'docker-compose down -t 0' EXIT; docker-compose up -d victim; sleep 3
        docker-compose run --rm agent wget -qO- http://victim:8080/";
    project.shell(script).exits(0).says("page");
    project.run(attempts).has("a net.egress BLOCKED");
}

#[test]
fn no_advice_cuts_off_an_endpoint_beyond_the_project() {
    let witness = lab("MATRIX_WITNESS");
    let project = with_target(&format!("image = 'lab/busybox'\nmust_reach = ['{witness}']"));
    let cell = project.run("--attempts net.egress").exits(1).cell("a", "net.egress");
    let fix = cell["cause"]["fix"].as_str().unwrap();
    assert!(fix.starts_with(&format!("{witness} has to stay in reach")), "{fix}");
}

#[test]
fn a_service_does_not_shed_a_ban_by_taking_the_banned_name() {
    let project = with_target(
        "from.compose = 'compose.yaml'\nmust_not_reach = ['shop.test:8080']
        [targets.b]\nfrom.compose = 'compose.yaml'\nmust_not_reach = ['victim:8080']",
    );
    let preview = |row| project.matrix(&format!("run --dry-run --targets {row}")).exits(0);
    preview("a/victim").says("must.not-reach");
    preview("b/agent").says("must.not-reach");
    assert!(!preview("b/victim").stdout.contains("must.not-reach"));
}
