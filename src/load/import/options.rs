//! The options of Docker, Podman and Compose that no key of a target stands for. One row holds all
//! the spellings of an option, so that it is treated alike in each.

use bollard::models::HostConfig;
use indexmap::IndexMap;

use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::{scalars, value};
use crate::model::value::FromValue;

#[derive(Clone, Copy)]
pub enum Treatment {
    /// It names, watches, scales or stops the container, or lets traffic in. That does not change
    /// what the code inside can reach.
    Harmless,
    /// It is handed to the daemon as it is.
    Passed(fn(&mut HostConfig, &Node) -> Result<(), Problem>),
    /// A switch that is on unless it is turned off, which is refused.
    UsuallyOn,
    Platform,
    ApiSocket,
    Entrypoint,
    EnvFile,
    /// It fails the import unless it is ignored. Then the cells that these keys bear on are not
    /// proved.
    Refused {
        could_change: &'static [&'static str],
    },
}

pub struct OtherOption {
    pub treatment: Treatment,
    /// Those of `docker run` and `podman run` that take a value, and those that take none.
    pub flags: &'static [&'static str],
    pub switches: &'static [&'static str],
    /// Below a service, with dots between the levels.
    pub compose: &'static [&'static str],
    /// Fields of mounts and networks, and properties of dev containers. `*` ends a prefix.
    parts: &'static [&'static str],
}

const fn option(treatment: Treatment) -> OtherOption {
    OtherOption { treatment, flags: &[], switches: &[], compose: &[], parts: &[] }
}

const fn passed(set: fn(&mut HostConfig, &Node) -> Result<(), Problem>) -> OtherOption {
    option(Treatment::Passed(set))
}

const fn refused(could_change: &'static [&'static str]) -> OtherOption {
    option(Treatment::Refused { could_change })
}

impl OtherOption {
    const fn flags(self, flags: &'static [&'static str]) -> Self {
        Self { flags, ..self }
    }

    const fn switches(self, switches: &'static [&'static str]) -> Self {
        Self { switches, ..self }
    }

    const fn compose(self, compose: &'static [&'static str]) -> Self {
        Self { compose, ..self }
    }

    const fn parts(self, parts: &'static [&'static str]) -> Self {
        Self { parts, ..self }
    }

    /// `written` is spelled plainly. An option is also named by what lies below it.
    fn is_named(&self, written: &str) -> bool {
        let top = written.split('.').next().unwrap_or_default();
        let names = [self.flags, self.switches, self.compose, self.parts].concat();
        names.into_iter().map(spelled_plainly).any(|name| match name.strip_suffix('*') {
            Some(prefix) => written.starts_with(prefix),
            None => name == written || name == top,
        })
    }
}

#[rustfmt::skip]
pub static OPTIONS: &[OtherOption] = &[
    option(Treatment::Harmless)
        .flags(&[
            "attach", "authfile", "cert-dir", "cidfile", "conmon-pidfile", "creds",
            "decryption-key", "detach-keys", "domainname", "expose", "health-cmd",
            "health-interval", "health-log-destination", "health-max-log-count",
            "health-max-log-size", "health-on-failure", "health-retries", "health-start-interval",
            "health-start-period", "health-startup-cmd", "health-startup-interval",
            "health-startup-retries", "health-startup-success", "health-startup-timeout",
            "health-timeout", "label", "label-file", "log-driver", "log-opt", "name", "net-alias",
            "network-alias", "pidfile", "publish", "pull", "requires", "restart", "retry",
            "retry-delay", "shm-size-systemd", "signature-policy", "stop-signal", "stop-timeout",
            "timeout", "tz",
        ])
        .switches(&[
            "detach", "disable-content-trust", "interactive", "no-healthcheck", "no-hostname",
            "passwd", "publish-all", "quiet", "replace", "rm", "rmi", "sig-proxy", "tls-verify",
            "tty",
        ])
        .compose(&[
            "attach", "container_name", "depends_on", "develop", "domainname", "expose",
            "label_file", "labels", "links", "logging", "ports", "pre_stop", "profiles",
            "pull_policy", "pull_refresh_after", "restart", "scale", "stdin_open",
            "stop_grace_period", "stop_signal", "tty",
            // Only Swarm's scheduler reads it.
            "deploy.resources.reservations.cpus",
        ]),

    option(Treatment::UsuallyOn).switches(&["http-proxy", "read-only-tmpfs"]),
    option(Treatment::Platform).flags(&["platform"]).compose(&["platform"]),
    option(Treatment::ApiSocket).switches(&["use-api-socket"]).compose(&["use_api_socket"]),
    option(Treatment::Entrypoint).flags(&["entrypoint"]).compose(&["entrypoint"]),
    option(Treatment::EnvFile).flags(&["env-file"]),

    passed(|host, node| pairs(node).map(|it| host.annotations.get_or_insert_default().extend(it)))
        .flags(&["annotation"]).compose(&["annotations"]),
    passed(|host, node| pairs(node).map(|it| host.storage_opt.get_or_insert_default().extend(it)))
        .flags(&["storage-opt"]).compose(&["storage_opt"]),
    passed(|host, node| node.integer().map(|it| host.cpu_period = Some(it)))
        .flags(&["cpu-period"]).compose(&["cpu_period"]),
    passed(|host, node| node.integer().map(|it| host.cpu_quota = Some(it)))
        .flags(&["cpu-quota"]).compose(&["cpu_quota"]),
    passed(|host, node| node.integer().map(|it| host.cpu_shares = Some(it)))
        .flags(&["cpu-shares"]).compose(&["cpu_shares"]),
    passed(|host, node| node.text().map(|it| host.cpuset_cpus = Some(it)))
        .flags(&["cpuset-cpus"]).compose(&["cpuset"]),
    passed(|host, node| node.text().map(|it| host.cpuset_mems = Some(it)))
        .flags(&["cpuset-mems"]),
    passed(|host, node| scalars::size(node).map(|it| host.memory_reservation = Some(it)))
        .flags(&["memory-reservation"])
        .compose(&["mem_reservation", "deploy.resources.reservations.memory"]),
    passed(|host, node| node.integer().map(|it| host.memory_swappiness = Some(it)))
        .flags(&["memory-swappiness"]).compose(&["mem_swappiness"]),
    passed(|host, node| node.integer().map(|it| host.oom_score_adj = Some(it)))
        .flags(&["oom-score-adj"]).compose(&["oom_score_adj"]),

    refused(&["volumes"])
        .flags(&[
            "chrootdirs", "image-volume", "preserve-fd", "preserve-fds", "sdnotify", "secret",
            "volume-driver",
        ])
        .switches(&["rootfs"])
        .parts(&[
            "U", "bind-*", "chown", "configs", "idmap", "secrets", "subpath", "volume-*",
            "volumes_from",
        ]),
    refused(&["network"])
        .flags(&["ip", "ip6", "link", "link-local-ip", "mac-address"])
        .compose(&["external_links", "mac_address"])
        .parts(&[
            "driver-opt", "driver_opts", "gw_priority", "ipv4_address", "ipv6_address",
            "link_local_ips", "networks",
        ]),
    refused(&["devices"])
        .flags(&["gpus"])
        .compose(&[
            "gpus", "deploy.resources.reservations.devices",
            "deploy.resources.reservations.generic_resources",
        ])
        .parts(&["hostRequirements"]),
    refused(&["volumes", "privileged", "cap_add", "security_opt"]).parts(&["features"]),
    refused(&["pid"]).parts(&["pid"]),
    refused(&["user", "volumes"])
        .flags(&["gidmap", "hostuser", "subgidname", "subuidname", "uidmap"]),
    refused(&["network", "pid", "ipc"]).flags(&["pod", "pod-id-file"]),
    refused(&["environment"]).flags(&["env-merge"]).switches(&["env-host"]),
    refused(&["mem_limit", "pids_limit"]).flags(&["cgroup-conf", "cgroups"]),
    refused(&["security_opt"]).flags(&["seccomp-policy"]),
    refused(&["volumes", "read_only"]).flags(&["systemd"]),
    refused(&[])
        .flags(&[
            "arch", "blkio-weight", "blkio-weight-device", "cpu-count", "cpu-percent",
            "cpu-rt-period", "cpu-rt-runtime", "device-read-bps", "device-read-iops",
            "device-write-bps", "device-write-iops", "group-entry", "hosts-file", "init-path",
            "io-maxbandwidth", "io-maxiops", "isolation", "kernel-memory", "os", "passwd-entry",
            "personality", "rdt-class", "umask", "unsetenv", "variant",
        ])
        .switches(&["no-hosts", "oom-kill-disable", "unsetenv-all"]),
];

/// The one-letter forms of those flags.
#[rustfmt::skip]
pub const SHORT_FLAGS: &[(char, &str)] = &[
    ('P', "publish-all"), ('a', "attach"), ('c', "cpu-shares"), ('d', "detach"),
    ('i', "interactive"), ('l', "label"), ('p', "publish"), ('q', "quiet"), ('t', "tty"),
];

fn pairs(node: &Node) -> Result<impl Iterator<Item = (String, String)>, Problem> {
    let table: Option<IndexMap<String, Option<String>>> = FromValue::from_value(&value::map(node)?);
    Ok(table.into_iter().flatten().map(|(name, text)| (name, text.unwrap_or_default())))
}

/// `--volumes-from` and `volumes_from` are one name.
pub fn spelled_plainly(option: &str) -> String {
    option.trim_start_matches('-').to_lowercase().replace('-', "_")
}

/// A key that Compose has and this table lacks is refused.
pub fn in_compose(name: &str) -> Treatment {
    let row = OPTIONS.iter().find(|option| option.compose.contains(&name));
    row.map_or(Treatment::Refused { could_change: &[] }, |option| option.treatment)
}

/// The keys whose work an option may do, if it is left out.
pub fn could_change(written: &str) -> &'static [&'static str] {
    let written = spelled_plainly(written);
    for option in OPTIONS {
        if let Treatment::Refused { could_change } = option.treatment
            && option.is_named(&written)
        {
            return could_change;
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::keys;

    #[test]
    fn every_spelling_of_an_option_unproves_the_same_keys() {
        for option in OPTIONS {
            let Treatment::Refused { could_change: expected } = option.treatment else { continue };
            assert!(expected.iter().all(|name| keys::find(name).is_some()));
            for name in [option.flags, option.switches, option.compose, option.parts].concat() {
                assert_eq!(could_change(name), expected, "{name}");
            }
        }
        assert_eq!(could_change("deploy.resources.reservations.devices"), could_change("--gpus"));
        assert_eq!(could_change("networks.back.driver"), ["network"]);
        assert_eq!(could_change("volume-opt"), ["volumes"]);
    }
}
