//! A container of Docker or Podman.

use bollard::models::HostConfig;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::import::{Build, Condition, Devcontainer, File, Imported, NamedVolume};
use super::resources::{Device, Network, Ulimit, Volume};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningContainer {
    pub engine: Option<String>,
    pub container: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerConfig {
    pub engine: Option<String>,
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
    /// Filled in by `from`. No key stands for it.
    pub import: Import,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Import {
    /// The command starts with `sudo`.
    pub sudo: bool,
    /// It is given the socket of the engine that starts it.
    pub api_socket: bool,
    pub form: Option<Imported>,
    pub build: Option<Build>,
    /// In place of the image's.
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub health_test: Vec<String>,
    /// The daemon's options that no key stands for.
    pub host_config: HostConfig,
    pub files: Vec<File>,
    /// The user's named volumes. Each row gets empty ones in their place.
    pub volumes: IndexMap<String, NamedVolume>,
    /// In the order in which they start.
    pub services: Vec<Service>,
    pub devcontainer: Option<Devcontainer>,
    /// Every service or server of the imported file, and whether it is the one that is measured.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub defined: IndexMap<String, bool>,
    /// The options that were left out, each with the keys that it could have changed.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub ignored: IndexMap<String, Vec<String>>,
    /// A dev container's Features whose settings could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_features: Vec<String>,
    /// How what is measured differs from what was configured.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub required: bool,
    pub condition: Condition,
    pub config: ContainerConfig,
}
