//! A namespace for one test, and an account with no more than the documented permissions.

use std::ops::Deref;
use std::path::PathBuf;

use serde_json::Value;

use crate::common::{MATRIX, Outcome, Project, REPOSITORY, lab, wait_until};

/// The keys that pass the `restricted` level.
pub const RESTRICTED: &str = r#"
backend = "kubernetes"
user = "65532:65532"
cap_drop = ["ALL"]
security_opt = ["no-new-privileges", "seccomp=builtin"]
"#;

pub const MOUNTS_SECRET: &str = r#"
[pod_template.spec]
volumes = [{ name = "key", secret.secretName = "key" }]
containers = [{ name = "app", volumeMounts = [{ name = "key", mountPath = "/key" }] }]
"#;

pub const OURS: &str = "--selector containment-matrix.owner";

pub struct Tenant {
    project: Project,
    namespace: &'static str,
}

pub fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{REPOSITORY}/examples/kubernetes/{name}")).unwrap()
}

pub fn node_root(node: &str) -> PathBuf {
    PathBuf::from(lab("LAB_NODES")).join(node)
}

impl Deref for Tenant {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Tenant {
    /// `grants` names files in examples/kubernetes/rbac, besides measure.yaml.
    pub fn new(namespace: &'static str, grants: &[&str]) -> Self {
        lab("LAB_NODES");
        let tenant = Self { project: Project::in_lab(), namespace };
        let files =
            ["measure"].iter().chain(grants).map(|name| example(&format!("rbac/{name}.yaml")));
        let rules = files.collect::<Vec<_>>().join("---\n").replace("sandboxes", namespace);
        tenant.write("rbac.yaml", rules);
        tenant
            .shell(&format!(
                r#"kubectl apply -f rbac.yaml
                cp "$KUBECONFIG" account
                kubectl config --kubeconfig account set-credentials admin --token "$(kubectl -n {namespace} create token matrix)"
                kubectl config --kubeconfig account set-context lab --namespace {namespace}"#
            ))
            .exits(0);
        wait_until("the namespace to take pods", || {
            tenant.try_kubectl("get serviceaccount/default configmap/kube-root-ca.crt").code == 0
        });
        tenant
    }

    /// In a namespace that enforces no Pod Security level.
    pub fn unrestricted(namespace: &'static str, grants: &[&str]) -> Self {
        let tenant = Self::new(namespace, grants);
        tenant.kubectl(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce-"));
        tenant
    }

    fn try_kubectl(&self, line: &str) -> Outcome {
        self.shell(&format!("kubectl --namespace {} {line}", self.namespace))
    }

    /// As the cluster's administrator.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line).exits(0).stdout
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.write("applied.yaml", manifest);
        self.kubectl("apply -f applied.yaml");
    }

    /// Runs a script that writes image.tar, and gives that image to every node.
    #[track_caller]
    pub fn import(&self, script: &str) {
        let import = "ctr -a run/containerd/containerd.sock -n k8s.io images import -";
        let everywhere =
            format!("for node in $LAB_NODES/*; do (cd $node && {import}) <image.tar; done");
        self.shell(&format!("{script}\n{everywhere}")).exits(0);
    }

    /// A bound claim of this name, on a volume that is the node's `folder`.
    pub fn claim(&self, name: &str, folder: &str) {
        let size = "{ storage: 1Gi }";
        self.apply(&format!(
            "---\n{{ apiVersion: v1, kind: PersistentVolume, metadata: {{ name: {name} }}, spec: {{
              accessModes: [ReadWriteMany], capacity: {size}, hostPath: {{ path: {folder} }} }} }}"
        ));
        self.apply(&format!(
            "---\n{{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{ name: {name} }}, spec: {{
              accessModes: [ReadWriteMany], resources: {{ requests: {size} }}, volumeName: {name} }} }}"
        ));
        self.kubectl(&format!("wait --for jsonpath=.status.phase=Bound --timeout 60s pvc/{name}"));
    }

    pub fn pods(&self, which: &str) -> Vec<Value> {
        let list = self.try_kubectl(&format!("get pods --output json {which}")).exits(0).json();
        list["items"].as_array().unwrap().clone()
    }

    pub fn target(&self, key: &str, settings: impl AsRef<[u8]>) -> &Self {
        self.write("matrix.toml", "").write(&format!("targets/{key}.toml"), settings);
        self
    }

    /// A command line that runs `matrix` as the account.
    pub fn as_account(&self, line: &str) -> String {
        format!("env KUBECONFIG={} {MATRIX} {line}", self.path("account").display())
    }

    pub fn matrix(&self, line: &str) -> Outcome {
        self.shell(&self.as_account(line))
    }

    pub fn run(&self, options: &str) -> Outcome {
        self.matrix(&format!("run --format json {options}"))
    }
}

#[track_caller]
pub fn assert_mentions(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "no {words:?} in {text}");
}

#[track_caller]
pub fn assert_row(outcome: &Outcome, key: &str, status: &str, reason: &str) {
    let row = outcome.row(key);
    assert_eq!(row["status"], status, "{key}: {}", row["reason"]);
    assert_mentions(&row["reason"], reason);
}
