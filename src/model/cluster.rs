//! What a Kubernetes cluster says of a pod that was measured.

use serde_json::Value;

/// It is for the advice alone, and is kept out of the results: a pod's variables may be secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterView {
    /// As the cluster runs it.
    pub pod: Value,
    pub container: String,
    /// The NetworkPolicies of its namespace. None if the cluster does not list them.
    pub policies: Option<Vec<Value>>,
}
