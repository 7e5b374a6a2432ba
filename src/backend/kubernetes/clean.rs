//! Removes the pods of runs that are dead.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ListParams;
use serde_json::Value;

use super::cluster::{self, Cluster, Refusal};
use super::object::text;
use super::pod;
use crate::backend::sandbox::Failure;
use crate::model::config::SandboxKind;
use crate::model::target::Target;
use crate::owner::{OWNER_LABEL, Owner};

pub async fn clean(targets: &[Arc<Target>], dry_run: bool) -> Vec<Result<String, String>> {
    let mut seen = BTreeSet::new();
    let mut outcomes = Vec::new();
    for target in targets {
        let config = match &target.config.sandbox {
            SandboxKind::Pod(pod) => &pod.cluster,
            SandboxKind::RunningPod(running) => &running.cluster,
            _ => continue,
        };
        let cluster = match Cluster::connect(config).await {
            Ok(cluster) => cluster,
            Err(Failure::Unavailable(_)) if target.config.optional => continue,
            Err(failure) => {
                outcomes.push(Err(format!("{}: {failure}", target.key)));
                continue;
            }
        };
        for namespace in [&cluster.namespace].into_iter().chain(&config.helper_namespace) {
            if !seen.insert((&config.context, namespace.clone())) {
                continue;
            }
            match sweep(&cluster.in_namespace(namespace), dry_run).await {
                Ok(swept) => outcomes.extend(swept),
                Err(Refusal::Unreachable(_)) if target.config.optional => {}
                Err(refusal) => {
                    outcomes.push(Err(format!("cannot list the pods in {namespace}: {refusal}")))
                }
            }
        }
    }
    outcomes
}

/// Of a run on another machine, only the pod's own end shows that it is of no more use.
fn is_abandoned(pod: &Value) -> bool {
    let has_ended = ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    Owner::parse(text(&pod["metadata"]["labels"][OWNER_LABEL]))
        .is_some_and(|owner| owner.is_dead().unwrap_or(has_ended))
}

async fn sweep(cluster: &Cluster, dry_run: bool) -> Result<Vec<Result<String, String>>, Refusal> {
    let ours = cluster::list(&cluster.pods(), ListParams::default().labels(OWNER_LABEL)).await?;
    let mut outcomes = Vec::new();
    for abandoned in ours.iter().filter(|pod| is_abandoned(pod)) {
        let name = text(&abandoned["metadata"]["name"]);
        let what = format!("the pod {}/{name}", cluster.namespace);
        let removed = if dry_run { Ok(()) } else { pod::remove(cluster, name).await };
        outcomes.push(match removed {
            Ok(()) => Ok(what),
            Err(problem) => Err(format!("cannot remove {what}: {problem}")),
        });
    }
    Ok(outcomes)
}

#[test]
fn a_pod_of_another_machines_run_is_left_until_it_has_ended() {
    let pod = |owner: &str, phase: &str| {
        let metadata = serde_json::json!({ "labels": { OWNER_LABEL: owner } });
        serde_json::json!({ "metadata": metadata, "status": { "phase": phase } })
    };
    assert!(!is_abandoned(&pod("elsewhere-1-1", "Running")));
    assert!(is_abandoned(&pod("elsewhere-1-1", "Failed")));
    assert!(!is_abandoned(&pod(&Owner::this_run().to_string(), "Failed")));
    assert!(!is_abandoned(&pod("nonsense", "Failed")));
}
