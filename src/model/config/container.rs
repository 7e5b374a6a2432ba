//! A container of Docker or Podman. A new setting is one row here, and its use in
//! backend/docker/body.rs.

use indexmap::IndexMap;
use serde::Serialize;

use super::import::{Build, Import};
use crate::model::key::Effect::{Grants, Guards, Limits, Neutral};
use crate::model::key::Role::{Identifies, Locates};
use crate::model::key::{CONTAINER, DOCKER, Kind, MEASURED, key, keys};
use crate::model::ledger::Untried;
use crate::model::lock::Kind as List;
use crate::model::mount::Mount;
use crate::model::posture::Posture;
use crate::model::resources::{Device, Network, Ulimit};

#[derive(Clone, Debug, Serialize)]
pub struct RunningContainer {
    pub engine: Option<String>,
    pub container: String,
}

keys! {
    pub struct ContainerConfig;
    rows {
        engine: Option<String> = key(Kind::Text, Neutral, DOCKER).role(Locates).with_variables(),
            "`docker`, `podman`, or a daemon at `unix://`, at `tcp://` with or without TLS, or at \
             `ssh://`, whose login must need no prompt. The default is found as the docker CLI \
             finds it: by `DOCKER_HOST`, then the context, then the usual sockets.";
        image: Option<String> = key(Kind::Text, Neutral, CONTAINER).role(Identifies)
            .with_variables().manifest(&["/spec/containers/0/image"]),
            "The image. Docker pulls a missing one with the credentials of `docker login` or \
             `DOCKER_AUTH_CONFIG`. With none, one is built from the probe alone, or Docker uses \
             `busybox:latest` if an attempt runs a program.";
        keep_entrypoint: bool = key(Kind::Flag, Guards, DOCKER).never_locked()
            .since_2_in(List::Guards, |on| on == "true"),
            "Run the image's entrypoint, with the probe as its command.";
        entrypoint: Option<Vec<String>> = key(Kind::Words, Guards, DOCKER).never_locked()
            .exact_since_2(),
            "An entrypoint to run that way, in place of the image's.";
        runtime: Option<String> = key(Kind::Text, Guards, DOCKER).with_variables()
            .locked_if(is_unusual_runtime).flags(&["runtime"]).compose(&["runtime"]),
            "The OCI runtime. It is an error if the daemon uses another, and Podman's API uses \
             only its default.";
        network: Option<String> = key(Kind::Text, Grants, CONTAINER).with_variables()
            .guards_if(is_not_the_hosts).locked_if(is_named_network).aliases(&["network_mode"])
            .flags(&["network", "net"]).compose(&["network_mode"])
            .manifest(&["/spec/hostNetwork"]),
            "`bridge`, `none`, `host`, `container:NAME`, or an existing network. A pod takes \
             `host`, or `bridge` for its own.";
        networks: IndexMap<String, Network> = key(Kind::Networks, Guards, DOCKER).never_locked(),
            "Networks made for the row, each with `internal`, `enable_ipv6`, `subnets`, \
             `driver_opts`, `aliases`, or `external` to join one that exists.";
        dns: Vec<String> = key(Kind::List, Guards, DOCKER).never_locked().exact_since_2()
            .flags(&["dns"]).compose(&["dns"]),
            "Resolvers.";
        dns_search: Vec<String> = key(Kind::List, Neutral, DOCKER)
            .flags(&["dns-search"]).compose(&["dns_search"]),
            "Search domains.";
        dns_opt: Vec<String> = key(Kind::List, Neutral, DOCKER)
            .flags(&["dns-option", "dns-opt"]).compose(&["dns_opt"]),
            "Resolver options.";
        extra_hosts: Vec<String> = key(Kind::ExtraHosts, Grants, DOCKER).never_locked()
            .since_2_in(List::Privileges, |_| true).flags(&["add-host"]).compose(&["extra_hosts"]),
            "Entries for /etc/hosts.";
        hostname: Option<String> = key(Kind::Text, Neutral, DOCKER)
            .flags(&["hostname"]).short_flag('h').compose(&["hostname"]),
            "The host name inside.";
        user: Option<String> = key(Kind::Text, Guards, CONTAINER).with_variables().never_locked()
            .flags(&["user"]).short_flag('u').compose(&["user"]).property("containerUser"),
            "`USER` or `USER:GROUP`. A pod takes only numbers.";
        group_add: Vec<String> = key(Kind::List, Grants, CONTAINER).locked_if(is_portable_group)
            .since_2_in(List::Privileges, |_| true).flags(&["group-add"]).compose(&["group_add"]),
            "Further groups. A pod takes only numbers.";
        userns_mode: Option<String> = key(Kind::Text, Grants, DOCKER)
            .guards_if(is_not_the_hosts).locked_if(is_the_hosts).aliases(&["userns"])
            .since_2_in(List::Exact, is_not_the_hosts).flags(&["userns"]).compose(&["userns_mode"]),
            "`host` leaves the daemon's user namespace remapping.";
        privileged: bool = key(Kind::Flag, Grants, CONTAINER)
            .flags(&["privileged"]).compose(&["privileged"]).property("privileged")
            .manifest(&["/spec/containers/0/securityContext/privileged"]),
            "All capabilities and devices, and no filters.";
        cap_add: Vec<String> = key(Kind::Capabilities, Grants, CONTAINER).never_locked()
            .flags(&["cap-add"]).compose(&["cap_add"]).property("capAdd")
            .manifest(&["/spec/containers/0/securityContext/capabilities/add"]),
            "Capabilities to add.";
        cap_drop: Vec<String> = key(Kind::Capabilities, Guards, CONTAINER).never_locked()
            .flags(&["cap-drop"]).compose(&["cap_drop"])
            .manifest(&["/spec/containers/0/securityContext/capabilities/drop"]),
            "Capabilities to drop, or `ALL`.";
        security_opt: Vec<String> = key(Kind::SecurityOptions, Grants, CONTAINER)
            .guards_if(confines).locked_if(is_unseen_by_the_probe)
            .since_2_in(List::Guards, confines_unseen)
            .flags(&["security-opt"]).compose(&["security_opt"]).property("securityOpt"),
            "`no-new-privileges`, `seccomp=FILE`, `seccomp=unconfined`, `apparmor=…`, `label=…`, \
             `systempaths=unconfined`. A pod takes neither a file nor a label, and there \
             `seccomp=builtin` is `RuntimeDefault`.";
        read_only: bool = key(Kind::Flag, Guards, CONTAINER).aliases(&["readonly"])
            .flags(&["read-only"]).compose(&["read_only"])
            .manifest(&["/spec/containers/0/securityContext/readOnlyRootFilesystem"]),
            "A read-only root file system.";
        tmpfs: Vec<String> = key(Kind::List, Grants, CONTAINER).never_locked()
            .flags(&["tmpfs"]).compose(&["tmpfs"]),
            "`PATH` or `PATH:OPTIONS`. A pod takes no options, and gets an `emptyDir` in memory.";
        volumes: Vec<Mount> = key(Kind::Mounts, Grants, CONTAINER).with_templates().never_locked()
            .flags(&["volume", "mount"]).short_flag('v').compose(&["volumes"]).property("mounts"),
            "Mounts, in Compose's short or long form. A named volume that does not exist is made \
             for the row and removed again. In a pod, a path is a `hostPath`, a name is a \
             PersistentVolumeClaim, no source is an `emptyDir`, and the only option is `ro`.";
        volumes_from: Vec<String> = key(Kind::List, Grants, DOCKER)
            .flags(&["volumes-from"]).compose(&["volumes_from"]),
            "Containers whose volumes are mounted too.";
        devices: Vec<Device> = key(Kind::Devices, Grants, DOCKER)
            .flags(&["device"]).compose(&["devices"]),
            "`HOST[:INSIDE[:PERMISSIONS]]`.";
        device_cgroup_rules: Vec<String> = key(Kind::List, Grants, DOCKER)
            .flags(&["device-cgroup-rule"]).compose(&["device_cgroup_rules"]),
            "Rules such as `b 7:* r`.";
        pid: Option<String> = key(Kind::Text, Grants, CONTAINER).locked_if(is_another_containers)
            .flags(&["pid"]).compose(&["pid"]).manifest(&["/spec/hostPID"]),
            "`host` or `container:NAME`. A pod takes only `host`.";
        ipc: Option<String> = key(Kind::Text, Grants, CONTAINER)
            .guards_if(is_not_the_hosts).locked_if(is_another_containers)
            .since_2_in(List::Privileges, |mode| mode == "shareable")
            .flags(&["ipc"]).compose(&["ipc"]).manifest(&["/spec/hostIPC"]),
            "`host`, `private`, `shareable`, `none` or `container:NAME`. A pod takes the first \
             two.";
        uts: Option<String> = key(Kind::Text, Grants, DOCKER).guards_if(is_not_the_hosts)
            .never_locked().flags(&["uts"]).compose(&["uts"]),
            "`host`.";
        cgroup: Option<String> = key(Kind::Choice(&["host", "private"]), Grants, DOCKER)
            .guards_if(is_not_the_hosts).locked_if(is_the_hosts)
            .since_2_in(List::Guards, is_not_the_hosts).flags(&["cgroupns"]).compose(&["cgroup"]),
            "The cgroup namespace.";
        cgroup_parent: Option<String> = key(Kind::Text, Guards, DOCKER).never_locked()
            .exact_since_2().flags(&["cgroup-parent"]).compose(&["cgroup_parent"]),
            "The parent cgroup.";
        sysctls: IndexMap<String, Option<String>> = key(Kind::Map, Guards, DOCKER).never_locked()
            .exact_since_2().flags(&["sysctl"]).compose(&["sysctls"]),
            "Namespaced kernel settings.";
        ulimits: IndexMap<String, Ulimit> = key(Kind::Ulimits, Limits, DOCKER)
            .flags(&["ulimit"]).compose(&["ulimits"]),
            "Resource limits: a number, or `soft` and `hard`. Before 5.5, Podman's API drops \
             those of a rootless container, and the row has a warning.";
        init: Option<bool> = key(Kind::Flag, Neutral, DOCKER)
            .flags(&["init"]).compose(&["init"]).property("init"),
            "Run an init process first.";
        pids_limit: i64 = key(Kind::Count, Limits, MEASURED)
            .flags(&["pids-limit"]).compose(&["pids_limit", "deploy.resources.limits.pids"]),
            "The most processes. For a wrapper, the limit that it claims to enforce. A pod takes \
             none, since that limit is the kubelet's.";
        mem_limit: i64 = key(Kind::Size, Limits, MEASURED).aliases(&["memory"])
            .flags(&["memory"]).short_flag('m')
            .compose(&["mem_limit", "deploy.resources.limits.memory"])
            .manifest(&["/spec/containers/0/resources/limits/memory"]),
            "The most memory. For a wrapper, the limit that it claims to enforce.";
        memswap_limit: i64 = key(Kind::Size, Limits, DOCKER)
            .flags(&["memory-swap"]).compose(&["memswap_limit"]),
            "The most memory and swap together.";
        shm_size: i64 = key(Kind::Size, Limits, DOCKER).flags(&["shm-size"]).compose(&["shm_size"]),
            "The size of /dev/shm.";
        cpus: f64 = key(Kind::Decimal, Limits, DOCKER)
            .flags(&["cpus"]).compose(&["cpus", "deploy.resources.limits.cpus"]),
            "The most CPUs.";
        environment: IndexMap<String, Option<String>> = key(Kind::Map, Grants, MEASURED)
            .with_templates().never_locked().aliases(&["env"])
            .flags(&["env"]).short_flag('e').compose(&["environment"]).property("containerEnv"),
            "Variables. A name with no value passes the caller's on.";
        working_dir: Option<String> = key(Kind::Text, Neutral, MEASURED).role(Identifies)
            .with_templates().aliases(&["workdir"])
            .flags(&["workdir"]).short_flag('w').compose(&["working_dir"]),
            "Where the probe starts, or for a wrapper, where the wrapper does.";
    }
    parts {
        /// Filled in by `from`.
        import: Import = import_of;
        #[serde(skip)]
        untried: Vec<Untried> = untried_of;
    }
}

fn import_of(posture: &Posture) -> Import {
    posture.imported().cloned().unwrap_or_default()
}

pub(super) fn untried_of(posture: &Posture) -> Vec<Untried> {
    posture.ledger.untried.clone()
}

fn is_the_hosts(mode: &str) -> bool {
    mode == "host"
}

fn is_not_the_hosts(mode: &str) -> bool {
    mode != "host"
}

/// As `container:NAME` is. The probe itself sees whether a namespace is the host's.
fn is_another_containers(mode: &str) -> bool {
    mode.contains(':')
}

fn is_named_network(network: &str) -> bool {
    !["none", "bridge", "host"].contains(&network)
}

pub(super) fn is_unusual_runtime(runtime: &str) -> bool {
    !["runc", "crun"].contains(&runtime)
}

/// A group's number differs from machine to machine, unless it is root's.
fn is_portable_group(group: &str) -> bool {
    !group.parse().is_ok_and(|id: u32| id > 0)
}

fn confines(option: &str) -> bool {
    !option.ends_with("=unconfined")
}

fn confines_unseen(option: &str) -> bool {
    let lifts = option == "label=disable" || option.starts_with("unmask");
    confines(option) && is_unseen_by_the_probe(option) && !lifts
}

fn is_unseen_by_the_probe(option: &str) -> bool {
    !option.starts_with("seccomp") && !option.starts_with("no-new-privileges")
}

impl ContainerConfig {
    /// What would run if the probe did not take its place.
    pub fn usual_entrypoint(&self, images: &[String]) -> Vec<String> {
        self.import.entrypoint.as_deref().unwrap_or(images).into()
    }

    /// None if `image` or `--image` names another image than the one that would be built.
    pub fn build(&self) -> Option<&Build> {
        self.import.build.as_ref().filter(|build| self.image.as_ref() == Some(&build.image))
    }
}
