//! The flags of `docker run` and `podman run`.

/// The flags that take no value.
#[rustfmt::skip]
pub const SWITCHES: &[&str] = &[
    "detach", "disable-content-trust", "env-host", "http-proxy", "init", "interactive",
    "no-healthcheck", "no-hostname", "no-hosts", "oom-kill-disable", "passwd", "privileged",
    "publish-all", "quiet", "read-only", "read-only-tmpfs", "replace", "rm", "rmi", "rootfs",
    "sig-proxy", "tls-verify", "tty", "unsetenv-all", "use-api-socket",
];
/// They name, watch or stop the container, or let traffic in. None changes what its code can reach.
#[rustfmt::skip]
pub const IRRELEVANT: &[&str] = &[
    "attach", "authfile", "cert-dir", "cidfile", "conmon-pidfile", "creds", "decryption-key",
    "detach", "detach-keys", "disable-content-trust", "domainname", "expose", "health-cmd",
    "health-interval", "health-log-destination", "health-max-log-count", "health-max-log-size",
    "health-on-failure", "health-retries", "health-start-interval", "health-start-period",
    "health-startup-cmd", "health-startup-interval", "health-startup-retries",
    "health-startup-success", "health-startup-timeout", "health-timeout", "interactive", "label",
    "label-file", "log-driver", "log-opt", "name", "net-alias", "network-alias", "no-healthcheck",
    "no-hostname", "passwd", "pidfile", "publish", "publish-all", "pull", "quiet", "replace",
    "requires", "restart", "retry", "retry-delay", "rm", "rmi", "shm-size-systemd", "sig-proxy",
    "signature-policy", "stop-signal", "stop-timeout", "timeout", "tls-verify", "tty", "tz",
];
/// Flags whose Compose name is not simply their own with underscores.
#[rustfmt::skip]
pub const RENAMED: &[(&str, &str)] = &[
    ("add-host", "extra_hosts"), ("annotation", "annotations"), ("cgroupns", "cgroup"),
    ("cpuset-cpus", "cpuset"), ("device", "devices"), ("device-cgroup-rule", "device_cgroup_rules"),
    ("dns-option", "dns_opt"), ("env", "environment"), ("memory", "mem_limit"),
    ("memory-reservation", "mem_reservation"), ("memory-swap", "memswap_limit"),
    ("memory-swappiness", "mem_swappiness"), ("sysctl", "sysctls"), ("userns", "userns_mode"),
    ("volume", "volumes"), ("workdir", "working_dir"),
];
/// The rest. Those that the builder does not know are refused.
#[rustfmt::skip]
pub const OTHERS: &[&str] = &[
    "arch", "blkio-weight", "blkio-weight-device", "cap-add", "cap-drop", "cgroup-conf",
    "cgroup-parent", "cgroups", "chrootdirs", "cpu-count", "cpu-percent", "cpu-period", "cpu-quota",
    "cpu-rt-period", "cpu-rt-runtime", "cpu-shares", "cpus", "cpuset-mems", "device-read-bps",
    "device-read-iops", "device-write-bps", "device-write-iops", "dns", "dns-opt", "dns-search",
    "entrypoint", "env-file", "env-merge", "gidmap", "gpus", "group-add", "group-entry", "hostname",
    "hosts-file", "hostuser", "image-volume", "init-path", "io-maxbandwidth", "io-maxiops", "ip",
    "ip6", "ipc", "isolation", "kernel-memory", "link", "link-local-ip", "mac-address", "mount",
    "net", "network", "oom-score-adj", "os", "passwd-entry", "personality", "pid", "pids-limit",
    "platform", "pod", "pod-id-file", "preserve-fd", "preserve-fds", "rdt-class", "runtime",
    "sdnotify", "seccomp-policy", "secret", "security-opt", "shm-size", "storage-opt", "subgidname",
    "subuidname", "systemd", "tmpfs", "uidmap", "ulimit", "umask", "unsetenv", "user", "uts",
    "variant", "volume-driver", "volumes-from",
];
#[rustfmt::skip]
pub const SHORT: &[(char, &str)] = &[
    ('P', "publish-all"), ('a', "attach"), ('c', "cpu-shares"), ('d', "detach"), ('e', "env"),
    ('h', "hostname"), ('i', "interactive"), ('l', "label"), ('m', "memory"), ('p', "publish"),
    ('q', "quiet"), ('t', "tty"), ('u', "user"), ('v', "volume"), ('w', "workdir"),
];

/// Switches that are on unless they are turned off.
pub const USUALLY_ON: &[&str] = &["http-proxy", "read-only-tmpfs"];

pub fn known() -> impl Iterator<Item = &'static str> {
    SWITCHES
        .iter()
        .chain(IRRELEVANT)
        .chain(OTHERS)
        .copied()
        .chain(RENAMED.iter().map(|(flag, _)| *flag))
}
