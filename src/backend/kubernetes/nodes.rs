//! One row for each node that a target selects.

use kube::api::ListParams;

use super::cluster::{self, Cluster};
use super::object::text;
use crate::backend::sandbox::Failure;
use crate::model::config::{PodConfig, SandboxKind};
use crate::model::target::Target;

/// Their names, in order. There is at least one.
pub async fn matching(cluster: &Cluster, selector: &str) -> Result<Vec<String>, Failure> {
    let which = ListParams::default().labels(if selector == "all" { "" } else { selector });
    let nodes = cluster::list(&cluster.nodes(), which).await?;
    let mut names: Vec<String> =
        nodes.iter().map(|node| text(&node["metadata"]["name"]).into()).collect();
    names.sort();
    if names.is_empty() {
        return Err(Failure::Unavailable(format!("no node matches `{selector}`")));
    }
    Ok(names)
}

/// If the nodes cannot be listed the target stays whole, and its row says why.
pub async fn spread(target: &Target) -> Option<Vec<Target>> {
    let SandboxKind::Pod(config) = &target.config.sandbox else { return None };
    if config.node.is_some() {
        return None;
    }
    let selector = config.nodes.as_ref()?;
    let cluster = Cluster::connect(&config.cluster).await.ok()?;
    let names = matching(&cluster, selector).await.ok()?;
    Some(names.into_iter().map(|node| on_node(target, config, node)).collect())
}

fn on_node(target: &Target, config: &PodConfig, node: String) -> Target {
    let mut row = target.clone();
    row.key = format!("{}@{node}", target.key);
    row.config.label = Some(format!("{} on {node}", target.label()));
    let pod = PodConfig { node: Some(node), ..config.clone() };
    row.config.sandbox = SandboxKind::Pod(pod.into());
    row
}
