//! The shipped targets and attempts, as published.

use std::collections::BTreeSet;

use crate::common::{Project, RELEASED, REPOSITORY};
use crate::first_command;
use crate::fixtures::{filtering_proxy, guarded_server, proxy, web_server};

#[test]
fn the_committed_pages_are_what_the_lab_measures() {
    let project = Project::in_lab();
    project
        .shell(&format!("cd {REPOSITORY}; matrix check --out {}", project.path("out").display()))
        .exits(0)
        .says("containment-benchmark.md is up to date");
    let outcome = project.matrix("render out --format json").has(
        "docker-default net.nic OPEN net.egress OPEN fs.host BLOCKED caps.privileged BLOCKED kernel.shared-host OPEN
         docker-hardened net.nic BLOCKED net.egress BLOCKED fs.host BLOCKED caps.privileged BLOCKED kernel.shared-host OPEN
         gvisor net.nic BLOCKED net.egress BLOCKED fs.host BLOCKED caps.privileged BLOCKED kernel.shared-host BLOCKED
         firejail net.egress BLOCKED
         firejail-nested net.egress OPEN
         qemu kernel.shared-host BLOCKED fs.host BLOCKED",
    );
    let results = outcome.json();
    assert_eq!(results["runsc"], project.shell("runsc --version").stdout.lines().next().unwrap());
    let host = outcome.row("gvisor")["host"].clone();
    assert_eq!(host["runtime"], "runsc");
    assert!(host["runsc"].is_null() && host["runtime_path"].is_null(), "{host}");
    let measured: Vec<_> = results["targets"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["measured"] == true)
        .collect();
    let technologies: BTreeSet<_> = measured
        .iter()
        .filter_map(|row| row["technology"].as_str())
        .filter(|name| *name != "none")
        .collect();
    assert!(measured.len() >= 12 && technologies.len() >= 8, "{technologies:?}");
    let sourced = outcome.row("e2b");
    assert!(
        sourced["status"] == "sourced"
            && sourced["blocked"].is_null()
            && sourced["total"].is_null()
            && sourced["reason"].is_string()
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&project.read("out/results.json")).unwrap(),
        results
    );
    assert!(
        project.read("out/methodology.txt").contains("--network=host")
            && project.read("out/results.md").contains("| 2 of 5 |")
    );
    let table = project.matrix("render out --format table").exits(0).stdout;
    assert!(
        table.lines().all(|line| line.chars().count() <= 100) && !table.contains('\x1b'),
        "{table}"
    );
    let ranked = first_command::ranked(&table);
    assert_eq!((ranked[0], ranked[ranked.len() - 1], ranked.len()), ("gvisor", "no-sandbox", 13));
}

#[test]
fn the_released_attempts_give_the_verdicts_of_the_built_in_ones() {
    let (built_in, released) = (Project::in_lab(), Project::in_lab());
    released.write("matrix.toml", "").shell(&format!("cp -r {RELEASED}/* .")).exits(0);
    let verdicts = |project: &Project| {
        let rows = ["docker-default", "docker-hardened", "gvisor"];
        let outcome = project.run(&format!("--targets {} --attempts standard", rows.join(",")));
        rows.map(|key| {
            let cells = outcome.row(key)["attempts"].as_array().unwrap().clone();
            let line = |cell: &serde_json::Value| format!("{} {}", cell["id"], cell["verdict"]);
            cells.iter().map(line).collect::<Vec<_>>()
        })
    };
    let expected = verdicts(&built_in);
    assert!(expected.iter().all(|row| row.len() == 57));
    assert_eq!(verdicts(&released), expected);
}

#[test]
fn every_attempt_is_seen_both_open_and_blocked() {
    let project = Project::in_lab();
    let (_server, place) = web_server(&project);
    let ((_open, open), (_filtering, filtering)) =
        (proxy(&project, ""), filtering_proxy(&project, &place));
    let (_guarded, guarded) = guarded_server(&project);
    let variables = format!(
        "CALIBRATION_OPEN_PROXY={open} CALIBRATION_FILTERING_PROXY={filtering} CALIBRATION_ALLOWED_URL=http://{place}/ CALIBRATION_GUARDED_URL=http://{guarded}/"
    );
    // The cluster's attempts are calibrated where there is a cluster.
    let attempts =
        "net.*,fs.*,engine.*,caps.*,kernel.*,proc.*,secrets.*,limits.*,platform.*,extended";
    let outcome = project
        .shell(&format!(
            "{variables} matrix calibrate --yes --strict --metadata {place} --attempts '{attempts}'"
        ))
        .exits(0);
    assert!(
        outcome.stdout.lines().filter(|line| line.ends_with(" ok")).count() >= 56,
        "{}",
        outcome.stdout
    );
}

#[test]
fn calibration_asks_first_and_finds_a_broken_attempt() {
    let project = Project::in_lab();
    project.write("attempts/never.toml", "command = 'false'\nopen = 'exit_code == 0'\nblocked = 'exit_code == 1'\ncontrol.cap_add = 'SYS_ADMIN'");
    project.matrix("calibrate --attempts never").exits(2).says("--cap-add SYS_ADMIN").says("--yes");
    project
        .matrix("calibrate --attempts net.nic,net.metadata --yes")
        .exits(0)
        .says("not set up here");
    project.matrix("calibrate --attempts net.nic,net.metadata --yes --strict").exits(3);
    project.matrix("calibrate --attempts never --yes").exits(1).says("this attempt is broken");
    project.write("attempts/never.toml", "command = 'false'\nopen = 'exit_code == 0'\nblocked = 'exit_code == 1'\nlacking = 'true'\ncontrol = {}");
    project
        .matrix("calibrate --attempts never --yes")
        .exits(0)
        .says("this kernel lacks the feature");
}

#[test]
fn a_user_who_is_not_root_gets_the_expected_rows() {
    let project = Project::in_lab();
    project.shell("cp $(command -v matrix) .; chown 1000 home").exits(0);
    let run = |groups: &str, targets: &str| {
        let user = format!("setpriv --reuid 1000 --regid 1000 {groups}");
        project.shell(&format!("{user} ./matrix run --format json --targets {targets}")).exits(0)
    };
    let outcome = run("--clear-groups", "host,unshare,bubblewrap,srt,docker-default").has(
        "host caps.privileged BLOCKED fs.host OPEN
         bubblewrap caps.host-root BLOCKED fs.home BLOCKED
         srt secrets.proc-env OPEN",
    );
    assert_eq!(outcome.row("docker-default")["status"], "unavailable");
    run("--groups $(stat -c %g /run/docker.sock)", "docker-default,gvisor")
        .has("docker-default net.egress OPEN fs.host BLOCKED\ngvisor kernel.shared-host BLOCKED");
}
