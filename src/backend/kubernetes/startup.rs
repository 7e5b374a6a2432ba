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
/// The pause grows by this fraction of the time waited, so that a slow start costs few requests.
const BACKOFF_DIVISOR: u32 = 20;
/// How long the scheduler and the kubelet have to get over a passing trouble.
const GRACE: Duration = Duration::from_secs(5);
const WAITING_IN_GOOD_ORDER: &[&str] = &["", "ContainerCreating", "PodInitializing"];

pub async fn wait(
    cluster: &Cluster,
    name: &str,
    container: &str,
    timeout: Duration,
) -> Result<Value, Failure> {
    log::debug!("waiting for {container} of the pod {}/{name} to run", cluster.namespace);
    let began = Instant::now();
    let mut troubled_since = None;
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
        let is_late = began.elapsed() > timeout;
        if let Some(trouble) = trouble {
            let since = troubled_since.get_or_insert_with(Instant::now);
            if is_late || since.elapsed() > GRACE {
                return Err(failure_of(trouble));
            }
        } else if is_late {
            let seconds = timeout.as_secs_f64();
            return Err(format!("the pod did not start within its limit of {seconds} s").into());
        } else {
            troubled_since = None;
        }
        tokio::time::sleep(POLL + began.elapsed() / BACKOFF_DIVISOR).await;
    }
}

/// What keeps a pod from starting, but may pass. Each holds the cluster's own words.
enum Trouble {
    Unschedulable(String),
    Kubelet(String),
}

fn failure_of(trouble: Trouble) -> Failure {
    let (summary, said) = match trouble {
        Trouble::Unschedulable(said) => ("the pod cannot be scheduled", said),
        Trouble::Kubelet(said) => ("the pod did not start", said),
    };
    let message = format!("{summary}: {said}");
    // The RuntimeClass exists, and this node lacks its handler.
    if said.contains("no runtime for") {
        Failure::Unavailable(message)
    } else {
        Failure::Failed(message)
    }
}

fn reason(state: &Value) -> String {
    format!("{}: {}", text(&state["reason"]), text(&state["message"]))
}

fn lasting_trouble(pod: &Value, container: &str) -> Option<String> {
    let is_pending = pod["status"]["phase"] != "Running";
    let relevant = statuses(pod).filter(|status| is_pending || status["name"] == container);
    for status in relevant {
        let waiting = &status["state"]["waiting"];
        let ended = &status["state"]["terminated"];
        if !WAITING_IN_GOOD_ORDER.contains(&text(&waiting["reason"])) {
            return Some(reason(waiting));
        }
        if ended.is_object() && (ended["exitCode"] != 0 || status["name"] == container) {
            let name = text(&status["name"]);
            let code = &ended["exitCode"];
            return Some(format!("`{name}` ended with exit code {code}. {}", reason(ended)));
        }
    }
    (pod["status"]["phase"] == "Failed").then(|| reason(&pod["status"]))
}

fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn unschedulable(pod: &Value) -> Option<Trouble> {
    let scheduled = condition(pod, "PodScheduled")?;
    if scheduled["reason"] != "Unschedulable" {
        return None;
    }
    Some(Trouble::Unschedulable(text(&scheduled["message"]).into()))
}

/// A volume or a sandbox that cannot be set up shows only in the pod's events.
async fn kubelet_warning(cluster: &Cluster, found: &Value) -> Option<Trouble> {
    if condition(found, "PodReadyToStartContainers").is_some_and(|ready| ready["status"] == "True")
    {
        return None;
    }
    let about_it = format!("involvedObject.uid={}", text(&found["metadata"]["uid"]));
    let which = ListParams::default().fields(&about_it);
    let events = cluster::list(&cluster.api::<Event>(), which).await.ok()?;
    standing_warning(&events).map(Trouble::Kubelet)
}

/// Any later progress shows that the kubelet got over a warning.
fn standing_warning(events: &[Value]) -> Option<String> {
    let telling = events.iter().filter(|event| is_warning(event) || is_progress(event));
    let last = telling.max_by_key(|event| text(&event["lastTimestamp"]))?;
    is_warning(last).then(|| reason(last))
}

fn is_warning(event: &Value) -> bool {
    matches!(text(&event["reason"]), "FailedCreatePodSandBox" | "FailedMount")
}

fn is_progress(event: &Value) -> bool {
    event["type"] == "Normal" && event["source"]["component"] == "kubelet"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trouble_with(name: &str, state: Value) -> Option<String> {
        let statuses = json!([{ "name": name, "state": state }]);
        let pod = json!({ "status": { "phase": "Pending", "containerStatuses": statuses } });
        lasting_trouble(&pod, "app")
    }

    #[test]
    fn a_container_may_wait_only_in_good_order() {
        let waiting = |reason| json!({ "waiting": { "reason": reason, "message": "said" } });
        assert_eq!(trouble_with("app", waiting("ContainerCreating")), None);
        assert_eq!(trouble_with("app", waiting("ErrImagePull")).unwrap(), "ErrImagePull: said");
    }

    #[test]
    fn only_another_container_may_end_and_only_with_success() {
        let ended = |code| json!({ "terminated": { "exitCode": code } });
        assert_eq!(trouble_with("installer", ended(0)), None);
        assert!(trouble_with("installer", ended(1)).is_some());
        assert!(trouble_with("app", ended(0)).is_some());
    }

    #[test]
    fn a_warning_stands_until_the_kubelet_gets_further() {
        let warning = json!({ "reason": "FailedMount", "message": "said", "lastTimestamp": "2" });
        let progress = |time| json!({ "type": "Normal", "source": { "component": "kubelet" }, "lastTimestamp": time });
        assert_eq!(
            standing_warning(&[warning.clone(), progress("1")]).unwrap(),
            "FailedMount: said"
        );
        assert_eq!(standing_warning(&[progress("3"), warning]), None);
    }

    #[test]
    fn a_runtime_that_the_node_lacks_is_unavailable_and_not_a_failure() {
        let failure = |said: &str| failure_of(Trouble::Kubelet(said.into()));
        assert!(matches!(
            failure("no runtime for \"kata\" is configured"),
            Failure::Unavailable(_)
        ));
        assert!(matches!(failure("no such secret"), Failure::Failed(_)));
    }
}
