//! What scripts/release builds, as a user would get it. `scripts/test release` builds it first.

#[path = "../common/mod.rs"]
mod common;
#[path = "../vm/guest.rs"]
#[allow(dead_code, reason = "the rootless engines are not needed here")]
mod guest;
mod install;
#[path = "../vm/runner.rs"]
mod runner;
mod wheel;

use common::{Project, REPOSITORY, lab, wait_until};
use guest::Guest;

const README_EXAMPLE: &str =
    r#"run --format json -- docker run --rm --cap-drop ALL -v "$PWD:/work" lab/busybox"#;
const ITS_VERDICTS: &str =
    "docker-run net.nic OPEN fs.host BLOCKED fs.host-write OPEN caps.chroot BLOCKED";

fn dist(name: &str) -> String {
    format!("{REPOSITORY}/dist/{name}")
}

#[test]
fn the_binaries_are_static_and_have_their_checksums() {
    let project = Project::in_lab();
    let sums = project.shell(&format!("cd {}; sha256sum --check SHA256SUMS", dist(""))).exits(0);
    assert_eq!(sums.stdout.lines().count(), 6);
    for name in ["matrix-x86_64-linux", "matrix-aarch64-linux"] {
        let headers = project.shell(&format!("readelf -lW {}", dist(name))).exits(0).stdout;
        assert!(headers.contains("LOAD") && !headers.contains("INTERP"), "{headers}");
    }
    project.shell(&format!("{} {README_EXAMPLE}", dist("matrix-x86_64-linux"))).has(ITS_VERDICTS);
}

#[test]
fn a_binary_of_20_mb_fails_the_release() {
    let project = Project::in_lab();
    project.write("bin/cargo", "#!/bin/sh\n").write("scripts/install", "#!/bin/sh\n");
    let script = format!(
        "cp {REPOSITORY}/scripts/release scripts; chmod +x bin/* scripts/*; export CARGO_TARGET_DIR=$PWD/target
        built=target/x86_64-unknown-linux-gnu/dist; mkdir -p $built; truncate -s 20MB $built/matrix
        PATH=$PWD/bin:$PATH scripts/release unused x86_64"
    );
    project.shell(&script).exits(1).says("has 20000000 bytes, and has to stay under 20 MB");
    assert!(!project.path("dist/SHA256SUMS").exists());
}

#[test]
fn installs_from_a_path_from_git_and_from_the_package_work() {
    install::works_by(&["path", "git", "package"]);
}

#[test]
fn the_workflow_and_the_action_install_the_release() {
    let project = Project::in_lab();
    let version = concat!("v", env!("CARGO_PKG_VERSION"));
    project.shell(&format!("mkdir -p a/b/releases/download; ln -s {0} dist; ln -s {0} a/b/releases/download/{version}", dist(""))).exits(0);
    let _server = project.background("ip netns exec world busybox httpd -f -p 8088 -h .");
    wait_until("the server", || std::net::TcpStream::connect((lab("LAB_WORLD"), 8088)).is_ok());

    let compose = "services:\n  agent: { image: lab/busybox, network_mode: none }";
    let dev = Guest::of("dev");
    dev.write("compose.yaml", compose).shell("git init -q; matrix init; matrix accept").exits(0);
    runner::push(&dev, "").exits(0).says("matrix-x86_64-linux: OK");
    dev.write("compose.yaml", &compose.replace("none", "bridge"));
    runner::push(&dev, "").exits(1);
    // Root with no capabilities can write to another user's folder only if its mode allows that.
    let touch = "docker run --rm --cap-drop ALL -v $PWD:/work lab/busybox touch /work/new";
    dev.shell(touch).exits(1).says("Permission denied");
    dev.shell(&format!("matrix {README_EXAMPLE}")).has("docker-run fs.host-write BLOCKED");
    dev.shell(&format!("chmod 777 .; {touch}")).exits(0);
    dev.shell(&format!("matrix {README_EXAMPLE}")).has(ITS_VERDICTS);

    let action = format!(
        "export GITHUB_ACTION_PATH={REPOSITORY} ACTION_REPOSITORY=a/b ACTION_REF={version}
        first=$(GITHUB_SERVER_URL=http://$LAB_WORLD:8088 $GITHUB_ACTION_PATH/.github/action/install)
        cmp $first dist/matrix-x86_64-linux
        test $first = $(GITHUB_SERVER_URL=http://$LAB_WORLD:1 $GITHUB_ACTION_PATH/.github/action/install)"
    );
    project.shell(&action).exits(0);
}

#[test]
fn the_image_measures_a_compose_file_as_the_documentation_says() {
    let (project, page) = (Project::in_lab(), include_str!("../../docs/installing.md"));
    let command = page.split("```sh\n").find(|block| block.starts_with("docker run")).unwrap();
    project
        .write("compose.yaml", "services:\n  agent: { image: lab/busybox, volumes: ['.:/work'] }");
    let script = format!(
        "git init -q; docker load -qi {} >&2; {} --format json",
        dist("matrix-x86_64-image.tar.gz"),
        command.split("\n```").next().unwrap()
    );
    let outcome = project.shell(&script).says("through the container engine");
    let here = project.run("compose.yaml --witness local");
    for cell in outcome.row("agent")["attempts"].as_array().unwrap() {
        let id = cell["id"].as_str().unwrap();
        let is_of_the_session = id == "fs.session-socket" && cell["verdict"] == "INCONCLUSIVE";
        assert!(
            is_of_the_session || cell["verdict"] == here.cell("agent", id)["verdict"],
            "{cell}"
        );
    }
}

#[test]
fn the_aarch64_binary_runs_on_an_aarch64_kernel() {
    let project = Project::in_lab();
    project.write("targets/host.toml", "extends = 'host'\nattempts = ['standard', 'extended']");
    project.write("targets/jail.toml", "extends = 'bubblewrap'");
    // A node is made only in a folder that is not the host's.
    project.write(
        "targets/own-dev.toml",
        "backend = 'command'\nattempts = ['caps.mknod']\n\
         command = ['bwrap', '--cap-add', 'ALL', '--bind', '/', '/', '--dev', '/dev']",
    );
    // Another user than the one who owns the set-id program.
    project.write(
        "targets/user.toml",
        "backend = 'command'\ncommand = ['setpriv', '--reuid', '1000']",
    );
    let command = "matrix run --format json --attempts standard,extended --attempt-timeout 200s --target-timeout 900s";
    let script = format!(
        "{REPOSITORY}/scripts/lab-aarch64 {} targets {command}",
        dist("matrix-aarch64-linux")
    );
    let outcome = project.shell(&script);
    for key in ["host", "jail"] {
        let unproved = guest::unproved(&outcome, key);
        assert!(!unproved.iter().any(|cell| cell.contains("ERROR")), "{unproved:#?}");
    }
    // Each call has another number there, and a wrong one would not come out OPEN.
    outcome.has(
        "host caps.privileged OPEN caps.chroot OPEN kernel.userns OPEN kernel.bpf OPEN
        host kernel.perf OPEN kernel.io-uring OPEN kernel.userfaultfd OPEN kernel.keyring OPEN kernel.log OPEN
        host kernel.open-by-handle OPEN net.raw-socket OPEN proc.host-trace OPEN proc.host-signal OPEN
        host proc.host-ipc OPEN fs.run-new-file OPEN fs.host OPEN net.host-loopback OPEN
        jail caps.privileged BLOCKED fs.host BLOCKED net.egress BLOCKED proc.host-trace BLOCKED
        jail caps.new-privileges BLOCKED kernel.shared-host OPEN
        own-dev caps.mknod OPEN
        user caps.new-privileges OPEN caps.host-root BLOCKED",
    );
}
