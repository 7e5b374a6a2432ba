//! Where the cluster's own services and a pod's tokens are. Attempts read this as `probe.cluster`.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use indexmap::IndexSet;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use super::object::{items, text};
use super::pod::Pod;
use super::{cluster, exec};
use crate::backend::sandbox::Layout;

/// The kubelet's API, and its read-only twin.
const KUBELET_PORTS: [u16; 2] = [10250, 10255];
const USUAL_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// What a container says of its own place.
pub struct PodNetwork {
    /// `HOST:PORT` of the API server's Service.
    api: String,
    pub addresses: Vec<IpAddr>,
}

impl PodNetwork {
    pub async fn of(pod: &Pod, path: &str) -> Result<Self, String> {
        let asked = exec::probe(pod, path, &["whereabouts".into()], &[]).await?.finish().await;
        let said = asked.map_err(|problem| format!("the probe did not start: {problem}"))?;
        let mut lines = said.lines();
        let api = lines.next().unwrap_or_default().into();
        Ok(Self { api, addresses: lines.filter_map(|line| line.parse().ok()).collect() })
    }
}

pub struct ClusterEndpoints {
    api: String,
    /// The servers behind that Service. Empty if the cluster does not tell.
    api_servers: Vec<SocketAddr>,
    node: Vec<IpAddr>,
    tokens: IndexSet<String>,
    possible_tokens: IndexSet<String>,
}

impl ClusterEndpoints {
    pub async fn of(pod: &Pod, path: &str) -> Result<Self, String> {
        let (inside, api_servers) = tokio::join!(PodNetwork::of(pod, path), api_servers(pod));
        let status = &pod.object["status"];
        let node = items(&status["hostIPs"]).iter().map(|entry| &entry["ip"]);
        let node = [&status["hostIP"]].into_iter().chain(node);
        let node = node.filter_map(|ip| text(ip).parse().ok()).collect();
        let [tokens, possible_tokens] = token_paths(pod);
        Ok(Self { api: inside?.api, api_servers, node, tokens, possible_tokens })
    }

    /// Both services listen on every address of their machine, and only a helper can list `more`.
    pub fn describe(&self, more: &[IpAddr]) -> Value {
        let node: IndexSet<_> = self.node.iter().chain(more).copied().collect();
        let on_node = |port: u16| node.iter().map(move |ip| SocketAddr::new(*ip, port));
        let here = self.api_servers.iter().filter(|server| node.contains(&server.ip()));
        let also = here.flat_map(|to| on_node(to.port()));
        let api_servers: IndexSet<_> = self.api_servers.iter().copied().chain(also).collect();
        let kubelets: Vec<_> = KUBELET_PORTS.into_iter().flat_map(on_node).collect();
        let web = |to: &SocketAddr| format!("web://{to}/{}", to.ip());
        json!({
            "api": self.api,
            "api_servers": api_servers.iter().map(web).collect::<Vec<_>>(),
            "kubelet": kubelets.first().map(SocketAddr::to_string).unwrap_or_default(),
            "kubelet_others": kubelets.iter().skip(1).map(web).collect::<Vec<_>>(),
            "tokens": self.tokens,
            "possible_tokens": self.possible_tokens,
        })
    }
}

pub fn layout(pod: &Pod) -> Layout {
    Layout { withheld: token_paths(pod).into_iter().flatten().collect(), ..pod.layout() }
}

/// Where the pod has a token, and where it may have one. Neither list is ever empty.
fn token_paths(pod: &Pod) -> [IndexSet<String>; 2] {
    [projected_tokens, secret_tokens]
        .map(|find| mounted(pod, find).into_iter().chain([USUAL_TOKEN.into()]).collect())
}

async fn api_servers(pod: &Pod) -> Vec<SocketAddr> {
    let slices = pod.cluster.in_namespace("default").api::<EndpointSlice>();
    let slice = cluster::get(&slices, "kubernetes").await.unwrap_or_default();
    let port = slice["ports"][0]["port"].as_u64().and_then(|port| port.try_into().ok());
    let ips = items(&slice["endpoints"]).iter().flat_map(|endpoint| items(&endpoint["addresses"]));
    ips.filter_map(|ip| Some(SocketAddr::new(text(ip).parse().ok()?, port?))).collect()
}

/// Where the files that `find` names in each of the pod's volumes are in the container.
fn mounted(pod: &Pod, find: fn(&Value) -> Vec<&str>) -> IndexSet<String> {
    let inside = |mount: &Value, file: &str| {
        let rest = Path::new(file).strip_prefix(text(&mount["subPath"])).ok()?;
        let path = format!("{}/{}", text(&mount["mountPath"]), rest.display());
        Some(path.trim_end_matches('/').to_owned())
    };
    let files = pod.mounts().flat_map(|(mount, volume)| {
        find(volume).into_iter().filter_map(move |file| inside(mount, file))
    });
    files.collect()
}

fn projected_tokens(volume: &Value) -> Vec<&str> {
    let sources = items(&volume["projected"]["sources"]).iter();
    sources.filter_map(|source| source["serviceAccountToken"]["path"].as_str()).collect()
}

/// A Secret's key `token` may be a service account's. Only reading it would tell.
fn secret_tokens(volume: &Value) -> Vec<&str> {
    let projected = items(&volume["projected"]["sources"]).iter().map(|source| &source["secret"]);
    let secrets = projected.chain([&volume["secret"]]).filter(|secret| secret.is_object());
    let paths = secrets.filter_map(|secret| match items(&secret["items"]) {
        [] => Some("token"),
        chosen => chosen.iter().find(|item| item["key"] == "token")?["path"].as_str(),
    });
    paths.collect()
}
