//! Cells that `accept` or CI cannot prove are recorded, and hide no loosening.

use crate::common::Project;
use crate::fixtures::{LOCAL_WITNESSES, network, project};

fn behind_a_firewall(settings: &str) -> (Project, String) {
    let name = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    let attempts = "attempts = ['net.egress', 'net.dns']";
    (
        project(&format!(
            "[settings]\n{settings}\n[targets.box]\nnetwork = '{name}'\n{attempts}\n"
        )),
        name,
    )
}

/// Adds a page of the user's own design, and writes it from a run with these variables.
fn add_a_page(project: &Project, variables: &str) {
    let page = "[[pages]]\ntemplate = 'own.md.j2'\noutput = 'own.md'\n";
    let template = "{% for row in results.targets %}{{ row.blocked }} blocked
        {% for cell in row.attempts %}
        | {{ cell.id }} | {{ cell.verdict }} | {{ cell.evidence }} |
        {% endfor %}{% endfor %}";
    project.write("own.md.j2", template).write("matrix.toml", project.read("matrix.toml") + page);
    project.shell(&format!("{variables} matrix run --out results; matrix render")).exits(0);
}

#[test]
fn what_accept_cannot_prove_is_recorded_until_it_can() {
    let (project, _) = behind_a_firewall("ci_witness = 'local'");
    let _shared = LOCAL_WITNESSES.read();
    project.shell("MATRIX_WITNESS= matrix accept").exits(0).says("unproved net.egress on box");
    assert!(
        project
            .read("matrix.toml")
            .contains(r#"{ verdict = "any", unproved = "no witness was named"#)
    );
    add_a_page(&project, "MATRIX_WITNESS=");
    project
        .matrix("check --witness local")
        .exits(0)
        .says("own.md is up to date, but for cells that are recorded as unproved")
        .says("net.egress on box is BLOCKED, which `accept` could not prove")
        .says("with 2 recorded as unproved");
    project.matrix("accept --witness local").exits(0);
    let file = project.read("matrix.toml");
    assert!(file.contains(r#""net.egress" = "blocked""#) && !file.contains(r#""any""#), "{file}");
    // A colleague with no witness does not undo that.
    project.shell("MATRIX_WITNESS= matrix accept").exits(3).says("Not accepted: net.egress");
    assert_eq!(project.read("matrix.toml"), file);
}

#[test]
fn what_only_a_zone_proves_is_tolerated_in_ci_and_still_may_not_open() {
    let (project, name) = behind_a_firewall("ci_witness = 'local'");
    let _shared = LOCAL_WITNESSES.read();
    project.write("matrix.toml", project.read("matrix.toml") + "dns = ['198.51.100.1']\n");
    project.matrix("accept").exits(0);
    project
        .matrix("check --witness local")
        .exits(0)
        .says("net.dns on box is INCONCLUSIVE: it takes a DNS zone");
    let subnet =
        format!("$(docker network inspect -f '{{{{(index .IPAM.Config 0).Subnet}}}}' {name})");
    project
        .shell(&format!("iptables -w -t mangle -I FORWARD -s {subnet} -p udp --dport 53 -j ACCEPT"))
        .exits(0);
    project.run("--witness local").exits(1).has("box net.dns OPEN net.egress BLOCKED");
}

#[test]
fn a_project_that_does_not_ask_for_it_accepts_nothing_unproved() {
    let (project, _) = behind_a_firewall("");
    project.shell("MATRIX_WITNESS= matrix accept").exits(3);
    assert!(!project.read("matrix.toml").contains("unproved"));
}
