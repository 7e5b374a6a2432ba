//! A posture's settings as plain types, for the backends to read.

mod import;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use import::{Build, Condition, Devcontainer, File, IMPORT, Import, NamedVolume, Service};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Docker,
    Command,
    Kubernetes,
    Sourced,
}

impl Backend {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Each field is the key of the same name in `keys.rs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub backend: Backend,
    pub label: Option<String>,
    pub notes: String,
    pub technology: String,
    pub order: Option<i64>,
    pub description: String,
    pub source: Vec<String>,
    pub optional: bool,
    pub install: Option<String>,
    pub requires: Vec<String>,
    pub attempts: Option<Vec<String>>,
    pub opt_in: Vec<String>,
    pub timeout: Option<f64>,
    pub must_reach: Vec<String>,
    pub must_write: Vec<String>,
    pub setup: Vec<HostStep>,
    pub teardown: Vec<HostStep>,
    pub ready: Option<Command>,
    pub hooks: IndexMap<String, Command>,

    pub engine: Option<String>,
    pub container: Option<String>,
    pub image: Option<String>,
    pub keep_entrypoint: bool,
    pub entrypoint: Option<Vec<String>>,
    pub runtime: Option<String>,
    pub network: Option<String>,
    pub networks: IndexMap<String, Network>,
    pub dns: Vec<String>,
    pub dns_search: Vec<String>,
    pub dns_opt: Vec<String>,
    pub extra_hosts: Vec<String>,
    pub hostname: Option<String>,
    pub user: Option<String>,
    pub group_add: Vec<String>,
    pub userns_mode: Option<String>,
    pub privileged: bool,
    pub cap_add: Vec<String>,
    pub cap_drop: Vec<String>,
    pub security_opt: Vec<String>,
    pub read_only: bool,
    pub tmpfs: Vec<String>,
    pub volumes: Vec<Volume>,
    pub volumes_from: Vec<String>,
    pub devices: Vec<Device>,
    pub device_cgroup_rules: Vec<String>,
    pub pid: Option<String>,
    pub ipc: Option<String>,
    pub uts: Option<String>,
    pub cgroup: Option<String>,
    pub cgroup_parent: Option<String>,
    pub sysctls: IndexMap<String, Option<String>>,
    pub ulimits: IndexMap<String, Ulimit>,
    pub init: Option<bool>,
    pub pids_limit: i64,
    pub mem_limit: i64,
    pub memswap_limit: i64,
    pub shm_size: i64,
    pub cpus: f64,
    pub environment: IndexMap<String, Option<String>>,
    pub working_dir: Option<String>,

    pub command: Option<Command>,
    pub create: Vec<HostStep>,
    pub deliver: Vec<HostStep>,
    pub destroy: Vec<HostStep>,
    pub probe_path: Option<String>,
    pub host: Option<String>,
    pub host_helper: Option<Command>,

    /// Filled in by `from`. No key stands for it.
    pub import: Import,

    #[serde(flatten)]
    pub kubernetes: super::kubernetes::Config,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Command {
    Shell(String),
    Words(Vec<String>),
}

impl Command {
    pub fn templates(&self) -> &[String] {
        match self {
            Self::Shell(script) => std::slice::from_ref(script),
            Self::Words(words) => words,
        }
    }
}

/// A command that runs on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostStep {
    /// The name under which later steps read its output. The default is its key, such as `create`.
    pub id: Option<String>,
    pub command: Command,
    /// A regular expression whose first group becomes `value`.
    pub capture: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VolumeType {
    Bind,
    #[default]
    Volume,
    Tmpfs,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    #[serde(rename = "type")]
    pub kind: VolumeType,
    /// None for a volume that is new and has no name.
    pub source: Option<String>,
    pub target: String,
    pub read_only: bool,
    /// Such as `z`, `rshared`, `nocopy`, `size=1000` or `recursive=writable`.
    pub options: Vec<String>,
}

impl Volume {
    /// `SOURCE:TARGET:OPTIONS`, without the parts that it lacks.
    pub fn short_form(&self) -> String {
        let options = self.options.iter().map(String::as_str);
        let options: Vec<_> = self.read_only.then_some("ro").into_iter().chain(options).collect();
        let options = (!options.is_empty()).then(|| options.join(","));
        let parts = self.source.iter().chain([&self.target]).chain(&options);
        parts.map(String::as_str).collect::<Vec<_>>().join(":")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub source: String,
    pub target: String,
    pub permissions: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ulimit {
    pub soft: i64,
    pub hard: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub external: bool,
    pub internal: bool,
    pub enable_ipv6: bool,
    pub subnets: Vec<String>,
    pub driver_opts: IndexMap<String, Option<String>>,
    pub aliases: Vec<String>,
    /// The container's fixed addresses on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// By subnet.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub pools: IndexMap<String, Pool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pool {
    pub gateway: Option<String>,
    pub ip_range: Option<String>,
}
