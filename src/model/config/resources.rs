//! Mounts, devices, limits and networks.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub const PODMAN_MOUNT_OPTIONS: &[&str] =
    &["bind", "rbind", "copy", "dev", "nodev", "exec", "noexec", "suid", "nosuid"];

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

impl Device {
    pub fn short_form(&self) -> String {
        format!("{}:{}:{}", self.source, self.target, self.permissions)
    }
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
