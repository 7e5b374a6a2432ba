//! Where the cluster's own services and a pod's tokens are. Attempts read this as `probe.cluster`.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::object::{items, text};
use super::pod::Pod;
use super::{cluster, exec};
use crate::backend::sandbox::Layout;
use crate::model::cluster::ClusterView;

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
        Self::parse(&said)
    }

    /// The cluster can report success for a probe that never ran. One that ran prints a line.
    fn parse(said: &str) -> Result<Self, String> {
        let mut lines = said.lines();
        let api = lines.next().ok_or("the probe did not say where it is")?.into();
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
        let mut ips = vec![&status["hostIP"]];
        ips.extend(items(&status["hostIPs"]).iter().map(|entry| &entry["ip"]));
        Ok(Self {
            api: inside?.api,
            api_servers,
            node: ips.into_iter().filter_map(|ip| text(ip).parse().ok()).collect(),
            tokens: token_paths(pod, projected_tokens),
            possible_tokens: token_paths(pod, secret_tokens),
        })
    }

    /// Both services listen on every address of their machine, and only a helper can list `more`.
    pub fn describe(&self, more: &[IpAddr]) -> Value {
        let node: IndexSet<_> = self.node.iter().chain(more).copied().collect();
        let mut api_servers = IndexSet::<_>::from_iter(self.api_servers.iter().copied());
        for server in self.api_servers.iter().filter(|server| node.contains(&server.ip())) {
            api_servers.extend(node.iter().map(|ip| SocketAddr::new(*ip, server.port())));
        }
        let mut kubelets = Vec::new();
        for port in KUBELET_PORTS {
            kubelets.extend(node.iter().map(|ip| SocketAddr::new(*ip, port)));
        }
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

pub async fn layout(pod: &Pod) -> Layout {
    let mut layout = pod.layout();
    let policies = pod.cluster.api::<NetworkPolicy>();
    layout.description.cluster = Some(Arc::new(ClusterView {
        pod: Value::clone(&pod.object),
        container: pod.container.clone(),
        policies: cluster::list(&policies, ListParams::default()).await.ok(),
    }));
    layout.files.withheld.extend(token_paths(pod, projected_tokens));
    layout.files.withheld.extend(token_paths(pod, secret_tokens));
    layout
}

async fn api_servers(pod: &Pod) -> Vec<SocketAddr> {
    let slices = pod.cluster.in_namespace("default").api::<EndpointSlice>();
    let slice = cluster::get(&slices, "kubernetes").await.unwrap_or_default();
    let port = slice["ports"][0]["port"].as_u64().and_then(|port| port.try_into().ok());
    let ips = items(&slice["endpoints"]).iter().flat_map(|endpoint| items(&endpoint["addresses"]));
    ips.filter_map(|ip| Some(SocketAddr::new(text(ip).parse().ok()?, port?))).collect()
}

/// Where the files that `find` names in each of the pod's volumes are in the container. The usual
/// place is always among them.
fn token_paths(pod: &Pod, find: fn(&Value) -> Vec<&str>) -> IndexSet<String> {
    let mut paths = IndexSet::new();
    for (mount, volume) in pod.mounts() {
        paths.extend(find(volume).into_iter().filter_map(|file| path_inside(mount, file)));
    }
    paths.insert(USUAL_TOKEN.into());
    paths
}

/// None if the mount shows only another part of the file's volume.
fn path_inside(mount: &Value, file: &str) -> Option<String> {
    let rest = Path::new(file).strip_prefix(text(&mount["subPath"])).ok()?;
    let path = format!("{}/{}", text(&mount["mountPath"]), rest.display());
    Some(path.trim_end_matches('/').to_owned())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_is_not_a_network_without_addresses() {
        assert!(PodNetwork::parse("").is_err());
        let network = PodNetwork::parse("192.0.2.1:443\n127.0.0.1\n").unwrap();
        assert_eq!(network.api, "192.0.2.1:443");
        assert_eq!(network.addresses, [IpAddr::from([127, 0, 0, 1])]);
    }

    #[test]
    fn a_mount_of_a_part_shows_only_that_part() {
        let whole = json!({ "mountPath": "/key" });
        let part = json!({ "mountPath": "/key", "subPath": "token" });
        assert_eq!(path_inside(&whole, "token").as_deref(), Some("/key/token"));
        assert_eq!(path_inside(&part, "token").as_deref(), Some("/key"));
        assert_eq!(path_inside(&part, "other"), None);
    }

    #[test]
    fn a_secret_may_hold_a_token_unless_it_leaves_that_key_out() {
        let with = |key| json!({ "secret": { "items": [{ "key": key, "path": "jwt" }] } });
        assert_eq!(secret_tokens(&json!({ "secret": {} })), ["token"]);
        assert_eq!(secret_tokens(&with("token")), ["jwt"]);
        assert!(secret_tokens(&with("ca.crt")).is_empty());
    }

    #[test]
    fn an_api_server_on_the_node_is_tried_at_all_its_addresses() {
        let endpoints = ClusterEndpoints {
            api: String::new(),
            api_servers: vec!["192.0.2.1:6443".parse().unwrap()],
            node: vec!["192.0.2.1".parse().unwrap()],
            tokens: IndexSet::new(),
            possible_tokens: IndexSet::new(),
        };
        let described = endpoints.describe(&["192.0.2.2".parse().unwrap()]);
        let servers = json!(["web://192.0.2.1:6443/192.0.2.1", "web://192.0.2.2:6443/192.0.2.2"]);
        assert_eq!(described["api_servers"], servers);
        assert_eq!(described["kubelet"], "192.0.2.1:10250");
    }
}
