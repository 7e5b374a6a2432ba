//! The networks that a posture asks to have made for it.

use bollard::Docker;
use bollard::models::{
    EndpointIpamConfig, EndpointSettings, Ipam, IpamConfig, NetworkCreateRequest,
};
use indexmap::IndexMap;
use tokio::sync::Mutex;

use super::owned::{self, Kind};
use crate::backend::undo::Undo;
use crate::model::config::ContainerConfig;
use crate::model::resources::{Network, Pool};

const BRIDGE_NAME: &str = "com.docker.network.bridge.name";

#[derive(Clone, Debug)]
pub struct Attachment {
    /// The daemon's name for it.
    pub network: String,
    pub settings: EndpointSettings,
}

/// Two networks cannot have one subnet, so the rows that name theirs take turns.
static FIXED: Mutex<()> = Mutex::const_new(());

/// The networks of one row. Each is made under a name of its own.
pub struct Networks {
    /// By the posture's names.
    made: IndexMap<String, String>,
    pub notes: Vec<String>,
}

impl Networks {
    /// Of two containers that describe one network, the first is followed.
    pub async fn create(
        client: &Docker,
        containers: &[&ContainerConfig],
        keep: bool,
        undo: &Undo,
    ) -> Result<Self, String> {
        let described = || containers.iter().flat_map(|config| &config.networks);
        let wanted = || described().filter(|(_, network)| !network.external);
        let is_fixed = |network: &Network| {
            !network.subnets.is_empty() || network.driver_opts.contains_key(BRIDGE_NAME)
        };
        if wanted().any(|(_, network)| is_fixed(network)) {
            let turn = FIXED.lock().await;
            undo.push("let the next row go", async move {
                drop(turn);
                Ok(())
            });
        }
        let mut networks = Self { made: IndexMap::new(), notes: Vec::new() };
        for (name, network) in wanted() {
            if networks.made.contains_key(name) {
                continue;
            }
            let can_move = containers[0].import.form.is_some()
                && wanted().all(|(other, used)| other != name || used.addresses.is_empty());
            let outcome = match create(client, network, keep, undo).await {
                Err(error) if is_taken(&error) && can_move => {
                    let note =
                        format!("the subnet of the network `{name}` is in use, so it had another");
                    networks.notes.push(note);
                    let moved = Network { subnets: Vec::new(), ..network.clone() };
                    create(client, &moved, keep, undo).await
                }
                Err(error) if is_taken(&error) => {
                    Err(format!("{error}. Stop the stack that uses its subnet"))
                }
                outcome => outcome,
            };
            let made =
                outcome.map_err(|error| format!("cannot make the network `{name}`: {error}"))?;
            networks.made.insert(name.clone(), made);
        }
        Ok(networks)
    }

    pub fn attachments(&self, config: &ContainerConfig) -> Vec<Attachment> {
        let attach = |(name, network): (&String, &Network)| {
            let address = |v6: bool| {
                network.addresses.iter().find(|address| address.contains(':') == v6).cloned()
            };
            let fixed = EndpointIpamConfig {
                ipv4_address: address(false),
                ipv6_address: address(true),
                ..Default::default()
            };
            let made = self.made.get(name).filter(|_| !network.external);
            let settings = EndpointSettings {
                // An alias on somebody's own network would draw their traffic to this container.
                aliases: made.map(|_| network.aliases.clone()),
                ipam_config: (!network.addresses.is_empty()).then_some(fixed),
                ..EndpointSettings::default()
            };
            Attachment { network: made.unwrap_or(name).clone(), settings }
        };
        config.networks.iter().filter(|_| config.network.is_none()).map(attach).collect()
    }
}

fn is_taken(error: &str) -> bool {
    ["overlaps", "already used"].iter().any(|words| error.contains(words))
}

async fn create(
    client: &Docker,
    network: &Network,
    keep: bool,
    undo: &Undo,
) -> Result<String, String> {
    let subnets = network.subnets.iter().map(|subnet| {
        let Pool { gateway, ip_range } = network.pools.get(subnet).cloned().unwrap_or_default();
        IpamConfig { subnet: Some(subnet.clone()), gateway, ip_range, ..IpamConfig::default() }
    });
    let ipam = Ipam { config: Some(subnets.collect()), ..Ipam::default() };
    let options = network.driver_opts.clone().into_iter();
    let wanted = NetworkCreateRequest {
        internal: Some(network.internal),
        enable_ipv6: Some(network.enable_ipv6),
        ipam: (!network.subnets.is_empty()).then_some(ipam),
        options: Some(options.map(|(name, value)| (name, value.unwrap_or_default())).collect()),
        labels: owned::labels(),
        ..NetworkCreateRequest::default()
    };
    let make = async move |client: Docker, name| {
        client.create_network(NetworkCreateRequest { name, ..wanted }).await
    };
    Ok(Kind::Network.create(client, keep, undo, make).await?.0)
}
