//! The connection to a cluster. Objects stay JSON, so that no field of a manifest is lost.

use std::env;
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::image;
use super::object::text;
use crate::backend::sandbox::Failure;
use crate::model::config::ClusterAccess;

const TIMEOUT: Duration = Duration::from_secs(15);
/// An id that no image is likely to use.
const SPARE_USER: i64 = 65533;

pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub helper_namespace: String,
    pub probe_image: String,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// An HTTP status, and the cluster's own words.
    #[error("{1}")]
    Answered(u16, String),
    #[error("the cluster cannot be reached: {0}")]
    Unreachable(String),
}

impl Refusal {
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Answered(NOT_FOUND, _))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unreachable(_) => Self::Unavailable(refusal.to_string()),
            Refusal::Answered(_, message) => Self::Failed(message),
        }
    }
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

/// Makes one request, and waits only so long.
pub async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    use kube::client::UpgradeConnectionError::ProtocolSwitch;
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(Refusal::Answered(status.code, status.message)),
        Ok(Err(kube::Error::UpgradeConnection(ProtocolSwitch(code)))) => {
            Err(Refusal::Answered(code.as_u16(), code.to_string()))
        }
        Ok(Err(error)) => Err(Refusal::Unreachable(root_cause(&error))),
        Err(_) => Err(Refusal::Unreachable(format!("no answer in {} s", TIMEOUT.as_secs()))),
    }
}

pub async fn get(api: &Api<DynamicObject>, name: &str) -> Result<Value, Refusal> {
    ask(api.get(name)).await.map(|object| json!(object))
}

pub async fn list(api: &Api<DynamicObject>, which: ListParams) -> Result<Vec<Value>, Refusal> {
    Ok(ask(api.list(&which)).await?.items.iter().map(|object| json!(object)).collect())
}

pub fn preview(access: &ClusterAccess) -> String {
    let mut place = String::new();
    if let Some(name) = &access.namespace {
        place += &format!(", in the namespace {name}");
    }
    if let Some(name) = &access.context {
        place += &format!(", in the context {name}");
    }
    place
}

/// As kubectl has it. The library stumbles over a missing file.
fn merged_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files = env::split_paths(&listed).filter(|path| path.exists());
    let Some(first) = files.next() else { return Kubeconfig::read() };
    let mut merged = Kubeconfig::read_from(first)?;
    for file in files {
        merged = merged.merge(Kubeconfig::read_from(file)?)?;
    }
    Ok(merged)
}

async fn from_kubeconfig(options: &KubeConfigOptions) -> Result<kube::Config, KubeconfigError> {
    let merged = merged_kubeconfig()?;
    let clusters = merged.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let own_proxies = Vec::from_iter(clusters.filter_map(|cluster| cluster.proxy_url.clone()));
    let mut found = kube::Config::from_custom_kubeconfig(merged, options).await?;
    let names_its_proxy = own_proxies.iter().any(|url| url.parse().ok() == found.proxy_url);
    if !names_its_proxy {
        found.proxy_url = proxy_from_environment(&found.cluster_url);
    }
    Ok(found)
}

/// As kubectl has it. The library holds NO_PROXY against the proxy's address in place of the
/// cluster's.
fn proxy_from_environment(cluster: &Uri) -> Option<Uri> {
    let is_loopback = matches!(cluster.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if is_loopback || Matcher::from_env().intercept(cluster).is_none() {
        return None;
    }
    env::var("HTTPS_PROXY").or_else(|_| env::var("https_proxy")).ok()?.parse().ok()
}

impl Cluster {
    pub async fn connect(config: &ClusterAccess) -> Result<Self, Failure> {
        let options = KubeConfigOptions { context: config.context.clone(), ..Default::default() };
        let found = match from_kubeconfig(&options).await {
            Err(error) if config.context.is_none() => kube::Config::incluster().map_err(|_| error),
            found => found,
        };
        let found = found
            .map_err(|error| Failure::Unavailable(format!("no cluster is configured: {error}")))?;
        let namespace = config.namespace.clone().unwrap_or_else(|| found.default_namespace.clone());
        // The whole URL could hold a password.
        let host = found.cluster_url.host().unwrap_or_default();
        log::debug!("connecting to the cluster at {host}, in the namespace {namespace}");
        let client = Client::try_from(found)
            .map_err(|error| format!("the kubeconfig cannot be used: {error}"))?;
        let helper_namespace = config.helper_namespace.as_ref().unwrap_or(&namespace).clone();
        Ok(Self { client, namespace, helper_namespace, probe_image: image::name(config) })
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The namespace's objects of one kind.
    pub fn api<Kind: Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, &ApiResource::erase::<Kind>(&()))
    }

    pub fn pods(&self) -> Api<DynamicObject> {
        self.api::<Pod>()
    }

    pub fn nodes(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<Node>(&()))
    }

    pub async fn own_namespace(&self) -> Result<Value, Failure> {
        let namespaces = Api::all_with(self.client.clone(), &ApiResource::erase::<Namespace>(&()));
        get(&namespaces, &self.namespace).await.map_err(|refusal| match refusal {
            Refusal::Answered(NOT_FOUND, message) => Failure::Unavailable(message),
            other => other.into(),
        })
    }

    /// A user for the containers that are not the target's.
    pub async fn spare_user(&self) -> i64 {
        spare_user_in(&self.own_namespace().await.unwrap_or_default())
    }

    /// The probe's pod is never ready, which keeps all Services away but those that do not care.
    pub async fn check_no_service_takes(&self, labels: &Value) -> Result<(), Failure> {
        let services = list(&self.api::<Service>(), ListParams::default()).await?;
        match services.iter().find(|service| takes_unready_pod(service, labels)) {
            None => Ok(()),
            Some(service) => Err(Failure::Failed(format!(
                "the Service `{}` sets publishNotReadyAddresses, and would send its traffic to the \
                 probe's pod. Attach to a running pod with `container`, or set other `labels`",
                text(&service["metadata"]["name"])
            ))),
        }
    }
}

/// OpenShift admits only the ids of the namespace's range, and gives its pods the first.
fn spare_user_in(namespace: &Value) -> i64 {
    let range = text(&namespace["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"]);
    let first = range.split(['/', '-']).next().and_then(|id| id.parse::<i64>().ok());
    first.map_or(SPARE_USER, |first| first + 1)
}

fn takes_unready_pod(service: &Value, labels: &Value) -> bool {
    let Some(selector) = service["spec"]["selector"].as_object() else { return false };
    let selects =
        !selector.is_empty() && selector.iter().all(|(name, value)| labels[name] == *value);
    selects && service["spec"]["publishNotReadyAddresses"] == true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spare_user_is_the_second_of_openshifts_range() {
        for range in ["1000/10", "1000-1009"] {
            let annotations = json!({ "openshift.io/sa.scc.uid-range": range });
            assert_eq!(spare_user_in(&json!({ "metadata": { "annotations": annotations } })), 1001);
        }
        assert_eq!(spare_user_in(&Value::Null), SPARE_USER);
    }

    #[test]
    fn a_service_takes_the_pod_only_if_it_selects_it_and_does_not_wait() {
        let takes = |selector: Value, publishes: bool| {
            let spec = json!({ "selector": selector, "publishNotReadyAddresses": publishes });
            takes_unready_pod(&json!({ "spec": spec }), &json!({ "app": "web" }))
        };
        assert!(takes(json!({ "app": "web" }), true));
        assert!(!takes(json!({ "app": "web" }), false));
        assert!(!takes(json!({ "app": "web", "tier": "db" }), true));
        assert!(!takes(json!({}), true));
    }
}
