//! Removes the containers, networks and volumes of runs that are dead.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListNetworksOptionsBuilder, ListVolumesOptionsBuilder,
};

use super::endpoint::Endpoint;
use super::engine::{Engine, explain};
use super::{container, network, volume};
use crate::model::target::Target;
use crate::owner::{OWNER_LABEL, Owner};

pub async fn clean(targets: &[Arc<Target>], dry_run: bool) -> Vec<Result<String, String>> {
    let named = targets.iter().filter_map(|target| target.config.engine.as_deref());
    let (mut seen, mut outcomes) = (BTreeSet::new(), Vec::new());
    let endpoints = named.chain(["docker"]).filter_map(|engine| Endpoint::find(Some(engine)).ok());
    for endpoint in endpoints.filter(|endpoint| seen.insert(endpoint.address.clone())) {
        match Engine::connect(endpoint).await {
            Ok(engine) => outcomes.extend(
                sweep(&engine, dry_run).await.unwrap_or_else(|error| vec![Err(explain(error))]),
            ),
            Err(failure) => outcomes.push(Err(failure.to_string())),
        }
    }
    outcomes
}

fn is_abandoned(labels: Option<&HashMap<String, String>>) -> bool {
    labels.and_then(|labels| Owner::parse(labels.get(OWNER_LABEL)?)?.is_dead()) == Some(true)
}

async fn sweep(
    engine: &Engine,
    dry_run: bool,
) -> Result<Vec<Result<String, String>>, bollard::errors::Error> {
    let (client, ours) = (&engine.client, HashMap::from([("label", vec![OWNER_LABEL])]));
    let containers = client
        .list_containers(Some(ListContainersOptionsBuilder::new().all(true).filters(&ours).build()))
        .await?;
    let networks = client
        .list_networks(Some(ListNetworksOptionsBuilder::new().filters(&ours).build()))
        .await?;
    let volumes = client
        .list_volumes(Some(ListVolumesOptionsBuilder::new().filters(&ours).build()))
        .await?
        .volumes;
    let containers = containers
        .into_iter()
        .filter(|found| is_abandoned(found.labels.as_ref()))
        .filter_map(|found| found.names?.pop());
    let networks = networks
        .into_iter()
        .filter(|found| is_abandoned(found.labels.as_ref()))
        .filter_map(|found| found.name);
    let volumes = volumes
        .into_iter()
        .flatten()
        .filter(|found| is_abandoned(Some(&found.labels)))
        .map(|found| found.name);
    let things = containers
        .map(|name| ("container", name))
        .chain(networks.map(|name| ("network", name)))
        .chain(volumes.map(|name| ("volume", name)));
    let mut outcomes = Vec::new();
    for (kind, name) in things {
        let name = name.trim_start_matches('/');
        let removed = match kind {
            _ if dry_run => Ok(()),
            "container" => container::remove(client, name).await,
            "network" => network::remove(client, name).await,
            _ => volume::remove(client, name).await,
        };
        outcomes.push(
            removed
                .map(|()| format!("the {kind} {name}"))
                .map_err(|problem| format!("cannot remove the {kind} {name}: {problem}")),
        );
    }
    Ok(outcomes)
}
