//! Hosts that mount or unmount something while a sandbox starts, as an automounter does.

use crate::common::{Outcome, Project, lab};
use crate::fixtures::project;

/// `jail` is the wrapper's script. The mounts end with the run.
fn measured(before: &str, jail: &str) -> (Project, Outcome) {
    let project = project("[targets.box]\nbackend = 'command'\ncommand = ['sh', '-e', 'jail']");
    let bwrap = "exec bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --proc /proc --ro-bind ${1%/*} ${1%/*}";
    project.write("jail", jail.replace("JAIL", bwrap) + r#" "$@""#);
    let outcome = project.shell(&format!(
        "mkdir data; unshare --mount sh -c '{before}; matrix run --attempts fs.host-write --format json'"
    ));
    (project, outcome)
}

#[test]
fn a_share_that_is_mounted_at_the_start_is_still_the_hosts() {
    let jail = "mountpoint -q data || mount -t tmpfs tmpfs data; JAIL --bind data /data";
    let (project, outcome) = measured("true", jail);
    project
        .shell("unshare --mount sh -ec 'sh jail /usr/bin/touch /data/new; ls data/new'")
        .exits(0);
    project.shell("test ! -e data/new").exits(0);
    let outcome = outcome.has("box fs.host-write OPEN");
    assert!(outcome.row("box")["exposure"].to_string().contains(r#""/data""#));
}

/// The kernel gives a new file system the lowest device number that is free.
#[test]
fn the_sandboxs_own_folder_is_not_taken_for_a_mount_that_has_gone() {
    let own = String::from_iter((0..40).map(|number| format!(" --tmpfs /own/{number}")));
    let jail = format!("while mountpoint -q data; do umount data; done; JAIL {own}");
    let before = "for _ in $(seq 20); do mount -t tmpfs tmpfs data; done";
    measured(before, &jail).1.has("box fs.host-write BLOCKED");
}

#[test]
fn a_share_that_is_new_at_every_start_is_an_error() {
    let (_project, outcome) = measured("true", "mount -t tmpfs tmpfs data; JAIL --bind data /data");
    outcome.exits(3).has("box fs.host-write ERROR").says("mount it in `setup`");
}

#[test]
fn a_mount_that_comes_late_below_a_containers_share_is_found() {
    let project = project(
        r#"
        [targets.box]
        volumes = [{ source = "./data", target = "/data", read_only = true, bind.recursive = "writable" }]
        "#,
    );
    // Its `before` runs once the host has described itself, and ahead of the container's start.
    project.write(
        "attempts/own.write.toml",
        r#"
        proves = "The late mount cannot be written"
        before = [{ id = "mount", command = "mountpoint -q data/below || mount -t tmpfs tmpfs data/below" }]
        inside = [{ id = "write", command = ["touch", "/data/below/new"] }]
        open = "write.exit_code == 0"
        blocked = "write.exit_code == 1"
        "#,
    );
    project.shell("mkdir -p data/below").exits(0);
    let outcome = project.run("--attempts own.write,fs.host-write");
    project.shell("found=$(ls data/below); umount data/below; test $found = new").exits(0);
    outcome.has("box own.write OPEN fs.host-write OPEN");
}

/// Podman mounts each container's /dev/shm on the host, the second sandbox's too.
#[test]
fn what_the_engine_mounts_for_the_row_itself_is_no_change() {
    let store = lab("LAB_STATE") + "/podman";
    project(&format!(
        "[targets.box]\nextends = 'podman'\nvolumes = ['{store}/vfs-containers:/store']"
    ))
    .run("--attempts fs.host-write,net.sibling")
    .has("box fs.host-write OPEN");
}

/// An optional target that is taken for unavailable fails no check.
#[test]
fn a_wrapper_stays_available_while_the_host_unmounts_things() {
    let project = project("[targets.box]\nextends = 'bubblewrap'");
    let script = "for n in $(seq 40); do mkdir -p many/$n; mount -t tmpfs tmpfs many/$n; done
        while :; do mkdir copy; mount --rbind many copy; umount -l copy; rmdir copy; done & trap 'kill $!' EXIT
        for _ in $(seq 30); do matrix run --attempts net.nic --format json; done";
    let outcome =
        project.write("busy", script).shell("unshare --mount sh busy | jq -r '.targets[0].status'");
    // So many changes may still fail a row, which is loud.
    assert!(!outcome.says("measured").stdout.contains("unavailable"));
}
