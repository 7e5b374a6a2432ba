//! One container of a running pod.

use std::rc::Rc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, PostParams};
use serde_json::{Value, json};

use super::cluster::{self, Cluster, Refusal, ask};
use super::object::{items, named, text};
use super::startup;
use crate::backend::sandbox::{Failure, HostLocation, Layout, Share};
use crate::backend::undo::Undo;
use crate::backend::util::new_name;
use crate::owner::{OWNER_LABEL, Owner};

#[derive(Clone)]
pub struct Pod {
    pub cluster: Cluster,
    /// As the cluster runs it, with whatever admission has added.
    pub object: Rc<Value>,
    pub container: String,
}

pub async fn remove(cluster: &Cluster, name: &str) -> Result<(), String> {
    match ask(cluster.pods().delete(name, &DeleteParams::default().grace_period(0))).await {
        Err(refusal) if !refusal.is_not_found() => Err(refusal.to_string()),
        _ => Ok(()),
    }
}

fn rejection(refusal: Refusal, name: &str) -> Failure {
    let Refusal::Answered(code, message) = refusal else { return refusal.into() };
    // Without the pod's random name, the same reason reads the same on every node.
    let reason = message.replace(&format!("pods \"{name}\" is forbidden: "), "");
    let reason = reason.replace(&format!(" \"{name}\""), "");
    let said = format!("the cluster rejected the pod: {reason}");
    if code == 404 || reason.contains("RuntimeClass") && reason.contains("not found") {
        Failure::Unavailable(said)
    } else {
        Failure::Failed(said)
    }
}

impl Pod {
    /// Creates the pod and waits until it runs. Unless it is to be kept, `undo` removes it.
    pub async fn start(
        cluster: &Cluster,
        mut request: Value,
        timeout: Duration,
        keep: bool,
        undo: &Undo,
    ) -> Result<Self, Failure> {
        let (name, container) =
            (new_name(), text(&request["spec"]["containers"][0]["name"]).into());
        request["metadata"]["name"] = json!(name);
        request["metadata"]["labels"][OWNER_LABEL] = json!(Owner::this_run().to_string());
        let object: DynamicObject = serde_json::from_value(request)
            .map_err(|error| format!("the pod's metadata cannot be used: {error}"))?;
        let (pods, refused) = (cluster.pods(), Rc::new(std::cell::Cell::new(false)));
        let create = {
            let refused = refused.clone();
            async move {
                let outcome = ask(pods.create(&PostParams::default(), &object)).await.map(drop);
                refused.set(matches!(outcome, Err(Refusal::Answered(400..500, _))));
                outcome
            }
        };
        let (remover, removed) = (cluster.clone(), name.clone());
        let delete = async move {
            if keep || refused.get() { Ok(()) } else { remove(&remover, &removed).await }
        };
        let created = undo.guard(format!("remove the pod {name}"), create, delete).await;
        created.map_err(|refusal| rejection(refusal, &name))?;
        let object = Rc::new(json!({ "metadata": { "name": name } }));
        Self { cluster: cluster.clone(), object, container }.once_running(timeout).await
    }

    pub async fn once_running(self, timeout: Duration) -> Result<Self, Failure> {
        let object =
            startup::wait(&self.cluster, self.name(), &self.container, timeout).await?.into();
        Ok(Self { object, ..self })
    }

    pub async fn fetch(&self) -> Result<Value, Refusal> {
        cluster::get(&self.cluster.pods(), self.name()).await
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn node(&self) -> &str {
        text(&self.object["spec"]["nodeName"])
    }

    fn definition(&self) -> &Value {
        named(&self.object["spec"]["containers"], &self.container)
    }

    /// `runAsUser` or `runAsGroup`, where the container or the pod sets it.
    pub fn runs_as(&self, field: &str) -> Option<i64> {
        let in_context = |owner: &Value| owner["securityContext"][field].as_i64();
        in_context(self.definition()).or(in_context(&self.object["spec"]))
    }

    /// Each of the container's mounts, with its volume.
    pub fn mounts(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let volume = |mount: &Value| named(&self.object["spec"]["volumes"], text(&mount["name"]));
        items(&self.definition()["volumeMounts"]).iter().map(move |mount| (mount, volume(mount)))
    }

    pub fn layout(&self) -> Layout {
        // A persistent volume outlives the pod, and may well be a folder of the node.
        let is_shared = |(_, volume): &(&Value, &Value)| {
            ["hostPath", "persistentVolumeClaim", "nfs"].iter().any(|kind| volume[kind].is_object())
        };
        let shares = self.mounts().filter(is_shared).map(|(mount, volume)| Share {
            on_host: text(&volume["hostPath"]["path"]).into(),
            inside: text(&mount["mountPath"]).into(),
        });
        let facts = [
            ("engine", "Kubernetes"),
            ("node", self.node()),
            ("namespace", &self.cluster.namespace),
            ("runtime_class", text(&self.object["spec"]["runtimeClassName"])),
            ("image", text(&self.definition()["image"])),
        ];
        let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
        let group = self.runs_as("runAsGroup").map(|id| format!(":{id}")).unwrap_or_default();
        let devices = items(&self.definition()["volumeDevices"]).iter();
        Layout {
            host: HostLocation::Remote(format!("it is the node {}", self.node())),
            facts: known.map(|(name, value)| (name.into(), value.into())).collect(),
            entry: crate::model::exposure::Entry::Exec,
            shares: shares.collect(),
            devices: devices.map(|device| text(&device["devicePath"]).into()).collect(),
            user: self.runs_as("runAsUser").map(|id| format!("{id}{group}")),
            ..Layout::default()
        }
    }
}
