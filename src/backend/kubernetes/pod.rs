//! One container of a running pod.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, PostParams};
use serde_json::{Value, json};

use super::cluster::{self, Cluster, NOT_FOUND, Refusal, ask};
use super::object::{items, named, text};
use super::{spec, startup};
use crate::backend::layout::Volumes;
use crate::backend::sandbox::{Failure, HostLocation, Layout, Share};
use crate::backend::undo::Undo;
use crate::backend::util::new_name;
use crate::model::exposure::Entry;
use crate::owner::{OWNER_LABEL, Owner};
use crate::protocol::SharedVolume;

/// The kinds of volume that count as shares. A persistent volume outlives the pod, and may well be
/// a folder of the node.
const SHARED_VOLUMES: [&str; 3] = ["hostPath", "persistentVolumeClaim", "nfs"];

#[derive(Clone)]
pub struct Pod {
    pub cluster: Cluster,
    /// As the cluster runs it, with whatever admission has added.
    pub object: Rc<Value>,
    pub container: String,
}

pub async fn remove(cluster: &Cluster, name: &str) -> Result<(), String> {
    log::debug!("removing the pod {}/{name}", cluster.namespace);
    match ask(cluster.pods().delete(name, &DeleteParams::default().grace_period(0))).await {
        Err(refusal) if !refusal.is_not_found() => Err(refusal.to_string()),
        _ => Ok(()),
    }
}

fn holds_a_secret(volume: &Value) -> bool {
    let projects_one =
        items(&volume["projected"]["sources"]).iter().any(|it| it["secret"].is_object());
    volume["secret"].is_object()
        || projects_one
        || text(&volume["csi"]["driver"]).contains("secret")
}

/// The shared ones are searched anyway.
fn is_filled_by_others(volume: &Value) -> bool {
    let is_shared = SHARED_VOLUMES.iter().any(|kind| volume[kind].is_object());
    !is_shared && !holds_a_secret(volume) && volume["name"] != spec::VOLUME
}

fn claim_of(volume: &Value) -> Option<String> {
    let Value::Object(nfs) = &volume["nfs"] else {
        return volume["persistentVolumeClaim"]["claimName"].as_str().map(Into::into);
    };
    Some(format!("{}:{}", text(nfs.get("server")?), text(nfs.get("path")?)))
}

/// What is mounted of the volume. A variable whose value the pod does not tell stays as it is.
fn part_of(mount: &Value, container: &Value) -> String {
    let Some(mut part) = mount["subPathExpr"].as_str().map(String::from) else {
        return text(&mount["subPath"]).into();
    };
    // A value may name the variables before it.
    for variable in items(&container["env"]).iter().rev() {
        let field = variable["valueFrom"]["fieldRef"]["fieldPath"].as_str();
        let value = match (variable["value"].as_str(), field) {
            (Some(value), _) => value,
            // Such as the pod's name. A label or an annotation could be any folder's.
            (None, Some(field)) if !field.contains('[') => "*",
            _ => continue,
        };
        part = part.replace(&format!("$({})", text(&variable["name"])), value);
    }
    part
}

fn rejection(refusal: Refusal, name: &str) -> Failure {
    let Refusal::Answered(code, message) = refusal else { return refusal.into() };
    // Without the pod's random name, the same reason reads the same on every node.
    let reason = message.replace(&format!("pods \"{name}\" is forbidden: "), "");
    let reason = reason.replace(&format!(" \"{name}\""), "");
    let said = format!("the cluster rejected the pod: {reason}");
    let lacks_runtime = reason.contains("RuntimeClass") && reason.contains("not found");
    if code == NOT_FOUND || lacks_runtime {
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
        let name = new_name();
        let container = text(&request["spec"]["containers"][0]["name"]).into();
        request["metadata"]["name"] = json!(name);
        request["metadata"]["labels"][OWNER_LABEL] = json!(Owner::this_run().to_string());
        let object: DynamicObject = serde_json::from_value(request)
            .map_err(|error| format!("the pod's metadata cannot be used: {error}"))?;
        // A pod that the cluster has turned down need not be removed.
        let refused = Rc::new(Cell::new(false));
        let create = {
            let pods = cluster.pods();
            let refused = refused.clone();
            async move {
                let outcome = ask(pods.create(&PostParams::default(), &object)).await.map(drop);
                refused.set(matches!(outcome, Err(Refusal::Answered(400..500, _))));
                outcome
            }
        };
        let delete = {
            let cluster = cluster.clone();
            let name = name.clone();
            async move {
                if keep || refused.get() {
                    return Ok(());
                }
                remove(&cluster, &name).await
            }
        };
        log::debug!("creating the pod {}/{name}", cluster.namespace);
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
        let host = HostLocation::Remote(format!("it is the node {}", self.node()));
        let mut layout = Layout { host, ..Layout::default() };
        for SharedVolume { inside, folder: mut on_host, part, .. } in self.shared_volumes() {
            if !on_host.is_empty() && !part.is_empty() {
                on_host = Path::new(&on_host).join(part).display().to_string();
            }
            layout.files.shares.push(Share { on_host, inside });
        }
        for device in items(&self.definition()["volumeDevices"]) {
            layout.files.devices.push(text(&device["devicePath"]).into());
        }
        layout.files.volumes = self.volumes();
        layout.start.entry = Entry::Exec;
        layout.start.user = self.user();
        for (name, value) in [
            ("engine", "Kubernetes"),
            ("node", self.node()),
            ("namespace", &self.cluster.namespace),
            ("runtime_class", text(&self.object["spec"]["runtimeClassName"])),
            ("image", text(&self.definition()["image"])),
        ] {
            if !value.is_empty() {
                layout.description.facts.insert(name.into(), value.into());
            }
        }
        layout
    }

    fn shared_volumes(&self) -> Vec<SharedVolume> {
        let mut all = Vec::new();
        for (mount, volume) in self.mounts() {
            if SHARED_VOLUMES.iter().any(|kind| volume[kind].is_object()) {
                all.push(SharedVolume {
                    inside: text(&mount["mountPath"]).into(),
                    folder: text(&volume["hostPath"]["path"]).into(),
                    claim: claim_of(volume),
                    part: part_of(mount, self.definition()),
                });
            }
        }
        all
    }

    fn volumes(&self) -> Volumes {
        let spec = &self.object["spec"];
        let places = |container: &Value, is_wanted: fn(&Value) -> bool| {
            let mut mounts = Vec::from_iter(items(&container["volumeMounts"]));
            mounts.retain(|mount| is_wanted(named(&spec["volumes"], text(&mount["name"]))));
            Vec::from_iter(mounts.iter().map(|mount| text(&mount["mountPath"]).to_owned()))
        };
        let all = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
        let others = all.filter(|container| container["name"] != *self.container);
        let of_others = others.flat_map(|other| places(other, holds_a_secret)).collect();
        Volumes {
            shared: self.shared_volumes(),
            searched: places(self.definition(), is_filled_by_others),
            secret: places(self.definition(), holds_a_secret),
            neighbours: (spec["shareProcessNamespace"] == true).then_some(of_others),
        }
    }

    /// `USER` or `USER:GROUP`, unless the image decides.
    fn user(&self) -> Option<String> {
        let user = self.runs_as("runAsUser")?;
        Some(match self.runs_as("runAsGroup") {
            Some(group) => format!("{user}:{group}"),
            None => user.to_string(),
        })
    }
}
