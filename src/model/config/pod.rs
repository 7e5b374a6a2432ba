//! A pod on a Kubernetes cluster.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::resources::Volume;

/// Where a pod is, and how to get at it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterAccess {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub probe_image: Option<String>,
    pub helper_namespace: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningPod {
    #[serde(flatten)]
    pub cluster: ClusterAccess,
    /// `POD` or `POD/CONTAINER`.
    pub container: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodConfig {
    #[serde(flatten)]
    pub cluster: ClusterAccess,
    pub runtime_class: Option<String>,
    pub service_account: Option<String>,
    pub service_account_token: Option<bool>,
    pub labels: IndexMap<String, Option<String>>,
    pub nodes: Option<String>,
    pub node: Option<String>,
    pub pod_template: Option<serde_json::Value>,
    pub image: Option<String>,
    pub network: Option<String>,
    pub user: Option<String>,
    pub group_add: Vec<String>,
    pub privileged: bool,
    pub cap_add: Vec<String>,
    pub cap_drop: Vec<String>,
    pub security_opt: Vec<String>,
    pub read_only: bool,
    pub tmpfs: Vec<String>,
    pub volumes: Vec<Volume>,
    pub pid: Option<String>,
    pub ipc: Option<String>,
    pub pids_limit: i64,
    pub mem_limit: i64,
    pub environment: IndexMap<String, Option<String>>,
    pub working_dir: Option<String>,
}
