//! Devices, resource limits and networks.

use indexmap::IndexMap;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ulimit {
    pub soft: i64,
    pub hard: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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

impl Network {
    /// One that exists already, and is only joined.
    pub fn external() -> Self {
        Self { external: true, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Pool {
    pub gateway: Option<String>,
    pub ip_range: Option<String>,
}
