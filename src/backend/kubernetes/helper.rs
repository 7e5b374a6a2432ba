//! The pod that `--host-helper` allows on a node.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::endpoints::PodNetwork;
use super::object::text;
use super::pod::Pod;
use super::{cluster, exec, spec};
use crate::backend::request::SandboxRequest;
use crate::backend::sandbox::{Failure, Helper};
use crate::backend::undo::Undo;
use crate::harness::probe;

const PLACES: &[&str] = &["/var/tmp", "/tmp", "/dev/shm"];

/// It shares the node's network, processes and IPC, and sees three of its folders.
/// The node's addresses come back with it.
pub async fn start(
    request: &SandboxRequest<'_>,
    beside: &Pod,
    undo: &Undo,
) -> Result<(Helper, Vec<IpAddr>), Failure> {
    let limit = request.time_limit();
    // The node's default runtime may be one with a kernel of its own, which would not be the
    // host's.
    let node = cluster::get(&beside.cluster.nodes(), beside.node()).await;
    let node = node.map_err(|refusal| format!("`get` on nodes would settle it: {refusal}"))?;
    log::debug!("starting a helper on the node {}", beside.node());
    let mut wanted = spec::idle(&json!({}), helpers_spec(&beside.cluster.probe_image), limit);
    spec::pin(&mut wanted, beside.node());
    let namespace = &beside.cluster.helper_namespace;
    let cluster = beside.cluster.in_namespace(namespace);
    let started = Pod::start(&cluster, wanted, limit, false, undo).await;
    let pod = started.map_err(|failure| advise(&failure.to_string(), namespace))?;
    let addresses = PodNetwork::of(&pod, probe::PATH).await?.addresses;
    let exec::Process { input, output, .. } =
        exec::probe(&pod, probe::PATH, &["keep".into()], &[]).await?;
    let kernel = Some(text(&node["status"]["nodeInfo"]["kernelVersion"]).into());
    let helper =
        Helper { input, output, places: Some(PLACES), trees: Vec::new(), contained: true, kernel };
    Ok((helper, addresses))
}

fn helpers_spec(image: &str) -> Value {
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    for (index, path) in PLACES.iter().enumerate() {
        let name = format!("place-{index}");
        volumes.push(json!({ "name": name, "hostPath": { "path": path, "type": "Directory" } }));
        mounts.push(json!({ "name": name, "mountPath": path }));
    }
    json!({
        "hostNetwork": true,
        "hostPID": true,
        "hostIPC": true,
        "dnsPolicy": "Default",
        "automountServiceAccountToken": false,
        "tolerations": [{ "operator": "Exists" }],
        "volumes": volumes,
        "containers": [{
            "name": "helper",
            "image": image,
            "volumeMounts": mounts,
            "securityContext": {
                "runAsUser": 0,
                "readOnlyRootFilesystem": true,
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"], "add": ["NET_RAW", "SETUID", "SETGID", "KILL"] },
            },
        }],
    })
}

/// The advice goes first, since evidence is cut short and the cluster's reasons are long.
fn advise(reason: &str, namespace: &str) -> String {
    if reason.contains("violates PodSecurity") {
        format!("a `helper_namespace` at the `privileged` level would settle it: {reason}")
    } else if reason.contains("cannot create resource") {
        format!("`create` on pods in the namespace {namespace} would settle it: {reason}")
    } else {
        reason.into()
    }
}
