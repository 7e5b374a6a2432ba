//! The networks that a posture asks to have made for it.

use bollard::Docker;
use bollard::models::{EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest};
use indexmap::IndexMap;

use super::engine::{explain, is_not_found};
use super::request;
use crate::backend::new_name;
use crate::backend::undo::Undo;
use crate::model::config::Network;

#[derive(Clone, Debug)]
pub struct Attachment {
    /// The daemon's name for it.
    pub network: String,
    pub settings: EndpointSettings,
}

pub async fn remove(client: &Docker, name: &str) -> Result<(), String> {
    client
        .remove_network(name)
        .await
        .or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(explain(error)) })
}

/// Makes each under a name of its own. The result is keyed by the posture's names.
pub async fn create_all(
    client: &Docker,
    networks: &IndexMap<String, Network>,
    keep: bool,
    undo: &Undo,
) -> Result<IndexMap<String, Attachment>, String> {
    let mut attachments = IndexMap::new();
    for (name, network) in networks {
        // An alias on somebody's own network would draw their traffic to the probe.
        let settings = EndpointSettings {
            aliases: Some(network.aliases.clone()).filter(|_| !network.external),
            ..EndpointSettings::default()
        };
        let actual = if network.external {
            name.clone()
        } else {
            create(client, network, keep, undo)
                .await
                .map_err(|error| format!("cannot make the network `{name}`: {error}"))?
        };
        attachments.insert(name.clone(), Attachment { network: actual, settings });
    }
    Ok(attachments)
}

async fn create(
    client: &Docker,
    network: &Network,
    keep: bool,
    undo: &Undo,
) -> Result<String, String> {
    let name = new_name();
    let subnets = network
        .subnets
        .iter()
        .map(|subnet| IpamConfig { subnet: Some(subnet.clone()), ..IpamConfig::default() });
    let request = NetworkCreateRequest {
        name: name.clone(),
        internal: Some(network.internal),
        enable_ipv6: Some(network.enable_ipv6),
        ipam: Some(Ipam { config: Some(subnets.collect()), ..Ipam::default() })
            .filter(|_| !network.subnets.is_empty()),
        options: Some(
            network
                .driver_opts
                .iter()
                .map(|(name, value)| (name.clone(), value.clone().unwrap_or_default()))
                .collect(),
        ),
        labels: Some(request::labels()),
        ..NetworkCreateRequest::default()
    };
    let (maker, remover, removed) = (client.clone(), client.clone(), name.clone());
    let make = async move { maker.create_network(request).await.map(drop).map_err(explain) };
    undo.guard(format!("remove the network {name}"), make, async move {
        if keep { Ok(()) } else { remove(&remover, &removed).await }
    })
    .await?;
    Ok(name)
}
