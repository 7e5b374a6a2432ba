//! From a pod template to the pod that is created: the same boundary, with the probe in place of
//! the workload, and none of the workload's effects on the cluster.

use std::time::Duration;

use serde_json::{Value, json};

use super::object::{items, text};
use super::posture::push;
use crate::harness::probe;

const VOLUME: &str = "matrix-probe";
const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";

/// These would run the workload, evict other pods, or keep this one off its replicas' nodes.
#[rustfmt::skip]
const DROPPED_FROM_POD: &[&str] = &[
    "initContainers", "ephemeralContainers", "priority", "priorityClassName", "preemptionPolicy",
    "subdomain", "topologySpreadConstraints", "nodeName",
];
#[rustfmt::skip]
const DROPPED_FROM_CONTAINER: &[&str] = &[
    "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe", "ports",
    "restartPolicy", "restartPolicyRules",
];

fn drop_fields(object: &mut Value, fields: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|name, _| !fields.contains(&name.as_str()));
    }
}

/// A warning, if the template has containers that are not started.
pub fn left_out(template: &Value) -> Option<String> {
    let spec = &template["spec"];
    let others = items(&spec["initContainers"]).iter().chain(&items(&spec["containers"])[1..]);
    let names: Vec<_> = others.map(|container| text(&container["name"])).collect();
    let advice = "attach to a running pod to measure with them";
    let listed = Some(names.join(", ")).filter(|_| !names.is_empty())?;
    Some(format!("the pod's other containers ({listed}) were not started; {advice}"))
}

/// `spare_user` owns the probe's copy, so that the set-id program has a user to change to.
pub fn sandbox(mut template: Value, probe_image: &str, spare_user: i64, limit: Duration) -> Value {
    let mut spec = template["spec"].take();
    let mut container = spec["containers"][0].take();
    drop_fields(&mut spec, DROPPED_FROM_POD);
    drop_fields(&mut spec["affinity"], &["podAntiAffinity"]);
    drop_fields(&mut container, DROPPED_FROM_CONTAINER);
    if container["image"].is_null() {
        container["image"] = json!(probe_image);
    } else {
        spec["initContainers"] =
            json!([installer(probe_image, spare_user, &container["resources"])]);
        push(&mut spec["volumes"], json!({ "name": VOLUME, "emptyDir": {} }));
        let mount = json!({ "name": VOLUME, "mountPath": probe::FOLDER, "readOnly": true });
        push(&mut container["volumeMounts"], mount);
    }
    let mut metadata = template["metadata"].take();
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        let name = text(&container["name"]);
        annotations.retain(|key, _| key.strip_prefix(APP_ARMOR).is_none_or(|named| named == name));
    }
    spec["containers"] = json!([container]);
    idle(&metadata, spec, limit)
}

/// What the `restricted` Pod Security level asks of a container.
pub fn restricted(user: i64, group: i64) -> Value {
    json!({
        "runAsUser": user,
        "runAsGroup": group,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": { "drop": ["ALL"] },
        "seccompProfile": { "type": "RuntimeDefault" },
    })
}

/// Copies the probe into a volume. With the sandbox's own resources, it passes the same quotas.
fn installer(image: &str, user: i64, resources: &Value) -> Value {
    json!({
        "name": VOLUME,
        "image": image,
        "command": [probe::PATH, "install", "/tmp"],
        "resources": resources,
        "volumeMounts": [{ "name": VOLUME, "mountPath": "/tmp" }],
        "securityContext": restricted(user, user),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

/// A pod whose one container waits for the probe to be started in it, and that ends by itself.
pub fn idle(metadata: &Value, mut spec: Value, limit: Duration) -> Value {
    let seconds = (2.0 * limit.as_secs_f64()).ceil() as u64;
    let container = &mut spec["containers"][0];
    container["command"] = json!([probe::PATH, "sleep", seconds.to_string()]);
    container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    if container["imagePullPolicy"].is_null() {
        container["imagePullPolicy"] = json!("IfNotPresent");
    }
    spec["restartPolicy"] = json!("Never");
    spec["activeDeadlineSeconds"] = json!(seconds);
    spec["terminationGracePeriodSeconds"] = json!(0);
    // Nothing ever sets this condition, so the pod is never ready for a Service's traffic.
    spec["readinessGates"] = json!([{ "conditionType": "containment-matrix.invalid/never" }]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "labels": metadata["labels"], "annotations": metadata["annotations"] },
        "spec": spec,
    })
}

/// A pod that has a controller is adopted by no other. Its namespace is one that will never act.
pub fn shield_from_adoption(pod: &mut Value, namespace: &Value) {
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1",
        "kind": "Namespace",
        "name": namespace["metadata"]["name"],
        "uid": namespace["metadata"]["uid"],
        "controller": true,
    }]);
}

/// Narrows the scheduler's choice to one node. Unlike `nodeName`, this leaves taints in force.
pub fn pin(pod: &mut Value, node: &str) {
    let affinity = &mut pod["spec"]["affinity"]["nodeAffinity"];
    let terms =
        &mut affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    if items(terms).is_empty() {
        *terms = json!([{}]);
    }
    for term in terms.as_array_mut().into_iter().flatten() {
        let only = json!({ "key": "metadata.name", "operator": "In", "values": [node] });
        push(&mut term["matchFields"], only);
    }
}
