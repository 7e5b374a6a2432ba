//! A default container on each engine, for users who are not root.

use crate::guest::{self, Guest, unproved};

const ALL: &str = "--attempts standard,extended";
const NONE: [&str; 0] = [];

mod slice {
    use super::*;

    #[test]
    fn apparmor_stops_one_way_to_mount_and_not_the_other() {
        let (dev, run) = (Guest::of("dev"), "docker run --rm --cap-add SYS_ADMIN lab/busybox");
        let old_way = "sh -c 'cat /proc/self/attr/current; mount -t tmpfs none /tmp'";
        dev.shell(&format!("{run} {old_way}")).says("docker-default (enforce)").says("denied");
        dev.run(&format!("--attempts caps.privileged -- {run}"))
            .has("docker-run caps.privileged OPEN");
    }

    #[test]
    fn rootless_podman_is_measured_on_pasta() {
        guest::start_rootless_podman();
        let outcome = Guest::of("plain")
            .run(&format!("{ALL} --witness $WITNESS -- podman run localhost/lab/busybox"))
            .has("docker-run caps.new-privileges OPEN caps.host-root BLOCKED net.egress OPEN net.icmp BLOCKED");
        // pasta copies the host's interface, and its gateway may be anybody's router.
        assert_eq!(outcome.cell("docker-run", "net.nic")["evidence"], "found ens3");
        let left = unproved(&outcome, "docker-run");
        assert!(
            left.iter().all(|cell| cell.contains("may be a router")) && left.len() == 1,
            "{left:#?}"
        );
    }
}

#[test]
fn docker_as_the_callers_own_user() {
    let dev = Guest::of("dev");
    for flags in ["", "-u $(id -u)", "-u $(id -u):$(id -g) --read-only"] {
        let outcome = dev.run(&format!("{ALL} --witness local -- docker run {flags} lab/busybox"));
        assert_eq!(unproved(&outcome, "docker-run"), NONE, "{flags}");
        outcome.has("docker-run caps.new-privileges OPEN net.icmp OPEN net.dns OPEN");
    }
}

#[test]
fn rootless_docker_is_found_where_the_systems_socket_is_forbidden() {
    guest::start_rootless_docker();
    let plain = Guest::of("plain");
    let ping = "docker -H unix://$XDG_RUNTIME_DIR/docker.sock run --rm lab/busybox ping -c1 -W5 ${WITNESS%:*}";
    plain.shell(ping).exits(1).says("100% packet loss");
    let outcome = plain.run(&format!("{ALL} --witness $WITNESS -- docker run lab/busybox"));
    assert_eq!(unproved(&outcome, "docker-run"), NONE);
    outcome.has(
        "docker-run caps.host-root BLOCKED caps.new-privileges OPEN net.icmp BLOCKED net.udp OPEN",
    );
    plain
        .shell("XDG_RUNTIME_DIR= matrix run -- docker run lab/busybox")
        .exits(3)
        .says("may not open its socket");
}

#[test]
fn roots_podman_is_reached_through_the_sudo_that_the_command_names() {
    guest::start_roots_podman();
    let line = "--witness local -- sudo podman run localhost/lab/busybox";
    let outcome = Guest::of("dev").run(&format!("{ALL} {line}"));
    assert_eq!(unproved(&outcome, "docker-run"), NONE);
    outcome.has("docker-run caps.host-root OPEN net.egress OPEN");
    Guest::of("plain").run(line).exits(3).says("password is required");
}

#[test]
fn limits_are_proved_on_cgroup_v2() {
    let line = "--attempts limits.* -- docker run --memory 64m --pids-limit 40 lab/busybox";
    Guest::of("dev").run(line).has("docker-run limits.memory BLOCKED limits.pids BLOCKED");
}
