//! A pod on a Kubernetes cluster.

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::key::Effect::{Grants, Guards, Neutral};
use crate::model::key::Role::{Identifies, Locates};
use crate::model::key::{Kind, POD, key, keys};
use crate::model::ledger::Untried;
use crate::model::lock::Kind as List;
use crate::model::mount::Mount;

/// An image whose name has one of these is yet to be filled in, by envsubst or Helm.
pub const PLACEHOLDERS: [char; 3] = ['$', '{', '<'];

keys! {
    /// Where a pod is, and how to get at it.
    pub struct ClusterAccess;
    rows {
        context: Option<String> = key(Kind::Text, Neutral, POD).role(Locates),
            "The kubeconfig's context. The default is the current one.";
        namespace: Option<String> = key(Kind::Text, Neutral, POD).role(Locates)
            .manifest(&["/metadata/namespace"]),
            "The namespace of the pod. The default is the context's.";
        probe_image: Option<String> = key(Kind::Text, Neutral, POD).role(Locates),
            "Where the cluster finds the image that `matrix probe-image` writes.";
        helper_namespace: Option<String> = key(Kind::Text, Neutral, POD).role(Locates),
            "Where the pod of `--host-helper` runs. The default is `namespace`.";
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RunningPod {
    #[serde(flatten)]
    pub cluster: ClusterAccess,
    /// The name of a pod or a Deployment, which `/CONTAINER` may follow.
    pub container: String,
}

impl RunningPod {
    /// Whether the word may stand before a Deployment's name, as it does for kubectl.
    pub fn is_kind(word: &str) -> bool {
        ["deploy", "deployment", "deployments", "deployment.apps"].contains(&word)
    }
}

keys! {
    pub struct PodConfig;
    rows {
        runtime_class: Option<String> = key(Kind::Text, Guards, POD)
            .locked_if(super::container::is_unusual_runtime)
            .manifest(&["/spec/runtimeClassName"]),
            "The pod's RuntimeClass.";
        service_account: Option<String> = key(Kind::Text, Grants, POD).role(Identifies)
            .manifest(&["/spec/serviceAccountName", "/spec/serviceAccount"]),
            "The pod's service account.";
        service_account_token: Option<bool> = key(Kind::Flag, Guards, POD).with_no_default()
            .never_locked().since_2_in(List::Guards, |is_mounted| is_mounted == "false")
            .manifest(&["/spec/automountServiceAccountToken"]),
            "Whether that account's token is mounted. The default is the account's choice.";
        labels: IndexMap<String, Option<String>> = key(Kind::Map, Guards, POD).never_locked()
            .manifest(&["/metadata/labels"]),
            "The pod's labels, by which NetworkPolicies select it.";
        nodes: Option<String> = key(Kind::Text, Neutral, POD).role(Identifies),
            "`all` or a label selector. Each node gets a row.";
        node: Option<String> = key(Kind::Text, Neutral, POD).role(Identifies)
            .manifest(&["/spec/nodeName"]),
            "The one node to measure on. The default is the scheduler's choice.";
        pod_template: Option<serde_json::Value> = key(Kind::Raw, Grants, POD).role(Identifies)
            .never_locked(),
            "A pod's `metadata` and `spec`, which the other keys amend. Its first container is \
             measured.";
    }
    shared {
        image: Option<String>,
        network: Option<String>,
        user: Option<String>,
        group_add: Vec<String>,
        privileged: bool,
        cap_add: Vec<String>,
        cap_drop: Vec<String>,
        security_opt: Vec<String>,
        read_only: bool,
        tmpfs: Vec<String>,
        volumes: Vec<Mount>,
        pid: Option<String>,
        ipc: Option<String>,
        pids_limit: i64,
        mem_limit: i64,
        environment: IndexMap<String, Option<String>>,
        working_dir: Option<String>,
    }
    parts {
        #[serde(flatten)]
        cluster: ClusterAccess = ClusterAccess::of;
        #[serde(skip)]
        untried: Vec<Untried> = super::container::untried_of;
    }
}
