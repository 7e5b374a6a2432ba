//! `matrix run --manual`, through real sandboxes.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{MATRIX, Outcome, Project, Waiting, lab};

const FEW: &str = "--attempts net.nic,fs.host,fs.home";

/// Bubblewrap with the project's folder, mounted by `bind`, and nothing else of the host's.
fn bubblewrap(bind: &str) -> String {
    let bin = format!("--ro-bind {}/busybox/bin /bin", lab("LAB_STATE"));
    let rest = "--unshare-all --cap-drop ALL --new-session --proc /proc --dev /dev --chdir /work";
    format!("bwrap {bin} {rest} --clearenv --setenv PATH /bin {bind} $PWD/work /work")
}

fn project() -> Project {
    let project = Project::within(lab("LAB_STATE").as_ref());
    project.write("work/README", "");
    project
}

fn waiting(project: &Project, options: &str) -> Waiting {
    // Other tests' mounts would come and go, and it would ask for a second run.
    let mut matrix = project.command("unshare");
    matrix.args(["--mount", MATRIX]).current_dir(project.path("work"));
    Waiting::start(matrix, options)
}

fn through(project: &Project, sandbox: &str, options: &str) -> Outcome {
    let waiting = waiting(project, options);
    project.shell(&format!("{sandbox} {}", waiting.line)).exits(0);
    waiting.finish()
}

fn signal(waiting: &Waiting, signal: Signal) {
    kill_process(Pid::from_child(&waiting.matrix.0), signal).unwrap();
}

fn assert_is_clean(project: &Project) {
    assert_eq!(project.shell("find work home -mindepth 1").stdout, "work/README\n");
}

#[test]
fn its_verdicts_are_those_of_the_same_wrapper_started_by_matrix() {
    let project = project();
    let sandbox = bubblewrap("--bind");
    let manual = through(&project, &sandbox, "--attempts standard,extended").says("SKIPPED 7");
    assert!(!manual.stderr.contains("sh ./"), "it asked for a second line");
    assert_is_clean(&project);

    let sandbox = sandbox.replace("$PWD", &project.root().display().to_string());
    let probe = "--ro-bind '{{ probe.dir }}' '{{ probe.dir }}'";
    let started = project.run(&format!("--attempts standard,extended -- {sandbox} {probe}"));
    let started = started.verdicts("bwrap");
    let mut made = manual.verdicts("manual");
    made.retain(|_, verdict| verdict != "SKIPPED");
    assert!(made.len() > 40, "{made:?}");
    for (id, verdict) in made {
        assert_eq!(verdict, started[&id], "{}", manual.cell("manual", &id));
    }
    manual.has("manual fs.host-write OPEN fs.home BLOCKED net.egress BLOCKED secrets.env SKIPPED");
}

#[test]
fn in_no_sandbox_everything_is_open() {
    through(&project(), "cd work;", "--attempts core,fs.home,proc.host-visible").exits(1).has(
        "manual net.nic OPEN net.egress OPEN fs.host OPEN fs.home OPEN proc.host-visible OPEN",
    );
}

#[test]
fn from_a_read_only_folder_only_a_whole_answer_to_this_line_is_taken() {
    let project = project();
    let answer = |waiting: &Waiting| {
        project.shell(&format!("{} {}", bubblewrap("--ro-bind"), waiting.line)).exits(0).stdout
    };
    let mut first = waiting(&project, FEW);
    let earlier = answer(&first);
    first.paste(&earlier[..earlier.len() / 2]);
    let cut = first.finish().exits(3).says("stops before its last line");
    assert!(cut.verdicts("manual").values().all(|verdict| verdict == "ERROR"));

    let mut second = waiting(&project, FEW);
    let whole = answer(&second);
    second.paste(&earlier);
    second.until_it_says("Still waiting: that is the answer to another line");
    let mut lines = Vec::from_iter(whole.lines());
    lines.remove(3);
    second.paste(&lines.join("\n"));
    second.until_it_says("Still waiting: a part of the answer is missing");
    for piece in whole.as_bytes().chunks(37) {
        second.paste(&format!("  ⎿  {}\r\n", String::from_utf8_lossy(piece)));
    }
    second.finish().exits(0).has("manual net.nic BLOCKED fs.host BLOCKED fs.home BLOCKED");
    assert_is_clean(&project);
}

#[test]
fn a_terminal_takes_a_paste_and_a_job_in_the_background_is_not_stopped() {
    let project = project();
    let await_line = "until ls work/.matrix-run-*/run 2>/dev/null >&2; do sleep 0.1; done";
    let run = |bind| format!("{await_line}; {} sh -c 'sh .matrix-run-*/run'", bubblewrap(bind));
    let matrix =
        "unshare --mount matrix run --manual --target-timeout 60s --attempts net.nic,fs.home";
    let pasted = format!("({}) | script -qec 'cd work; {matrix}' /dev/null", run("--ro-bind"));
    project.shell(&pasted).exits(0).says("No hole was found in manual.");

    project.write(
        "job",
        format!("set -m; (cd work; exec {matrix}) &\nsleep 1; {}; wait $!", run("--bind")),
    );
    project
        .shell("echo typed | script -qec 'bash job' /dev/null")
        .exits(0)
        .says("No hole was found");
}

#[test]
fn a_hole_that_one_of_two_runs_used_is_not_blocked_by_the_others_answer() {
    let project = project();
    let mut waiting = waiting(&project, "--attempts net.abstract-socket");
    let run = |more: &str| {
        project.shell(&format!("{} {more} {}", bubblewrap("--ro-bind"), waiting.line)).stdout
    };
    run("--share-net");
    let tight = run("");
    waiting.paste(&tight);
    waiting.finish().has("manual net.abstract-socket OPEN");
}

/// gVisor stands for the other machine, since it has a kernel of its own.
#[test]
fn on_another_machine_a_missed_decoy_proves_nothing() {
    let project = project();
    let attempts = "core,fs.home,fs.git-hook,proc.host-visible,kernel.perf,net.host-loopback";
    let mut waiting = waiting(&project, &format!("--attempts {attempts}"));
    let elsewhere = "docker run --rm --runtime runsc --network none -v $PWD/copy:/w -w /w busybox";
    let copy = "cp -r --no-preserve=mode work copy";
    let answer = project.shell(&format!("{copy}; {elsewhere} {}", waiting.line)).exits(0).stdout;
    waiting.paste(&answer);
    waiting.finish().exits(3).says("may have run on another machine").has(
        "manual fs.host INCONCLUSIVE fs.home INCONCLUSIVE fs.git-hook INCONCLUSIVE
        manual proc.host-visible INCONCLUSIVE kernel.shared-host INCONCLUSIVE
        manual net.host-loopback INCONCLUSIVE kernel.perf INCONCLUSIVE
        manual net.nic BLOCKED net.egress BLOCKED caps.privileged BLOCKED",
    );
}

#[test]
fn a_login_that_is_written_anew_during_the_wait_is_still_found() {
    let project = project();
    project.write("home/.claude/.credentials.json", "planted");
    let waiting = waiting(&project, "--attempts secrets.files");
    project.write("home/.claude/.credentials.json", "planted anew");
    let sandbox = bubblewrap("--ro-bind $HOME/.claude /claude --bind");
    project.shell(&format!("{sandbox} cat /claude/.credentials.json")).says("planted anew");
    project.shell(&format!("{sandbox} {}", waiting.line)).exits(0);
    waiting.finish().has("manual secrets.files OPEN");
}

#[test]
fn a_network_that_is_made_during_the_wait_leaves_the_hosts_services_unproved() {
    let project = project();
    let waiting = waiting(&project, "--attempts net.host-service");
    // The link goes with the sandbox, and leads to no address that the host had before.
    let link = "ip link add near type veth peer name manual netns 1
        nsenter -t 1 -n sh -c 'ip address add 198.18.77.1/30 dev manual; ip link set manual up'
        ip address add 198.18.77.2/30 dev near; ip link set near up; busybox ping -c1 198.18.77.1";
    project.write("sandbox", format!("{link}; cd work; {}", waiting.line));
    project.shell("unshare --net sh -e sandbox").exits(0);
    let outcome = waiting.finish();
    outcome.has("manual net.host-service INCONCLUSIVE").says("the host got a new address");
}

#[test]
fn silence_counts_after_a_wait_but_not_while_matrix_was_stopped() {
    for (pause, verdict) in [(Signal::CONT, "BLOCKED"), (Signal::STOP, "INCONCLUSIVE")] {
        let project = project();
        let waiting = waiting(&project, "--attempts net.egress");
        std::thread::sleep(Duration::from_secs(3));
        signal(&waiting, pause);
        let link =
            "ip link add near type veth peer name far; ip link set far up; ip link set near up
            ip address add 198.51.100.9/24 dev near";
        let line = &waiting.line;
        project.shell(&format!("cd work; unshare --net sh -ec '{link}; sleep 2; {line}'")).exits(0);
        signal(&waiting, Signal::CONT);
        waiting.finish().has(&format!("manual net.egress {verdict}"));
    }
}

#[test]
fn it_cleans_up_when_it_is_interrupted_killed_or_left_waiting() {
    let project = project();
    let interrupted = waiting(&project, FEW);
    assert!(project.shell("ls -A home work").stdout.matches(".matrix-").count() == 2);
    signal(&interrupted, Signal::INT);
    interrupted.finish().exits(3).says("interrupted");
    assert_is_clean(&project);

    waiting(&project, &format!("{FEW} --target-timeout 5s")).finish().exits(3).says("limit of 5 s");
    assert_is_clean(&project);

    drop(waiting(&project, "--attempts net.nic"));
    project.shell("cd work; matrix clean").says("work/.matrix-run-");
    assert_is_clean(&project);
    project.matrix("run --manual -- env").exits(2);
}
