//! The keys that only the `kubernetes` backend has.

use serde::{Deserialize, Serialize};

use super::config::Backend::Kubernetes;
use super::keys::{Key, Kind, key};

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("namespace", Kind::Text, &[Kubernetes], "The namespace of the pod."),
    key("runtime_class", Kind::Text, &[Kubernetes], "The pod's RuntimeClass."),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub namespace: Option<String>,
    pub runtime_class: Option<String>,
}
