//! The keys that only the `kubernetes` backend has.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::config::Backend;
use super::keys::{Key, Kind, key};

const KUBERNETES: &[Backend] = &[Backend::Kubernetes];

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("context", Kind::Text, KUBERNETES, "The kubeconfig's context. The default is the current one."),
    key("namespace", Kind::Text, KUBERNETES, "The namespace of the pod. The default is the context's."),
    key("runtime_class", Kind::Text, KUBERNETES, "The pod's RuntimeClass."),
    key("service_account", Kind::Text, KUBERNETES, "The pod's service account."),
    key("service_account_token", Kind::Flag, KUBERNETES, "Whether that account's token is mounted. The default is the account's choice."),
    key("labels", Kind::Map, KUBERNETES, "The pod's labels, by which NetworkPolicies select it."),
    key("nodes", Kind::Text, KUBERNETES, "`all` or a label selector. Each node gets a row."),
    key("node", Kind::Text, KUBERNETES, "The one node to measure on. The default is the scheduler's choice."),
    key("probe_image", Kind::Text, KUBERNETES, "Where the cluster finds the image that `matrix probe-image` writes."),
    key("helper_namespace", Kind::Text, KUBERNETES, "Where the pod of `--host-helper` runs. The default is `namespace`."),
    key("pod_template", Kind::Raw, KUBERNETES, "A pod's `metadata` and `spec`, which the other keys amend. Its first container is measured."),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub runtime_class: Option<String>,
    pub service_account: Option<String>,
    pub service_account_token: Option<bool>,
    pub labels: IndexMap<String, Option<String>>,
    pub nodes: Option<String>,
    pub node: Option<String>,
    pub probe_image: Option<String>,
    pub helper_namespace: Option<String>,
    pub pod_template: Option<serde_json::Value>,
}
