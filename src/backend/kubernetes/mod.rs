//! Pods on a Kubernetes cluster. A pod idles, and the probe is started in it through the API.

pub mod attached;
pub mod clean;
mod cluster;
mod endpoints;
mod exec;
mod helper;
pub mod image;
pub mod nodes;
mod object;
mod pod;
mod posture;
mod running;
mod sandbox;
mod spec;
mod startup;

use std::cell::Cell;

use async_trait::async_trait;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::Value;

use super::request::{Activity, SandboxRequest};
use super::sandbox::{Failure, Layout, Sandbox, Site};
use super::undo::Undo;
use crate::harness::probe;
use crate::model::config::PodConfig;
use crate::model::ledger::Untried;
use cluster::Cluster;
use pod::Pod;
use sandbox::PodSandbox;

struct PodSite<'a> {
    request: SandboxRequest<'a>,
    config: &'a PodConfig,
    /// For further pods, which have to land on the first one's node.
    wanted: Value,
    /// Started ahead of its use, since only the scheduler can say which node the row is about.
    first: Pod,
    first_is_used: Cell<bool>,
    layout: Layout,
}

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &'a PodConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let cluster = Cluster::connect(&config.cluster).await?;
    if let Some(selector) = &config.nodes
        && config.node.is_none()
    {
        // The target could not be spread, and asking again gives the reason.
        nodes::matching(&cluster, selector).await?;
        return Err("the nodes could not be listed when the run began".into());
    }
    let template = posture::template(config, &request.scope)?;
    let spare_user = cluster.spare_user().await;
    let mut wanted =
        spec::sandbox(template, &cluster.probe_image, spare_user, request.time_limit());
    let labels = &wanted["metadata"]["labels"];
    if labels.as_object().is_some_and(|labels| !labels.is_empty()) {
        let namespace = cluster.own_namespace().await?;
        cluster.check_no_service_takes(labels).await?;
        spec::shield_from_adoption(&mut wanted, &namespace);
    }
    if let Some(node) = &config.node {
        spec::pin(&mut wanted, node);
    }
    (request.progress)(Activity::Other("starting a pod".into()));
    let first = start(&request, &cluster, wanted.clone(), request.undo).await?;
    spec::pin(&mut wanted, first.node());
    let mut layout = endpoints::layout(&first).await;
    layout.description.untried = Some(not_applied(&config.untried, &cluster).await);
    let first_is_used = Cell::new(false);
    Ok(Box::new(PodSite { request, config, wanted, first, first_is_used, layout }))
}

/// A pod has the row's time limit to start, and as long again to be measured.
async fn start(
    request: &SandboxRequest<'_>,
    cluster: &Cluster,
    wanted: Value,
    undo: &Undo,
) -> Result<Pod, Failure> {
    let limit = request.time_limit();
    let stand_ins = object::items(&wanted["spec"]["containers"])[1..].to_vec();
    let pod = Pod::start(cluster, wanted, limit, request.resources.settings.keep, undo).await?;
    for other in stand_ins {
        let container = object::text(&other["name"]).into();
        Pod { container, ..pod.clone() }.once_running(limit).await?;
    }
    Ok(pod)
}

/// Without the NetworkPolicies of the file that the cluster has too.
async fn not_applied(untried: &[Untried], cluster: &Cluster) -> Vec<Untried> {
    let mut remaining = Vec::new();
    for untried in untried {
        if let Some(written) = &untried.unless_applied
            && let name = object::text(&written["metadata"]["name"])
            && let Ok(applied) = cluster::get(&cluster.api::<NetworkPolicy>(), name).await
            && object::has_all_of(&applied["spec"], &written["spec"])
        {
            continue;
        }
        remaining.push(untried.clone());
    }
    remaining
}

pub fn preview(config: &PodConfig) -> String {
    let image = config.image.clone().unwrap_or_else(|| image::name(&config.cluster));
    let mut text = format!("a pod of {image}{}", cluster::preview(&config.cluster));
    if let Some(name) = &config.runtime_class {
        text += &format!(", with the RuntimeClass {name}");
    }
    if let Some(name) = &config.node {
        text += &format!(", on the node {name}");
    } else if let Some(selector) = &config.nodes {
        text += &format!(", on each of the nodes `{selector}`");
    }
    if config.privileged {
        text += ", privileged";
    }
    if !config.cap_add.is_empty() {
        text += &format!(", with {}", config.cap_add.join(" and "));
    }
    for (mode, field) in
        [(&config.pid, "hostPID"), (&config.ipc, "hostIPC"), (&config.network, "hostNetwork")]
    {
        if mode.as_deref() == Some("host") {
            text += &format!(", with {field}");
        }
    }
    let volumes = config.pod_template.iter().flat_map(|pod| object::items(&pod["spec"]["volumes"]));
    for path in volumes.filter_map(|volume| volume["hostPath"]["path"].as_str()) {
        text += &format!(", with the host's {path}");
    }
    text
}

#[async_trait(?Send)]
impl Site for PodSite<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let pod = if self.first_is_used.replace(true) {
            start(&self.request, &self.first.cluster, self.wanted.clone(), undo).await?
        } else {
            self.first.clone()
        };
        let mut sandbox = PodSandbox::begin(&self.request, pod, probe::PATH.into(), undo).await?;
        for (name, written) in &self.config.environment {
            if written.is_none()
                && let Some(value) = self.request.resources.callers_variable(name)
            {
                sandbox.variables.push((name.clone(), value));
            }
        }
        Ok(Box::new(sandbox))
    }
}
