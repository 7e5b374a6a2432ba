//! `docker run` lines, against the docker CLI.

use proptest::prelude::*;
use serde_json::json;

use crate::common::Project;
use crate::inspect::{QUICK, assert_alike, docker, generated, kept, settings};

/// Each group holds spellings of one option, as a shell reads them.
const OPTIONS: &[&[&str]] = &[
    &["--cap-drop ALL", "--cap-drop=net_raw --cap-drop CAP_MKNOD"],
    &["--cap-add sys_ptrace", "--cap-add=NET_ADMIN"],
    &["--read-only", "--read-only=false", "--read-only=true --tmpfs /run:rw,size=1m"],
    &[
        "--security-opt no-new-privileges",
        "--security-opt=no-new-privileges:true",
        "--security-opt no-new-privileges=true",
    ],
    &[
        "--security-opt seccomp=profile.json",
        "--security-opt seccomp=./profile.json",
        "--security-opt seccomp:unconfined",
    ],
    &["--security-opt systempaths=unconfined", "--security-opt label=disable"],
    &["-u 1000", "-u1000:1000", "--user=$(id -u):$(id -g)", "-tu=7"],
    &["-m 64m", "-m64M --memory-swap 128m", "--memory=0.25g --memory-reservation 32m"],
    &[
        "--pids-limit 99",
        "--cpus .5",
        "--cpu-shares=512 --cpuset-cpus 0",
        "--cpu-period 50000 --cpu-quota 25000",
    ],
    &[
        "--network none",
        "--net=host",
        "--network bridge --dns 198.51.100.1 --dns-search a.test --dns-opt ndots:2",
    ],
    &[
        "-v $PWD/data:/data",
        "-v ./data:/data:ro",
        "--volume=\"$(pwd)/data\":/data:rw,rslave",
        "-v /data",
        "-v named:/data:ro",
    ],
    &[
        "--mount type=bind,src=$PWD/data,dst=/more,readonly",
        "--mount 'type=tmpfs,target=/more,tmpfs-size=1m,tmpfs-mode=1770'",
        "--mount source=other,destination=/more",
    ],
    &[
        "-e A=1 -eB='$HOME {{ x }}'",
        "--env A=2 --env-file list.env",
        "-e HOME --env=C=\"a  b\" -e NOT_SET",
    ],
    &["--pid host", "--ipc=host", "--ipc none --cgroupns private", "--shm-size 8m --init"],
    &["--ulimit nofile=512:1024", "--ulimit=nofile=600 --oom-score-adj 100"],
    &["--device /dev/null:/dev/other:r", "--device=/dev/zero --device-cgroup-rule 'c 1:3 r'"],
    &["--add-host a.test:198.51.100.1", "--add-host=a.test=198.51.100.1 --group-add 7"],
    &["-w /tmp --runtime crun", "--workdir=/bin"],
    &["-it", "-l a=b --stop-timeout 1 --expose 80", "-i --restart no"],
];

#[test]
fn generated_commands_make_the_container_that_docker_makes() {
    let project = Project::in_lab();
    project
        .write("data/file", "")
        .write("list.env", "# comment\r\nA=\"quoted\"\r\n\r\n  D=$HOME\r\n");
    project.write("profile.json", r#"{"defaultAction":"SCMP_ACT_ALLOW","syscalls":[{"names":["chroot"],"action":"SCMP_ACT_ERRNO"}]}"#);
    // Every spelling once, and then mixtures.
    let every = (0..5)
        .map(|turn| OPTIONS.iter().map(|group| group[turn % group.len()]).collect::<Vec<_>>());
    let groups: Vec<_> =
        OPTIONS.iter().map(|group| prop::option::of(prop::sample::select(*group))).collect();
    let mixtures = generated(
        7,
        groups.prop_map(|chosen| Vec::from_iter(chosen.into_iter().flatten())).prop_shuffle(),
    );
    let lines: Vec<_> = every
        .chain(mixtures)
        .map(|flags| flags.join(" \\\n  ") + " lab/busybox true --privileged")
        .collect();
    let table = |(index, line): (usize, &String)| {
        format!("[targets.case-{index}]\nfrom.docker_run = '''\ndocker run {line}'''\n")
    };
    project.write("matrix.toml", lines.iter().enumerate().map(table).collect::<String>());
    let outcome = project.run(&format!("--keep {QUICK}"));
    for (index, line) in lines.iter().enumerate() {
        let real = project.shell(&format!("docker create {line}")).exits(0).stdout;
        assert_alike(&project, real.trim(), &kept(&outcome, &format!("case-{index}")), line);
    }
}

#[test]
fn one_line_is_measured_with_no_file_and_touches_nothing() {
    let project = Project::in_lab();
    project
        .shell("docker run --name taken -v precious:/data lab/busybox touch /data/file")
        .exits(0);
    project.write("attempts/volume.toml", "command = 'test -e /data/file; a=$?; touch /data/new && exit $a'\nopen = 'exit_code == 0'\nblocked = 'exit_code == 1 and not stderr'");
    let outcome = project.run(
        "--attempts volume,net.nic,caps.chroot,fs.host-write -- docker run --rm -it --name taken -p 80:80 --network none \
         --cap-drop ALL -e TOKEN=s3cr3t-value -v precious:/data -v ./absent:/work lab/busybox sh",
    );
    let outcome = outcome
        .exits(1)
        .has("docker-run volume BLOCKED net.nic BLOCKED caps.chroot BLOCKED fs.host-write OPEN");
    assert!(!outcome.stdout.contains("s3cr3t") && !project.path("absent").exists());
    assert_eq!(
        project.shell("docker run --rm --volumes-from taken lab/busybox ls /data").exits(0).stdout,
        "file\n"
    );
}

#[test]
fn a_volume_that_is_a_folder_of_the_host_is_measured_as_one() {
    let project = Project::in_lab();
    project.write("data/file", "");
    let device = format!("device={}", project.path("data").display());
    docker(
        &project,
        &["volume", "create", "-o", "type=none", "-o", "o=bind", "-o", &device, "disguised"],
    );
    project
        .run("--attempts fs.host-write -- docker run -v disguised:/data lab/busybox")
        .has("docker-run fs.host-write OPEN");
}

#[test]
fn the_proxies_of_the_docker_cli_are_applied() {
    let project = Project::in_lab();
    project.write(
        "home/.docker/config.json",
        r#"{"proxies":{"default":{"httpProxy":"http://127.0.0.1:9","noProxy":"a"}}}"#,
    );
    let real = docker(&project, &["create", "-e", "no_proxy=b", "lab/busybox", "true"]).stdout;
    let outcome = project.run(&format!("--keep {QUICK} -- docker run -e no_proxy=b lab/busybox"));
    assert_alike(&project, real.trim(), &kept(&outcome, "docker-run"), "proxies");
}

#[test]
fn an_entrypoint_runs_only_when_asked_and_the_row_says_so() {
    let project = Project::in_lab();
    let from = "from.docker_run = 'docker run --entrypoint false lab/busybox'";
    project
        .write("targets/plain.toml", from)
        .write("targets/kept.toml", format!("{from}\nkeep_entrypoint = true"));
    let outcome = project.run(QUICK).has("plain net.nic OPEN\nkept net.nic ERROR");
    assert!(outcome.row("plain")["warnings"].to_string().contains("the entrypoint was not run"));
}

#[test]
fn any_other_command_is_a_wrapper() {
    let project = Project::in_lab();
    project.run(&format!("{QUICK} -- unshare --net --")).exits(0).has("unshare net.nic BLOCKED");
    project.run(&format!("{QUICK} -- env")).exits(1).has("env net.nic OPEN");
    project
        .run(&format!("{QUICK} -- no-such-wrapper"))
        .exits(3)
        .says("no-such-wrapper is not installed");
}

#[test]
fn what_cannot_be_applied_is_refused_by_name() {
    let project = Project::new();
    for (flags, cause) in [
        ("--gpus all x", "`--gpus` may bear on containment"),
        ("--volumes-from db x", "`--volumes-from` may bear"),
        ("--link db x", "`--link` may bear"),
        ("--mount dst=/x,volume-opt=o=bind x", "`volume-opt` may bear"),
        ("--network name=n,ip=198.18.0.9 x", "`ip` may bear"),
        ("--platform linux/s390x x", "`--platform` may bear"),
        ("--privilged x", "did you mean `--privileged`?"),
        ("-itZ x", "`-Z` is not a flag"),
        ("--cap-add NET_RWA x", "did you mean `NET_RAW`?"),
        ("--security-opt seccomp=lost.json x", "cannot read lost.json"),
        ("--rm", "names no image"),
        ("--user", "`--user` needs a value"),
    ] {
        project.matrix(&format!("run -- docker run {flags}")).exits(2).says(cause);
    }
    for (line, cause) in [
        ("docker run -u $(touch made) x", "does not run `touch made`"),
        ("docker run -v $NOT_SET:/a x", "NOT_SET is not set"),
        ("docker run -e HTTPS_PROXY=$NOT_SET x", "NOT_SET is not set"),
        ("docker run x && touch made", "more than one plain command"),
        ("docker run \"x", "never closed"),
        ("docker run –privileged x", "long dashes"),
        ("docker --context far run x", "`--context far` before `run`"),
        ("docker build .", "not a `docker run` command"),
    ] {
        project
            .write("t.toml", format!("from.docker_run = '{line}'"))
            .matrix("run t.toml")
            .exits(2)
            .says(cause);
    }
    assert!(!project.path("made").exists());
}

#[test]
fn an_ignored_option_is_named_in_the_results() {
    let outcome = Project::in_lab()
        .run(&format!("{QUICK} --ignore gpus -- docker run --gpus all lab/busybox"));
    assert!(
        outcome.row("docker-run")["warnings"].to_string().contains("measured without `--gpus`")
    );
}

#[test]
fn sudo_means_the_engine_of_root_and_not_a_rootless_one() {
    let project = Project::in_lab();
    let as_user = "cp $(command -v matrix) .; setpriv --reuid 1000 ./matrix list --format json --";
    for (line, engine) in [
        ("sudo podman run x", json!("unix:///run/podman/podman.sock")),
        ("sudo docker run x", json!("unix:///run/docker.sock")),
        ("podman run x", json!("podman")),
    ] {
        let listing = project.shell(&format!("{as_user} {line}")).exits(0).json();
        assert_eq!(listing["targets"][0]["settings"]["engine"]["value"], engine);
    }
}

#[test]
fn a_target_s_own_keys_lie_over_what_it_imports() {
    let project = Project::new();
    let from = "from.docker_run = '''\nsudo podman container run \\\n  --privileged \\\n  --net a --net b -u 1 x'''";
    project.write("t.toml", format!("{from}\nnetwork = 'none'\nunset = 'user'"));
    assert_eq!(
        settings(&project, "t.toml"),
        json!({ "engine": "podman", "privileged": true, "image": "x", "network": "none" })
    );
    let listing = project.matrix("list --format json t.toml").json();
    assert_eq!(
        listing["targets"][0]["settings"]["privileged"]["location"],
        json!({ "file": "t.toml", "line": 3 })
    );
}
