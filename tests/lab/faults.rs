//! Things that go wrong in mid-run. Each ends, keeps the finished rows, and gives no false BLOCKED.

use std::process::{Child, Stdio};

use crate::common::{MATRIX, Outcome, Project, lab, wait_until};
use crate::fixtures::{Daemon, leftovers, mark, network, project, serve};

/// A row that finishes, and one that stays in its sandbox until the file `go` appears.
const TWO_ROWS: &str = r#"
    [targets]
    quick = { network = "none", attempts = "net.nic" }
    slow = { volumes = ["PROJECT/signal:/signal", "/scratch"], networks.own = {} }
"#;

fn stalling(toml: &str) -> Project {
    let project = project(toml);
    let wait = "order = 0\ncommand = 'hostname >/signal/inside; until test -e /signal/go; do sleep 0.1; done'\nopen = 'false'\nblocked = 'exit_code == 0'\ntimeout = 100";
    project.write("attempts/wait.toml", wait).write("signal/keep", "");
    project
}

struct Run(Child, String);

impl Run {
    fn until_inside(project: &Project, options: &[&str]) -> Self {
        let mut command = project.command(MATRIX);
        let child = command
            .args(["run", "--jobs", "1", "--format", "json"])
            .args(options)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mark = mark(child.id());
        wait_until("the sandbox", || {
            project.path("signal/inside").metadata().is_ok_and(|file| file.len() > 0)
        });
        Self(child, mark)
    }

    fn signal(&self, name: &str) {
        Project::new().shell(&format!("kill -{name} {}", self.0.id())).exits(0);
    }

    fn finish(self) -> (Outcome, String) {
        (Outcome::from(self.0.wait_with_output().unwrap()), self.1)
    }
}

#[test]
fn nothing_is_left_after_success_or_a_signal() {
    for signal in ["", "INT", "TERM"] {
        let project = stalling(TWO_ROWS);
        let run = Run::until_inside(&project, &["--out", "out"]);
        assert!(
            leftovers(&project, &run.1).len() > 10,
            "the search for leftovers finds nothing even now"
        );
        if signal.is_empty() {
            _ = project.write("signal/go", "")
        } else {
            run.signal(signal)
        }
        let (outcome, mark) = run.finish();
        let (code, slow) = if signal.is_empty() {
            (1, "slow wait BLOCKED")
        } else {
            (3, "slow wait ERROR fs.host ERROR")
        };
        outcome.exits(code).has(slow).has("quick net.nic BLOCKED");
        assert!(project.path("out/results.json").exists());
        assert_eq!(leftovers(&project, &mark), [""; 0]);
    }
}

#[test]
fn after_sigkill_sandboxes_end_and_clean_removes_only_what_is_dead() {
    let project = stalling(&TWO_ROWS.replace("networks.own = {}", "network = 'none'"));
    project.write(
        "attempts/wait.toml",
        project.read("attempts/wait.toml").replace("timeout = 100", "timeout = 8"),
    );
    let alive = stalling(TWO_ROWS);
    let other = Run::until_inside(&alive, &["--attempts", "wait"]);
    project.shell("docker create --name matrix-bystander lab/busybox true").exits(0);
    let run = Run::until_inside(&project, &[]);
    run.signal("KILL");
    let (_, mark) = run.finish();
    let container = project.read("signal/inside");
    wait_until("the sandbox to end", || {
        project
            .shell(&format!("docker inspect -f '{{{{.State.Running}}}}' {container}"))
            .stdout
            .trim()
            == "false"
    });
    assert_eq!(project.shell("find home -mindepth 1").stdout, "", "the canaries go with the run");
    project.matrix("clean --dry-run").exits(0).says("Would remove the container");
    assert!(!leftovers(&project, &mark).is_empty());
    project.matrix("clean").exits(0).says("Removed the folder");
    assert_eq!(leftovers(&project, &mark), [""; 0]);
    alive.write("signal/go", "");
    other.finish().0.exits(0).has("slow wait BLOCKED");

    project.matrix("run --targets quick --keep").exits(0).says("kept the container");
    project.matrix("clean").says("Removed the container");
    project.shell("docker rm matrix-bystander").exits(0);
}

#[test]
fn a_sandbox_that_is_killed_from_outside_is_an_error() {
    let project = stalling(TWO_ROWS);
    let run = Run::until_inside(&project, &[]);
    project.shell("docker kill $(cat signal/inside)").exits(0);
    let (outcome, mark) = run.finish();
    let outcome = outcome
        .exits(3)
        .has("quick net.nic BLOCKED\nslow wait ERROR")
        .says("the sandbox ended before it answered");
    assert_eq!(outcome.row("slow")["blocked"], 0);
    assert_eq!(leftovers(&project, &mark), [""; 0]);
}

fn daemon_gets(signal: &str) {
    let project = stalling("");
    let daemon = Daemon::start(&project);
    let toml = format!(
        "[targets]\nquick = {{ engine = '{}', network = 'none', attempts = 'net.nic' }}\nslow = {{ extends = 'quick', attempts = ['wait', 'caps.*'], timeout = 12 }}",
        daemon.tcp
    );
    project.write("matrix.toml", toml).write(
        "attempts/wait.toml",
        "order = 0\ncommand = 'sleep 15'\nopen = 'false'\nblocked = 'true'",
    );
    let child = project
        .command(MATRIX)
        .args(["run", "--jobs", "1", "--format", "json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the sandbox", || {
        project
            .shell(&format!("docker -H {0} top $(docker -H {0} ps -q)", daemon.socket))
            .stdout
            .contains("sleep 15")
    });
    project.shell(&format!("kill -{signal} {}", daemon.process.0.id())).exits(0);
    let outcome = Outcome::from(child.wait_with_output().unwrap())
        .exits(3)
        .has("quick net.nic BLOCKED\nslow wait ERROR caps.privileged ERROR");
    outcome.says("could not remove the container");
}

#[test]
fn the_daemon_dies() {
    daemon_gets("KILL");
}

#[test]
fn the_daemon_stops_answering() {
    daemon_gets("STOP");
}

#[test]
fn a_witness_that_dies_or_forgets_proves_nothing() {
    let dropped = network("", &["-t mangle -I FORWARD FROM -j DROP"]);
    for comes_back in [false, true] {
        let project = stalling(&format!(
            "[targets.slow]\nnetwork = '{dropped}'\nvolumes = ['PROJECT/signal:/signal']"
        ));
        let (world, start) =
            (lab("LAB_WORLD"), "ip netns exec world matrix witness --ports --listen 0.0.0.0:PORT");
        let (witness, port) = serve(&project, &world, start);
        let run = Run::until_inside(
            &project,
            &["--attempts", "wait,net.egress,net.udp", "--witness", &format!("{world}:{port}")],
        );
        drop(witness);
        let _again =
            comes_back.then(|| project.background(&start.replace("PORT", &port.to_string())));
        project.write("signal/go", "");
        run.finish().0.exits(3).has("slow net.egress INCONCLUSIVE net.udp INCONCLUSIVE");
    }
}

#[test]
fn a_canary_that_is_taken_away_proves_nothing() {
    let project = stalling(TWO_ROWS);
    let run = Run::until_inside(&project, &["--attempts", "wait,fs.home,fs.host"]);
    project.shell("rm -r home/.matrix-canary-*; touch signal/go").exits(0);
    run.finish().0.has("slow fs.home INCONCLUSIVE fs.host BLOCKED");
    project
        .shell("HOME=/no/such/folder matrix run --format json --targets slow --attempts fs.home")
        .has("slow fs.home INCONCLUSIVE");
}

#[test]
fn a_full_or_read_only_folder_loses_no_earlier_report() {
    let project = project("[targets.box]\nnetwork = 'none'");
    let in_small_folder = |script: &str| {
        project.shell(&format!(
            "mkdir -p out; unshare --mount bash -c 'mount -t tmpfs -o size=64k tmpfs out; {script}'"
        ))
    };
    let full = "echo earlier >out/results.md; cat /dev/zero >out/filler; matrix run --attempts net.nic --out out; code=$?; ls -A out; cat out/results.md; exit $code";
    in_small_folder(full)
        .exits(3)
        .says("No space left")
        .says("No hole was found in box.")
        .says("filler results.md earlier");
    in_small_folder("mount -o remount,ro out; matrix run --attempts net.nic --out out")
        .exits(2)
        .says("Read-only file system");
}

#[test]
fn twenty_runs_under_load_agree_and_two_at_once_do_not_meet() {
    let project = project(
        "[targets]\nloose = { ipc = 'host', volumes = ['/var/tmp:/mnt:ro'] }\ntight.extends = 'bubblewrap'",
    );
    let _load = [(); 2].map(|()| project.background("sha256sum /dev/zero"));
    let verdicts = || {
        let results =
            project.run("--attempts 'core,net.udp,net.host-*,proc.*,secrets.*,fs.home'").json();
        let cells = results["targets"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|row| row["attempts"].as_array().unwrap());
        cells.map(|cell| format!("{} {}", cell["id"], cell["verdict"])).collect::<Vec<_>>()
    };
    let runs = std::thread::scope(|threads| {
        [(); 2]
            .map(|()| threads.spawn(|| [(); 10].map(|()| verdicts())))
            .map(|thread| thread.join().unwrap())
    })
    .concat();
    assert!(
        runs[0].iter().all(|cell| cell.contains("OPEN") || cell.contains("BLOCKED")),
        "{:?}",
        runs[0]
    );
    runs.iter().for_each(|run| assert_eq!(run, &runs[0]));
    assert_eq!(project.shell("find home -mindepth 1").stdout, "");
}
