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
mod sandbox;
mod spec;
mod startup;

use std::cell::Cell;

use async_trait::async_trait;
use serde_json::Value;

use super::request::SandboxRequest;
use super::sandbox::{Failure, Layout, Sandbox, Site};
use super::undo::Undo;
use crate::harness::probe;
use crate::model::config::PodConfig;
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
    warnings: Vec<String>,
}

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &'a PodConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let cluster = Cluster::connect(&config.cluster).await?;
    if let (Some(selector), None) = (&config.nodes, &config.node) {
        // The target could not be spread, and asking again gives the reason.
        nodes::matching(&cluster, selector).await?;
        return Err("the nodes could not be listed when the run began".to_owned().into());
    }
    let template = posture::template(config, &request.scope)?;
    let warnings = spec::left_out(&template).into_iter().collect();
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
    (request.progress)("starting a pod".into());
    let first = start(&request, &cluster, wanted.clone(), request.undo).await?;
    spec::pin(&mut wanted, first.node());
    let (layout, first_is_used) = (endpoints::layout(&first), false.into());
    Ok(Box::new(PodSite { request, config, wanted, first, first_is_used, layout, warnings }))
}

/// A pod has the row's time limit to start, and as long again to be measured.
async fn start(
    request: &SandboxRequest<'_>,
    cluster: &Cluster,
    wanted: Value,
    undo: &Undo,
) -> Result<Pod, Failure> {
    Pod::start(cluster, wanted, request.time_limit(), request.resources.settings.keep, undo).await
}

pub fn preview(config: &PodConfig) -> String {
    let image = config.image.clone().unwrap_or_else(|| image::name(&config.cluster));
    let nodes =
        config.nodes.as_ref().map(|selector| format!(", on each of the nodes `{selector}`"));
    let is_hosts = |mode: &Option<String>| mode.as_deref() == Some("host");
    let volumes = config.pod_template.iter().flat_map(|pod| object::items(&pod["spec"]["volumes"]));
    let paths = volumes.filter_map(|volume| volume["hostPath"]["path"].as_str());
    let particulars = [
        config.runtime_class.as_ref().map(|name| format!(", with the RuntimeClass {name}")),
        config.node.as_ref().map(|name| format!(", on the node {name}")).or(nodes),
        config.privileged.then(|| ", privileged".into()),
        (!config.cap_add.is_empty()).then(|| format!(", with {}", config.cap_add.join(" and "))),
        is_hosts(&config.pid).then(|| ", with hostPID".into()),
        is_hosts(&config.ipc).then(|| ", with hostIPC".into()),
        is_hosts(&config.network).then(|| ", with hostNetwork".into()),
        Some(paths.map(|path| format!(", with the host's {path}")).collect()),
    ];
    let particulars: String = particulars.into_iter().flatten().collect();
    format!("a pod of {image}{}{particulars}", cluster::preview(&config.cluster))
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
        let passed_on = self.config.environment.iter().filter(|(_, value)| value.is_none());
        for (name, _) in passed_on {
            let value = self.request.resources.callers_variable(name);
            sandbox.variables.extend(value.map(|value| (name.clone(), value)));
        }
        sandbox.warnings = self.warnings.clone();
        Ok(Box::new(sandbox))
    }
}
