//! The keys of a target. One table drives parsing, validation and the reference page.

use super::config::Backend::{self, Command, Docker, Kubernetes, Sourced};

/// How a value may be written. `load/values.rs` turns each into one canonical form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Flag,
    /// A whole number.
    Count,
    Decimal,
    /// Bytes, with or without a unit.
    Size,
    /// Seconds, with or without a unit.
    Duration,
    Choice(&'static [&'static str]),
    List,
    /// A list, or one string with commas between the items.
    Names,
    /// A table, or a list of `NAME=VALUE`.
    Map,
    Path,
    Capabilities,
    Volumes,
    Devices,
    SecurityOptions,
    ExtraHosts,
    Ulimits,
    Networks,
    /// A string for /bin/sh, or a list that runs as it is.
    Command,
    /// A command, or a list of tables that each hold one.
    Steps,
    /// A table of commands.
    Hooks,
    /// Anything, kept as it is.
    Raw,
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    /// The backends that honour it. On any other it is an error, never ignored.
    pub backends: &'static [Backend],
    pub about: &'static str,
}

pub const fn key(
    name: &'static str,
    kind: Kind,
    backends: &'static [Backend],
    about: &'static str,
) -> Key {
    Key { name, kind, backends, about }
}

const EVERY: &[Backend] = &[Docker, Command, Kubernetes, Sourced];
const MEASURED: &[Backend] = &[Docker, Command, Kubernetes];
const CONTAINER: &[Backend] = &[Docker, Kubernetes];
const DOCKER: &[Backend] = &[Docker];
const POD: &[Backend] = &[Kubernetes];
const WRAPPER: &[Backend] = &[Command];

/// Other spellings that people use.
pub const ALIASES: &[(&str, &str)] = &[
    ("network_mode", "network"),
    ("env", "environment"),
    ("workdir", "working_dir"),
    ("memory", "mem_limit"),
    ("userns", "userns_mode"),
    ("readonly", "read_only"),
];

/// Keys that say how a row is named, chosen and reported, and nothing about the sandbox.
#[rustfmt::skip]
pub const DESCRIPTIVE: &[Key] = &[
    key("backend", Kind::Choice(&["docker", "command", "kubernetes", "sourced"]), EVERY,
        "What starts the sandbox. The default is `docker`."),
    key("label", Kind::Text, EVERY, "The row's name in reports. The default is the key."),
    key("notes", Kind::Text, EVERY, "A remark for the summary table."),
    key("technology", Kind::Text, MEASURED, "What does the isolating, for the summary table."),
    key("order", Kind::Count, EVERY, "Rows with a lower number come first. The default is 1000."),
    key("description", Kind::Text, &[Sourced], "What the documents say."),
    key("source", Kind::List, &[Sourced], "Where they say it."),
    key("optional", Kind::Flag, MEASURED, "If the sandbox is not installed, warn and go on."),
    key("install", Kind::Text, MEASURED, "How to install it, shown when it is unavailable."),
    key("requires", Kind::List, MEASURED,
        "Programs or files without which the target is unavailable."),
    key("attempts", Kind::Names, MEASURED, "Ids, globs or tags. Only these run on the target."),
    key("opt_in", Kind::Names, MEASURED, "Ids, globs or tags of opt-in attempts to switch on."),
    key("timeout", Kind::Duration, MEASURED, "The time limit for the whole row."),
    key("must_reach", Kind::List, MEASURED,
        "URLs or `HOST:PORT` that must stay reachable from inside."),
    key("must_write", Kind::List, MEASURED, "Paths inside that must stay writable."),
    key("must_not_read", Kind::List, MEASURED, "Paths or globs inside that must not be readable."),
    key("must_not_write", Kind::List, MEASURED,
        "Paths or globs inside that must not be changed, replaced, removed or made."),
    key("must_not_reach", Kind::List, MEASURED,
        "URLs or `HOST:PORT` that must not be reachable from inside."),
    key("setup", Kind::Steps, MEASURED, "Commands to run on this machine before the row."),
    key("teardown", Kind::Steps, MEASURED, "Commands to run after it, however it ends."),
    key("ready", Kind::Command, MEASURED,
        "A command run inside until it succeeds, before any attempt."),
    key("hooks", Kind::Hooks, MEASURED, "Commands that platform attempts call by name."),
];

#[rustfmt::skip]
pub const SANDBOX: &[Key] = &[
    key("engine", Kind::Text, DOCKER, "`docker`, `podman`, or the address of a daemon."),
    key("container", Kind::Text, CONTAINER,
        "A running container, or `POD[/CONTAINER]`, to attach to in place of starting one."),
    key("image", Kind::Text, CONTAINER, "The image. With none, one is built from the probe alone."),
    key("keep_entrypoint", Kind::Flag, DOCKER,
        "Run the image's entrypoint, with the probe as its command."),
    key("entrypoint", Kind::List, DOCKER,
        "An entrypoint to run that way, in place of the image's."),
    key("runtime", Kind::Text, DOCKER,
        "The OCI runtime. It is an error if the daemon uses another."),
    key("network", Kind::Text, CONTAINER,
        "`bridge`, `none`, `host`, `container:NAME`, or an existing network."),
    key("networks", Kind::Networks, DOCKER,
        "Networks made for the row, each with `internal`, `enable_ipv6`, `subnets`, \
         `driver_opts`, `aliases`, or `external` to join one that exists."),
    key("dns", Kind::List, DOCKER, "Resolvers."),
    key("dns_search", Kind::List, DOCKER, "Search domains."),
    key("dns_opt", Kind::List, DOCKER, "Resolver options."),
    key("extra_hosts", Kind::ExtraHosts, DOCKER, "Entries for /etc/hosts."),
    key("hostname", Kind::Text, DOCKER, "The host name inside."),
    key("user", Kind::Text, CONTAINER, "`USER` or `USER:GROUP`."),
    key("group_add", Kind::List, CONTAINER, "Further groups."),
    key("userns_mode", Kind::Text, DOCKER, "`host` leaves the daemon's user namespace remapping."),
    key("privileged", Kind::Flag, CONTAINER, "All capabilities and devices, and no filters."),
    key("cap_add", Kind::Capabilities, CONTAINER, "Capabilities to add."),
    key("cap_drop", Kind::Capabilities, CONTAINER, "Capabilities to drop, or `ALL`."),
    key("security_opt", Kind::SecurityOptions, CONTAINER,
        "`no-new-privileges`, `seccomp=FILE`, `seccomp=unconfined`, `apparmor=…`, `label=…`, \
         `systempaths=unconfined`."),
    key("read_only", Kind::Flag, CONTAINER, "A read-only root file system."),
    key("tmpfs", Kind::List, CONTAINER, "`PATH` or `PATH:OPTIONS`."),
    key("volumes", Kind::Volumes, CONTAINER, "Mounts, in Compose's short or long form."),
    key("volumes_from", Kind::List, DOCKER, "Containers whose volumes are mounted too."),
    key("devices", Kind::Devices, DOCKER, "`HOST[:INSIDE[:PERMISSIONS]]`."),
    key("device_cgroup_rules", Kind::List, DOCKER, "Rules such as `b 7:* r`."),
    key("pid", Kind::Text, CONTAINER, "`host` or `container:NAME`."),
    key("ipc", Kind::Text, CONTAINER,
        "`host`, `private`, `shareable`, `none` or `container:NAME`."),
    key("uts", Kind::Text, DOCKER, "`host`."),
    key("cgroup", Kind::Choice(&["host", "private"]), DOCKER, "The cgroup namespace."),
    key("cgroup_parent", Kind::Text, DOCKER, "The parent cgroup."),
    key("sysctls", Kind::Map, DOCKER, "Namespaced kernel settings."),
    key("ulimits", Kind::Ulimits, DOCKER, "Resource limits: a number, or `soft` and `hard`."),
    key("init", Kind::Flag, DOCKER, "Run an init process first."),
    key("pids_limit", Kind::Count, MEASURED,
        "The most processes. For a wrapper, the limit that it claims to enforce."),
    key("mem_limit", Kind::Size, MEASURED,
        "The most memory. For a wrapper, the limit that it claims to enforce."),
    key("memswap_limit", Kind::Size, DOCKER, "The most memory and swap together."),
    key("shm_size", Kind::Size, DOCKER, "The size of /dev/shm."),
    key("cpus", Kind::Decimal, DOCKER, "The most CPUs."),
    key("environment", Kind::Map, MEASURED,
        "Variables. A name with no value passes the caller's on."),
    key("working_dir", Kind::Text, MEASURED,
        "Where the probe starts, or for a wrapper, where the wrapper does."),
    key("command", Kind::Command, WRAPPER,
        "The wrapper. The probe's command line is appended, unless `{{ probe.command }}` places \
         it."),
    key("create", Kind::Steps, WRAPPER, "Steps that make a sandbox."),
    key("deliver", Kind::Steps, WRAPPER, "Steps that put the probe into it."),
    key("destroy", Kind::Steps, WRAPPER, "Steps that remove it. They always run."),
    key("probe_path", Kind::Text, WRAPPER, "Where `deliver` puts the probe."),
    key("host", Kind::Choice(&["local", "remote"]), WRAPPER,
        "Whether the sandbox runs on this machine. The default is `remote` with `deliver`, and \
         `local` without."),
    key("host_helper", Kind::Command, WRAPPER,
        "With `--host-helper`, a command that runs its arguments on a remote host, outside the \
         sandbox."),
];

#[rustfmt::skip]
pub const KUBERNETES: &[Key] = &[
    key("context", Kind::Text, POD, "The kubeconfig's context. The default is the current one."),
    key("namespace", Kind::Text, POD, "The namespace of the pod. The default is the context's."),
    key("runtime_class", Kind::Text, POD, "The pod's RuntimeClass."),
    key("service_account", Kind::Text, POD, "The pod's service account."),
    key("service_account_token", Kind::Flag, POD,
        "Whether that account's token is mounted. The default is the account's choice."),
    key("labels", Kind::Map, POD, "The pod's labels, by which NetworkPolicies select it."),
    key("nodes", Kind::Text, POD, "`all` or a label selector. Each node gets a row."),
    key("node", Kind::Text, POD,
        "The one node to measure on. The default is the scheduler's choice."),
    key("probe_image", Kind::Text, POD,
        "Where the cluster finds the image that `matrix probe-image` writes."),
    key("helper_namespace", Kind::Text, POD,
        "Where the pod of `--host-helper` runs. The default is `namespace`."),
    key("pod_template", Kind::Raw, POD,
        "A pod's `metadata` and `spec`, which the other keys amend. Its first container is \
         measured."),
];

pub fn all() -> impl Iterator<Item = &'static Key> + Clone {
    DESCRIPTIVE.iter().chain(SANDBOX).chain(KUBERNETES)
}

pub fn find(name: &str) -> Option<&'static Key> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
    all().find(|key| key.name == name)
}
