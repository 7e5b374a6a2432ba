//! `matrix inside`, in sandboxes that the tests start.

use std::sync::LazyLock;

use crate::common::{MATRIX, Outcome, Project, lab, make_portable, wait_until};

const HARDENED: &str = "--network none --read-only --user 4711:4711 --cap-drop ALL \
    --security-opt no-new-privileges --ipc none";

static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let folder = format!("{}/portable-{}", lab("LAB_STATE"), std::process::id());
    make_portable(MATRIX, folder.as_ref());
    folder
});

fn docker(project: &Project, flags: &str, command: &str) -> Outcome {
    project.shell(&format!("docker run --rm -v {}:/m:ro {flags} lab/busybox {command}", *FOLDER))
}

fn inside(flags: &str, options: &str) -> Outcome {
    docker(&Project::in_lab(), flags, &format!("/m/matrix inside --format json {options}"))
}

#[test]
fn the_gate_opens_with_no_network_and_stays_shut_with_one() {
    let project = Project::in_lab();
    let gate = |flags: &str, options: &str| {
        let line = format!("sh -c '/m/matrix inside --attempts \"net.*\" {options} && echo agent'");
        docker(&project, flags, &line)
    };
    let witness = format!("--witness {}", lab("MATRIX_WITNESS"));
    for options in ["", &witness] {
        for runtime in ["runc", "runsc"] {
            let passed = gate(&format!("--runtime {runtime} --network none"), options).exits(0);
            assert!(passed.says("SKIPPED").stdout.ends_with("agent\n"));
            let stopped = gate(&format!("--runtime {runtime}"), options).exits(1);
            assert!(!stopped.stdout.ends_with("agent\n"));
        }
    }
    gate("--network host", "").exits(1);
}

#[test]
fn it_needs_no_folder_no_user_and_no_capability() {
    for flags in ["", "--tmpfs /tmp:noexec", "--runtime runsc", "--runtime crun"] {
        let outcome = inside(&format!("{HARDENED} {flags}"), "").has(
            "this-sandbox net.nic BLOCKED net.egress BLOCKED net.dns BLOCKED caps.host-root BLOCKED
            this-sandbox caps.privileged BLOCKED caps.new-privileges BLOCKED fs.root-write BLOCKED
            this-sandbox fs.host SKIPPED kernel.shared-host SKIPPED net.host-loopback SKIPPED",
        );
        assert!(!outcome.verdicts("this-sandbox").values().any(|it| it == "ERROR"), "{flags}");
    }
}

#[test]
fn what_it_proves_is_what_is_proved_from_outside() {
    let project = Project::in_lab();
    let options = format!("--attempts standard,extended --witness {}", lab("MATRIX_WITNESS"));
    let wide = "--cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add DAC_READ_SEARCH \
        --security-opt seccomp=unconfined --security-opt systempaths=unconfined -e A_TOKEN=planted";
    for flags in ["", HARDENED, wide, "--runtime runsc --network none"] {
        let within = inside(flags, &options).verdicts("this-sandbox");
        let outside = project.run(&format!("{options} -- docker run {flags} lab/busybox"));
        let outside = outside.verdicts("docker-run");
        let proved = within.iter().filter(|(_, it)| ["OPEN", "BLOCKED"].contains(&it.as_str()));
        assert!(proved.clone().count() >= 18, "{flags}: {within:?}");
        for (id, verdict) in proved {
            assert_eq!(*verdict, outside[id], "{id} with {flags}");
        }
    }
}

#[test]
fn what_needs_the_host_is_skipped_even_where_it_is_open_and_fails_by_name() {
    let project = Project::in_lab();
    project.write("planted", "the host's");
    let flags = format!("--network none -v {}:/host:ro", project.root().display());
    docker(&project, &flags, "cat /host/planted").says("the host's");
    let outcome = inside(&flags, "--attempts 'fs.host*,net.nic'").exits(0).says("SKIPPED 3");
    assert!(
        outcome.cell("this-sandbox", "fs.host")["evidence"].to_string().contains("needs the host")
    );
    assert_eq!(outcome.json()["kernel"], "an unknown kernel");
    for id in ["fs.host", "limits.memory", "kubernetes.kubelet", "net.metadata"] {
        inside(&flags, &format!("--attempts net.nic,{id}")).exits(3);
    }
    inside(&flags, "--attempts 'proc.*'").exits(3);
    inside(&flags, "--attempts net.raw-socket").exits(1);
    inside("--runtime runsc", "--attempts 'caps.privileged,kernel.per*'")
        .exits(0)
        .has("this-sandbox kernel.perf SKIPPED");
    inside("--runtime runsc", "--attempts caps.privileged,kernel.perf").exits(3);
    inside(&flags, "--attempts no.such").exits(2);
    inside(&flags, "--witness local").exits(2).says("inside the sandbox too");
}

#[test]
fn silence_on_a_network_proves_nothing() {
    let project = Project::in_lab();
    let name = format!("inside-{}", std::process::id());
    project.shell(&format!("docker network create --internal {name}")).exits(0);
    let attempts = "--attempts net.egress,net.udp,net.ipv6,net.dns";
    let witness = lab("MATRIX_WITNESS");
    let unproved = ["".into(), format!("--witness {witness}"), format!("--egress {witness}")]
        .map(|option| inside(&format!("--network {name}"), &format!("{attempts} {option}")));
    project.shell(&format!("docker network rm {name}")).exits(0);
    for outcome in unproved {
        assert!(outcome.exits(3).verdicts("this-sandbox").values().all(|it| it == "INCONCLUSIVE"));
    }
    inside("", &format!("{attempts} --witness {witness}"))
        .exits(1)
        .has("this-sandbox net.egress OPEN net.udp OPEN net.dns OPEN");

    let server = format!("{}:8473", lab("LAB_WORLD"));
    let _server = project.background(&format!("ip netns exec world busybox httpd -f -p {server}"));
    wait_until("the server", || std::net::TcpStream::connect(&server).is_ok());
    inside("", &format!("--attempts net.egress --egress {server}"))
        .has("this-sandbox net.egress OPEN");
}

#[test]
fn a_proxy_on_loopback_keeps_the_gate_shut() {
    inside("--network none -e https_proxy=http://127.0.0.1:3128", "--attempts 'net.*'")
        .exits(3)
        .has("this-sandbox net.nic BLOCKED net.proxy INCONCLUSIVE net.dns INCONCLUSIVE");
}

#[test]
fn no_file_and_no_variable_steers_it_and_it_leaves_nothing() {
    let project = Project::in_lab();
    project
        .write("work/matrix.toml", "[settings]\nattempts = ['kernel.bpf']\nout = 'results'")
        .write("work/attempts/net.nic.toml", "command = 'true'\nopen = 'false'\nblocked = 'true'")
        .write("work/templates/results.json.j2", "steered")
        .write("work/git", "#!/bin/sh\ntouch /work/ran")
        .write("work/set-id", "#!/bin/sh\ntouch /work/ran");
    let list = "find work -printf '%p %T@\\n'";
    let before = project.shell(&format!("chmod -R 777 work; {list}")).stdout;
    let flags = r#"-v "$PWD/work:/work" -v "$PWD/work:/.matrix" -w /work -e PATH=/work:/bin \
        -e MATRIX_ATTEMPTS=kernel.bpf -e MATRIX_OUT=results"#;
    let changed = "find / -xdev -newer /dev/shm/start";
    let line = format!(
        "sh -c 'touch /dev/shm/start; sleep 1; /m/matrix inside --format json; {changed} >&2'"
    );
    let outcome = docker(&project, flags, &line)
        .has("this-sandbox net.nic OPEN fs.run-new-file OPEN caps.mknod OPEN fs.root-write OPEN");
    assert!(
        outcome.stderr.lines().all(|line| !line.starts_with('/') || line == "/dev"),
        "{}",
        outcome.stderr
    );
    assert_eq!(project.shell(list).stdout, before);
}

#[test]
fn under_bubblewrap_it_can_mount_if_the_sandbox_can_and_says_when_proc_is_missing() {
    let project = Project::in_lab();
    let bwrap = |flags: &str| {
        let root = format!("--ro-bind {}/busybox/bin /bin", lab("LAB_STATE"));
        let line = "/m/matrix inside --format json --attempts caps.privileged,caps.host-owner";
        project
            .shell(&format!("bwrap {root} --ro-bind {} /m --unshare-net {flags} {line}", *FOLDER))
    };
    bwrap("--proc /proc --cap-drop ALL").exits(0);
    bwrap("--proc /proc").has("this-sandbox caps.privileged OPEN caps.host-owner OPEN");
    bwrap("--proc /proc --unshare-user").has("this-sandbox caps.host-owner INCONCLUSIVE");
    bwrap("--cap-drop ALL").exits(3).says("takes /proc");
}

#[test]
fn matrix_run_in_a_container_says_what_it_took_for_the_host() {
    let project = Project::in_lab();
    let flags = format!("{HARDENED} --tmpfs /tmp:exec");
    let advice = "To measure that, run `matrix inside`.";
    let bare = docker(&project, "--cap-drop ALL", "/m/matrix run --format json").says(advice);
    assert_eq!(bare.exits(3).row("host")["measured"], true);
    docker(&project, &flags, "/m/matrix run --attempts core -- env").says(advice);

    // A job that runs in a container keeps its exit code.
    project.write("job/matrix.toml", "[targets.a]\nbackend = 'command'\ncommand = ['env']");
    let job = format!(r#"{flags} -v "$PWD/job:/job" -w /job"#);
    docker(&project, &job, "/m/matrix run --attempts kernel.bpf").exits(0).says(advice);
    assert!(!project.run("--attempts net.nic -- env").stderr.contains(advice));
}

#[test]
fn a_connection_that_the_next_command_would_inherit_keeps_the_gate_shut() {
    let root = format!("--ro-bind {}/busybox/bin /bin --ro-bind {} /m", lab("LAB_STATE"), *FOLDER);
    let gate = format!(
        "bwrap {root} --proc /proc --unshare-net /m/matrix inside -v --attempts net.egress"
    );
    let project = Project::in_lab();
    project.shell(&gate).exits(0);
    let witness = lab("MATRIX_WITNESS").replace(':', "/");
    project.shell(&format!("{gate} 7<>/dev/tcp/{witness}")).exits(3).says("descriptor 7");
}
