//! The connection to a cluster. Objects stay JSON, so that no field of a manifest is lost.

use std::env;
use std::time::Duration;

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
        matches!(self, Self::Answered(404, _))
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
    let namespace = access.namespace.iter().map(|name| format!(", in the namespace {name}"));
    namespace.chain(access.context.iter().map(|name| format!(", in the context {name}"))).collect()
}

/// As kubectl has it. The library stumbles over a missing file, and holds NO_PROXY against the
/// proxy's address in place of the cluster's.
async fn from_kubeconfig(options: &KubeConfigOptions) -> Result<kube::Config, KubeconfigError> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files =
        env::split_paths(&listed).filter(|path| path.exists()).map(Kubeconfig::read_from);
    let first = files.next().unwrap_or_else(Kubeconfig::read)?;
    let all = files.try_fold(first, |all, next| all.merge(next?))?;
    let clusters = all.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let named = Vec::from_iter(clusters.filter_map(|cluster| cluster.proxy_url.clone()));
    let mut found = kube::Config::from_custom_kubeconfig(all, options).await?;
    if !named.iter().any(|url| url.parse().ok() == found.proxy_url) {
        let host = found.cluster_url.host().unwrap_or_default();
        let is_direct = ["localhost", "127.0.0.1", "[::1]"].contains(&host)
            || Matcher::from_env().intercept(&found.cluster_url).is_none();
        let proxy = env::var("HTTPS_PROXY").or_else(|_| env::var("https_proxy")).ok();
        found.proxy_url = proxy.filter(|_| !is_direct).and_then(|url| url.parse().ok());
    }
    Ok(found)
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
            Refusal::Answered(404, message) => Failure::Unavailable(message),
            other => other.into(),
        })
    }

    /// A user for the containers that are not the target's. OpenShift admits only the ids of the
    /// namespace's range, and gives its pods the first.
    pub async fn spare_user(&self) -> i64 {
        let namespace = self.own_namespace().await.unwrap_or_default();
        let range = text(&namespace["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"]);
        let first = range.split(['/', '-']).next().and_then(|id| id.parse::<i64>().ok());
        first.map_or(65533, |first| first + 1)
    }

    /// The probe's pod is never ready, which keeps all Services away but those that do not care.
    pub async fn check_no_service_takes(&self, labels: &Value) -> Result<(), Failure> {
        let selects = |service: &&Value| {
            service["spec"]["selector"].as_object().is_some_and(|selector| {
                !selector.is_empty() && selector.iter().all(|(name, value)| labels[name] == *value)
            })
        };
        let services = list(&self.api::<Service>(), ListParams::default()).await?;
        let mut selecting = services.iter().filter(selects);
        match selecting.find(|service| service["spec"]["publishNotReadyAddresses"] == true) {
            None => Ok(()),
            Some(service) => Err(Failure::Failed(format!(
                "the Service `{}` sets publishNotReadyAddresses, and would send its traffic to the \
                 probe's pod. Attach to a running pod with `container`, or set other `labels`",
                text(&service["metadata"]["name"])
            ))),
        }
    }
}
