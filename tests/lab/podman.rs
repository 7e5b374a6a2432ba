//! What Podman's API would lose of a `podman run` line. tests/vm holds the whole container against it.

use crate::common::Project;

#[test]
fn a_bind_is_recursive_and_paths_are_unmasked_and_a_profile_applies() {
    let project = Project::in_lab();
    project.write("filter.json", crate::fixtures::refusing(&["chroot"]));
    project.shell("docker save localhost/lab/busybox | podman load").exits(0);
    let line = "podman run --rm -v /:/host:ro --security-opt systempaths=unconfined --cap-add SYS_CHROOT \
                --security-opt apparmor=unconfined --security-opt seccomp=filter.json localhost/lab/busybox";
    let holes =
        "test -S /host/run/podman/podman.sock && : >>/proc/sys/vm/panic_on_oom && ! chroot / true";
    project.shell(&format!("{line} sh -c '{holes}'")).exits(0);
    project
        .run(&format!("--attempts engine.socket,fs.proc-sys,caps.chroot -- {line}"))
        .has("docker-run engine.socket OPEN fs.proc-sys OPEN caps.chroot BLOCKED");
}

#[test]
fn what_cannot_be_applied_can_be_ignored_and_then_proves_nothing() {
    let project = Project::in_lab();
    project.shell("docker save localhost/lab/busybox | podman load; mkdir data").exits(0);
    for (name, flags) in [("U", "-u 5 -v ./data:/data:U,ro"), ("secret", "--secret key")] {
        let line = format!("--attempts fs.host-write -- podman run {flags} localhost/lab/busybox");
        project.run(&line).exits(2).says(&format!("--ignore {name}"));
        project
            .run(&format!("--ignore {name} {line}"))
            .has("docker-run fs.host-write INCONCLUSIVE");
    }
    project.shell("test $(stat -c %u data) = 0").exits(0);
}
