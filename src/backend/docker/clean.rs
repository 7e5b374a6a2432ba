//! Removes the containers, networks and volumes of runs that are dead.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bollard::Docker;
use bollard::errors::Error;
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
    let mut seen = BTreeSet::new();
    let mut outcomes = Vec::new();
    for name in named.chain(["docker"]) {
        let Ok(endpoint) = Endpoint::find(Some(name)) else { continue };
        if !seen.insert(endpoint.address.clone()) {
            continue;
        }
        match Engine::connect(endpoint).await {
            Ok(engine) => outcomes.extend(sweep(&engine.client, dry_run).await),
            Err(failure) => outcomes.push(Err(failure.to_string())),
        }
    }
    outcomes
}

async fn sweep(client: &Docker, dry_run: bool) -> Vec<Result<String, String>> {
    let all = match labelled(client).await {
        Ok(all) => all,
        Err(error) => return vec![Err(explain(error))],
    };
    let mut outcomes = Vec::new();
    for Labelled { kind, name, .. } in all.into_iter().filter(Labelled::is_abandoned) {
        let what = kind.describe(&name);
        let removed = if dry_run { Ok(()) } else { kind.remove(client, &name).await };
        outcomes.push(match removed {
            Ok(()) => Ok(what),
            Err(why) => Err(format!("cannot remove {what}: {why}")),
        });
    }
    outcomes
}

/// Something that a run has made.
struct Labelled {
    kind: Kind,
    name: String,
    labels: HashMap<String, String>,
}

impl Labelled {
    fn is_abandoned(&self) -> bool {
        let owner = self.labels.get(OWNER_LABEL).and_then(|owner| Owner::parse(owner));
        owner.is_some_and(|owner| owner.is_dead() == Some(true))
    }
}

/// Containers come first, since they hold on to networks and volumes.
async fn labelled(client: &Docker) -> Result<Vec<Labelled>, Error> {
    let ours = HashMap::from([("label", vec![OWNER_LABEL])]);
    let mut all = Vec::new();

    let which = ListContainersOptionsBuilder::new().all(true).filters(&ours).build();
    for container in client.list_containers(Some(which)).await? {
        let Some(name) = container.names.unwrap_or_default().pop() else { continue };
        let name = name.trim_start_matches('/').to_owned();
        let labels = container.labels.unwrap_or_default();
        all.push(Labelled { kind: Kind::Container, name, labels });
    }
    let which = ListNetworksOptionsBuilder::new().filters(&ours).build();
    for network in client.list_networks(Some(which)).await? {
        let Some(name) = network.name else { continue };
        let labels = network.labels.unwrap_or_default();
        all.push(Labelled { kind: Kind::Network, name, labels });
    }
    let which = ListVolumesOptionsBuilder::new().filters(&ours).build();
    for volume in client.list_volumes(Some(which)).await?.volumes.unwrap_or_default() {
        all.push(Labelled { kind: Kind::Volume, name: volume.name, labels: volume.labels });
    }
    Ok(all)
}
