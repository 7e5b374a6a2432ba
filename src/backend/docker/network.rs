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
        let described = containers.iter().flat_map(|config| &config.networks);
        let wanted: Vec<_> = described.filter(|(_, network)| !network.external).collect();
        if wanted.iter().any(|(_, network)| is_fixed(network)) {
            wait_for_turn(undo).await;
        }
        let is_imported = containers.first().is_some_and(|measured| measured.import.form.is_some());
        let mut networks = Self { made: IndexMap::new(), notes: Vec::new() };
        for &(name, network) in &wanted {
            if networks.made.contains_key(name) {
                continue;
            }
            let has_fixed_addresses =
                wanted.iter().any(|(other, used)| *other == name && !used.addresses.is_empty());
            let outcome = match create(client, network, keep, undo).await {
                Err(NotMade::SubnetTaken(_)) if is_imported && !has_fixed_addresses => {
                    let note =
                        format!("the subnet of the network `{name}` is in use, so it had another");
                    networks.notes.push(note);
                    let moved = Network { subnets: Vec::new(), ..network.clone() };
                    create(client, &moved, keep, undo).await.map_err(NotMade::into_words)
                }
                Err(NotMade::SubnetTaken(said)) => {
                    Err(format!("{said}. Stop the stack that uses its subnet"))
                }
                outcome => outcome.map_err(NotMade::into_words),
            };
            let made =
                outcome.map_err(|error| format!("cannot make the network `{name}`: {error}"))?;
            networks.made.insert(name.clone(), made);
        }
        Ok(networks)
    }

    pub fn attachments(&self, config: &ContainerConfig) -> Vec<Attachment> {
        // A mode, such as `none` or `host`, takes the place of all networks.
        if config.network.is_some() {
            return Vec::new();
        }
        config.networks.iter().map(|(name, network)| self.attachment(name, network)).collect()
    }

    fn attachment(&self, name: &str, network: &Network) -> Attachment {
        let mut settings =
            EndpointSettings { ipam_config: fixed_addresses(network), ..Default::default() };
        match self.made.get(name) {
            Some(made) if !network.external => {
                settings.aliases = Some(network.aliases.clone());
                Attachment { network: made.clone(), settings }
            }
            // An alias on somebody's own network would draw their traffic to this container.
            _ => Attachment { network: name.into(), settings },
        }
    }
}

fn is_fixed(network: &Network) -> bool {
    !network.subnets.is_empty() || network.driver_opts.contains_key(BRIDGE_NAME)
}

/// The turn lasts until the row is undone.
async fn wait_for_turn(undo: &Undo) {
    let turn = FIXED.lock().await;
    undo.push("let the next row go", async move {
        drop(turn);
        Ok(())
    });
}

fn fixed_addresses(network: &Network) -> Option<EndpointIpamConfig> {
    if network.addresses.is_empty() {
        return None;
    }
    Some(EndpointIpamConfig {
        ipv4_address: network.addresses.iter().find(|address| !address.contains(':')).cloned(),
        ipv6_address: network.addresses.iter().find(|address| address.contains(':')).cloned(),
        ..Default::default()
    })
}

/// Each holds the daemon's own words.
enum NotMade {
    SubnetTaken(String),
    Other(String),
}

impl NotMade {
    fn from_words(said: String) -> Self {
        let is_taken = said.contains("overlaps") || said.contains("already used");
        if is_taken { Self::SubnetTaken(said) } else { Self::Other(said) }
    }

    fn into_words(self) -> String {
        let (Self::SubnetTaken(said) | Self::Other(said)) = self;
        said
    }
}

/// Gives the name under which it was made.
async fn create(
    client: &Docker,
    network: &Network,
    keep: bool,
    undo: &Undo,
) -> Result<String, NotMade> {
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
    let made = Kind::Network.create(client, keep, undo, make).await.map_err(NotMade::from_words)?;
    Ok(made.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attachments(network: Network, mode: Option<&str>) -> Vec<Attachment> {
        let made = [("app".to_owned(), "matrix-1".to_owned())].into();
        let config = ContainerConfig {
            networks: [("app".to_owned(), network)].into(),
            network: mode.map(Into::into),
            ..Default::default()
        };
        Networks { made, notes: Vec::new() }.attachments(&config)
    }

    #[test]
    fn aliases_are_given_only_on_the_rows_own_networks() {
        let aliased = Network { aliases: vec!["db".into()], ..Network::default() };
        let own = attachments(aliased.clone(), None).remove(0);
        assert_eq!(own.network, "matrix-1");
        assert_eq!(own.settings.aliases.unwrap(), ["db"]);

        let users = attachments(Network { external: true, ..aliased }, None).remove(0);
        assert_eq!(users.network, "app");
        assert_eq!(users.settings.aliases, None);
    }

    #[test]
    fn a_mode_takes_the_place_of_networks() {
        assert!(attachments(Network::default(), Some("none")).is_empty());
    }

    #[test]
    fn fixed_addresses_are_sorted_by_family() {
        let addresses = vec!["2001:db8::1".into(), "192.0.2.1".into()];
        let fixed = fixed_addresses(&Network { addresses, ..Network::default() }).unwrap();
        assert_eq!(fixed.ipv4_address.unwrap(), "192.0.2.1");
        assert_eq!(fixed.ipv6_address.unwrap(), "2001:db8::1");
        assert_eq!(fixed_addresses(&Network::default()), None);
    }
}
