//! Pods on a Kubernetes cluster. A pod idles, and the probe is started in it through the API.

mod attached;
pub mod clean;
mod cluster;
mod exec;
mod helper;
pub mod image;
pub mod nodes;
mod pod;
mod posture;
mod request;
mod startup;
mod surroundings;
mod visit;

use std::cell::Cell;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::undo::Undo;
use super::{Failure, Layout, Sandbox, SandboxRequest, Site};
use crate::harness::probe;
use crate::model::config::Config;
use cluster::Cluster;
use pod::Pod;
use visit::Visit;

struct Placed<'a> {
    order: SandboxRequest<'a>,
    /// For further pods, which have to land on the first one's node.
    request: Value,
    /// Started ahead of its use, since only the scheduler can say which node the row is about.
    first: Pod,
    first_is_used: Cell<bool>,
    layout: Layout,
    warnings: Vec<String>,
}

pub async fn prepare<'a>(order: SandboxRequest<'a>) -> Result<Box<dyn Site + 'a>, Failure> {
    let config = &order.target.config;
    let cluster = Cluster::connect(&config.kubernetes).await?;
    if let Some(name) = &config.container {
        return attached::prepare(order, cluster, name).await;
    }
    if let (Some(selector), None) = (&config.kubernetes.nodes, &config.kubernetes.node) {
        // The target could not be spread, and asking again gives the reason.
        nodes::matching(&cluster, selector).await?;
        return Err("the nodes could not be listed when the run began".to_owned().into());
    }
    let template = posture::template(config, &order.scope)?;
    let warnings = request::left_out(&template).into_iter().collect();
    let mut request = request::sandbox(template, config, time_limit(&order));
    let labels = &request["metadata"]["labels"];
    if labels.as_object().is_some_and(|labels| !labels.is_empty()) {
        let namespace = cluster.own_namespace().await?;
        cluster.check_no_service_takes(labels).await?;
        request::shield_from_adoption(&mut request, &namespace);
    }
    if let Some(node) = &config.kubernetes.node {
        request::pin(&mut request, node);
    }
    (order.progress)("starting a pod".into());
    let first = start(&order, &cluster, request.clone(), order.undo).await?;
    request::pin(&mut request, first.node());
    let layout = layout(&first);
    Ok(Box::new(Placed { order, request, first, first_is_used: false.into(), layout, warnings }))
}

fn layout(pod: &Pod) -> Layout {
    let withheld = surroundings::token_paths(pod).into_iter().flatten().collect();
    Layout { withheld, ..pod.layout() }
}

/// A pod has this long to start, and as long again to be measured.
fn time_limit(order: &SandboxRequest) -> Duration {
    order.resources.settings.time_limit(&order.target.config)
}

async fn start(
    order: &SandboxRequest<'_>,
    cluster: &Cluster,
    request: Value,
    undo: &Undo,
) -> Result<Pod, Failure> {
    Pod::start(cluster, request, time_limit(order), order.resources.settings.keep, undo).await
}

pub fn preview(config: &Config) -> String {
    let own = &config.kubernetes;
    let action = match &config.container {
        Some(name) => format!("attach to the pod {name}"),
        None => format!("a pod of {}", config.image.clone().unwrap_or_else(|| image::name(own))),
    };
    let nodes = own.nodes.as_ref().map(|selector| format!("on each of the nodes `{selector}`"));
    let particulars = [
        own.namespace.as_ref().map(|name| format!("in the namespace {name}")),
        own.context.as_ref().map(|name| format!("in the context {name}")),
        own.runtime_class.as_ref().map(|name| format!("with the RuntimeClass {name}")),
        own.node.as_ref().map(|name| format!("on the node {name}")).or(nodes),
        config.privileged.then(|| "privileged".into()),
    ];
    [action].into_iter().chain(particulars.into_iter().flatten()).collect::<Vec<_>>().join(", ")
}

#[async_trait(?Send)]
impl Site for Placed<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let pod = if self.first_is_used.replace(true) {
            start(&self.order, &self.first.cluster, self.request.clone(), undo).await?
        } else {
            self.first.clone()
        };
        let visit = Visit::begin(&self.order, pod, probe::PATH.into(), undo).await?;
        Ok(Box::new(visit.with_warnings(self.warnings.clone())))
    }
}

/// The items of a list in an API object, where an empty list is left out.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
