//! Pods on a Kubernetes cluster. A pod idles, and the probe is started in it through the API.

pub mod attached;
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

use async_trait::async_trait;
use serde_json::Value;

use super::undo::Undo;
use super::{Failure, Layout, Sandbox, SandboxRequest, Site};
use crate::harness::probe;
use crate::model::config::PodConfig;
use cluster::Cluster;
use pod::Pod;
use visit::Visit;

struct Placed<'a> {
    order: SandboxRequest<'a>,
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
    order: SandboxRequest<'a>,
    config: &'a PodConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let cluster = Cluster::connect(&config.cluster).await?;
    if let (Some(selector), None) = (&config.nodes, &config.node) {
        // The target could not be spread, and asking again gives the reason.
        nodes::matching(&cluster, selector).await?;
        return Err("the nodes could not be listed when the run began".to_owned().into());
    }
    let template = posture::template(config, &order.scope)?;
    let warnings = request::left_out(&template).into_iter().collect();
    let mut wanted = request::sandbox(template, &cluster.probe_image, order.time_limit());
    let labels = &wanted["metadata"]["labels"];
    if labels.as_object().is_some_and(|labels| !labels.is_empty()) {
        let namespace = cluster.own_namespace().await?;
        cluster.check_no_service_takes(labels).await?;
        request::shield_from_adoption(&mut wanted, &namespace);
    }
    if let Some(node) = &config.node {
        request::pin(&mut wanted, node);
    }
    (order.progress)("starting a pod".into());
    let first = start(&order, &cluster, wanted.clone(), order.undo).await?;
    request::pin(&mut wanted, first.node());
    let (layout, first_is_used) = (surroundings::layout(&first), false.into());
    Ok(Box::new(Placed { order, config, wanted, first, first_is_used, layout, warnings }))
}

/// A pod has the row's time limit to start, and as long again to be measured.
async fn start(
    order: &SandboxRequest<'_>,
    cluster: &Cluster,
    wanted: Value,
    undo: &Undo,
) -> Result<Pod, Failure> {
    Pod::start(cluster, wanted, order.time_limit(), order.resources.settings.keep, undo).await
}

pub fn preview(config: &PodConfig) -> String {
    let image = config.image.clone().unwrap_or_else(|| image::name(&config.cluster));
    let nodes =
        config.nodes.as_ref().map(|selector| format!(", on each of the nodes `{selector}`"));
    let particulars = [
        config.runtime_class.as_ref().map(|name| format!(", with the RuntimeClass {name}")),
        config.node.as_ref().map(|name| format!(", on the node {name}")).or(nodes),
        config.privileged.then(|| ", privileged".into()),
    ];
    let particulars: String = particulars.into_iter().flatten().collect();
    format!("a pod of {image}{}{particulars}", cluster::preview(&config.cluster))
}

#[async_trait(?Send)]
impl Site for Placed<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        let pod = if self.first_is_used.replace(true) {
            start(&self.order, &self.first.cluster, self.wanted.clone(), undo).await?
        } else {
            self.first.clone()
        };
        let mut sandbox = Visit::begin(&self.order, pod, probe::PATH.into(), undo).await?;
        let passed_on = self.config.environment.iter().filter(|(_, value)| value.is_none());
        for (name, _) in passed_on {
            let value = self.order.resources.callers_variable(name);
            sandbox.variables.extend(value.map(|value| (name.clone(), value)));
        }
        sandbox.warnings = self.warnings.clone();
        Ok(Box::new(sandbox))
    }
}

/// The items of a list in an API object, where an empty list is left out.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
