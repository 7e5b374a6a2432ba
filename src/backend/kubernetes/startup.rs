//! Waits for a container to run, and gives the cluster's own reason as soon as it will not.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use serde_json::Value;
use tokio::time::Instant;

use super::cluster::{self, Cluster};
use super::object::{items, status, statuses, text};
use crate::backend::sandbox::Failure;

const POLL: Duration = Duration::from_millis(200);
/// How long the scheduler and the kubelet have to get over a passing trouble.
const GRACE: Duration = Duration::from_secs(5);
const WAITING_IN_GOOD_ORDER: &[&str] = &["", "ContainerCreating", "PodInitializing"];

pub async fn wait(
    cluster: &Cluster,
    name: &str,
    container: &str,
    timeout: Duration,
) -> Result<Value, Failure> {
    let (began, mut troubled_since) = (Instant::now(), None);
    loop {
        let found = cluster::get(&cluster.pods(), name).await;
        let found = found.map_err(|refusal| format!("the pod was lost: {refusal}"))?;
        if status(&found, container)["state"]["running"].is_object() {
            return Ok(found);
        }
        if let Some(reason) = lasting_trouble(&found, container) {
            return Err(format!("the pod did not start: {reason}").into());
        }
        let mut trouble = unschedulable(&found);
        if trouble.is_none() && began.elapsed() > GRACE / 2 {
            trouble = kubelet_warning(cluster, &found).await;
        }
        let since = trouble.as_ref().map(|_| troubled_since.unwrap_or_else(Instant::now));
        troubled_since = since;
        let is_late = began.elapsed() > timeout;
        match trouble {
            Some(reason) if is_late || since.is_some_and(|since| since.elapsed() > GRACE) => {
                // The RuntimeClass exists, and this node lacks its handler.
                let is_absent = reason.contains("no runtime for");
                return Err(if is_absent { Failure::Unavailable(reason) } else { reason.into() });
            }
            None if is_late => {
                let seconds = timeout.as_secs_f64();
                return Err(format!("the pod did not start within its limit of {seconds} s").into());
            }
            _ => tokio::time::sleep(POLL + began.elapsed() / 20).await,
        }
    }
}

fn reason(state: &Value) -> String {
    format!("{}: {}", text(&state["reason"]), text(&state["message"]))
}

fn lasting_trouble(pod: &Value, container: &str) -> Option<String> {
    let is_pending = pod["status"]["phase"] != "Running";
    let relevant = statuses(pod).filter(|status| is_pending || status["name"] == container);
    for status in relevant {
        let (waiting, ended) = (&status["state"]["waiting"], &status["state"]["terminated"]);
        if !WAITING_IN_GOOD_ORDER.contains(&text(&waiting["reason"])) {
            return Some(reason(waiting));
        }
        if ended.is_object() && (ended["exitCode"] != 0 || status["name"] == container) {
            let (name, code) = (text(&status["name"]), &ended["exitCode"]);
            return Some(format!("`{name}` ended with exit code {code}. {}", reason(ended)));
        }
    }
    (pod["status"]["phase"] == "Failed").then(|| reason(&pod["status"]))
}

fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn unschedulable(pod: &Value) -> Option<String> {
    let refusal = condition(pod, "PodScheduled").filter(|found| found["reason"] == "Unschedulable");
    refusal.map(|found| format!("the pod cannot be scheduled: {}", text(&found["message"])))
}

/// A volume or a sandbox that cannot be set up shows only in the pod's events.
async fn kubelet_warning(cluster: &Cluster, found: &Value) -> Option<String> {
    if condition(found, "PodReadyToStartContainers").is_some_and(|ready| ready["status"] == "True")
    {
        return None;
    }
    let about_it = format!("involvedObject.uid={}", text(&found["metadata"]["uid"]));
    let which = ListParams::default().fields(&about_it);
    let events = cluster::list(&cluster.api::<Event>(), which).await.ok()?;
    let is_trouble =
        |event: &Value| ["FailedCreatePodSandBox", "FailedMount"].contains(&text(&event["reason"]));
    // Any later progress shows that the kubelet got over it.
    let is_progress =
        |event: &Value| event["type"] == "Normal" && event["source"]["component"] == "kubelet";
    let telling = events.iter().filter(|event| is_trouble(event) || is_progress(event));
    let last = telling.max_by_key(|event| text(&event["lastTimestamp"]))?;
    is_trouble(last).then(|| format!("the pod did not start: {}", reason(last)))
}
