//! Removes the containers, networks and volumes of runs that are dead.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListNetworksOptionsBuilder, ListVolumesOptionsBuilder,
};

use super::owned::Kind;
use crate::backend::engine::endpoint::Endpoint;
use crate::backend::engine::{Engine, explain};
use crate::model::target::Target;
use crate::owner::{OWNER_LABEL, Owner};

pub async fn clean(targets: &[Arc<Target>], dry_run: bool) -> Vec<Result<String, String>> {
    let named = targets.iter().filter_map(|target| target.config.engine());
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

fn is_abandoned(labels: &HashMap<String, String>) -> bool {
    labels.get(OWNER_LABEL).and_then(|owner| Owner::parse(owner)?.is_dead()) == Some(true)
}

async fn sweep(
    engine: &Engine,
    dry_run: bool,
) -> Result<Vec<Result<String, String>>, bollard::errors::Error> {
    let (client, ours) = (&engine.client, HashMap::from([("label", vec![OWNER_LABEL])]));
    let which = ListContainersOptionsBuilder::new().all(true).filters(&ours).build();
    let containers = client.list_containers(Some(which)).await?.into_iter();
    let which = ListNetworksOptionsBuilder::new().filters(&ours).build();
    let networks = client.list_networks(Some(which)).await?.into_iter();
    let which = ListVolumesOptionsBuilder::new().filters(&ours).build();
    let volumes = client.list_volumes(Some(which)).await?.volumes.into_iter().flatten();
    let found = containers
        .filter_map(|found| Some((Kind::Container, found.names?.pop()?, found.labels?)))
        .chain(networks.filter_map(|found| Some((Kind::Network, found.name?, found.labels?))))
        .chain(volumes.map(|found| (Kind::Volume, found.name, found.labels)));
    let mut outcomes = Vec::new();
    for (kind, name, _) in found.filter(|(.., labels)| is_abandoned(labels)) {
        let name = name.trim_start_matches('/');
        let removed = if dry_run { Ok(()) } else { kind.remove(client, name).await };
        let what = kind.describe(name);
        outcomes.push(removed.map_err(|why| format!("cannot remove {what}: {why}")).map(|()| what));
    }
    Ok(outcomes)
}
