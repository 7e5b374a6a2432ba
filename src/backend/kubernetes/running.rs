//! Finds the running container that a target names, by its pod or by the workload that owns that.

use std::collections::HashSet;

use kube::api::ListParams;
use serde_json::Value;

use super::cluster::{self, Cluster};
use super::object::{items, status, statuses, text};
use crate::backend::sandbox::Failure;
use crate::model::config::RunningPod;

pub struct Found {
    pub pod: Value,
    pub container: String,
}

pub async fn find(cluster: &Cluster, running: &RunningPod) -> Result<Found, Failure> {
    let mut words = Vec::from_iter(running.container.split('/'));
    // A pod may well be called `deployment`.
    let by_name = match cluster::get(&cluster.pods(), words[0]).await {
        Err(refusal) if refusal.is_not_found() => None,
        found => Some(found?).filter(|_| words.len() < 3),
    };
    if by_name.is_none() && words.len() > 1 && RunningPod::is_kind(words[0]) {
        words.remove(0);
    }
    let name = words[0];
    let pod = match by_name {
        Some(pod) => pod,
        None => of_workload(cluster, name).await?,
    };
    let container = choose_container(&pod, name, words.get(1).copied())?;
    if !status(&pod, &container)["state"]["running"].is_object() {
        return Err(Failure::Unavailable(format!("`{name}/{container}` is not running")));
    }
    Ok(Found { pod, container })
}

/// One pod stands for all only while they are made from one template.
async fn of_workload(cluster: &Cluster, name: &str) -> Result<Value, Failure> {
    let mut pods = cluster::list(&cluster.pods(), ListParams::default()).await?;
    pods.retain(|pod| {
        let runs = statuses(pod).any(|status| status["state"]["running"].is_object());
        runs && pod["metadata"]["deletionTimestamp"].is_null() && is_of_deployment(pod, name)
    });
    let revisions = HashSet::<_>::from_iter(pods.iter().map(revision)).len();
    if revisions > 1 {
        return Err(Failure::Unavailable(format!(
            "the Deployment `{name}` has pods of {revisions} revisions; wait for its rollout, or \
             name one pod"
        )));
    }
    pods.into_iter().next().ok_or_else(|| {
        let namespace = &cluster.namespace;
        let why =
            format!("there is no pod `{name}` in {namespace}, and no such Deployment runs one");
        Failure::Unavailable(why)
    })
}

fn revision(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["pod-template-hash"])
}

/// A Deployment names each ReplicaSet after itself and its revision, so neither has to be read.
fn is_of_deployment(pod: &Value, name: &str) -> bool {
    let replica_set = format!("{name}-{}", revision(pod));
    let mut owners = items(&pod["metadata"]["ownerReferences"]).iter();
    owners.any(|owner| owner["kind"] == "ReplicaSet" && owner["name"] == replica_set)
}

/// The one that is wanted, or else the only one.
fn choose_container(pod: &Value, name: &str, wanted: Option<&str>) -> Result<String, String> {
    let containers = items(&pod["spec"]["containers"]).iter();
    let names = Vec::from_iter(containers.map(|container| text(&container["name"])));
    match (wanted, names.as_slice()) {
        (None, [only]) => Ok((*only).to_owned()),
        (Some(wanted), _) if names.contains(&wanted) => Ok(wanted.to_owned()),
        _ => Err(format!("write `{name}/CONTAINER`, with one of these: {}", names.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_has_to_be_named_unless_it_is_the_only_one() {
        let one = json!({ "spec": { "containers": [{ "name": "app" }] } });
        let two = json!({ "spec": { "containers": [{ "name": "app" }, { "name": "proxy" }] } });
        assert_eq!(choose_container(&one, "web", None).as_deref(), Ok("app"));
        assert_eq!(choose_container(&two, "web", Some("proxy")).as_deref(), Ok("proxy"));
        assert!(choose_container(&one, "web", Some("proxy")).is_err());
        let advice = "write `web/CONTAINER`, with one of these: app, proxy";
        assert_eq!(choose_container(&two, "web", None), Err(advice.into()));
    }
}
