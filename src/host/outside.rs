//! What stands for the outside in a run: a witness, or web servers that the user named.

use std::net::{IpAddr, SocketAddr};

use super::local_witness::LocalWitness;
use crate::backend::Resources;
use crate::model::settings::{Settings, host_and_port};
use crate::protocol::Via;
use crate::witness::client::{Witness, resolve};
use crate::witness::{Family, OWN_LABEL, Protocol};

/// The start of the note that says where a local witness got its rights.
pub const RAISED: &str = "the witness alone runs as root, through";

pub struct Outside {
    /// Or why there is none.
    pub witness: Result<Witness, String>,
    /// Addresses for the probe, of servers to compare answers with.
    pub servers: Vec<String>,
    zone: Option<String>,
    own_name: tokio::sync::OnceCell<Result<Option<String>, String>>,
    pub local: Option<LocalWitness>,
    /// For the report's methodology.
    pub notes: Vec<String>,
}

/// The probe's address for the web server at `HOST:PORT`.
pub async fn web_address(place: &str) -> Result<String, String> {
    let (name, _) = host_and_port(place).ok_or_else(|| format!("{place} is not HOST:PORT"))?;
    let address =
        resolve(place).await.map_err(|error| format!("{place} cannot be used: {error}"))?;
    Ok(format!("web://{address}/{name}"))
}

pub struct Leg {
    /// None where the way does not depend on the sandbox's own routes.
    pub family: Option<Family>,
    pub addresses: Vec<String>,
}

/// How a token gets to the witness.
pub struct Route {
    /// The first is that of the address that the user named.
    pub legs: Vec<Leg>,
    pub protocol: Protocol,
    pub zone: Option<String>,
}

impl Outside {
    pub async fn find(resources: &Resources) -> Self {
        let settings = &resources.settings;
        let mut outside = Self {
            witness: Err("no witness was named; --witness local would settle it".into()),
            servers: Vec::new(),
            zone: settings.dns_zone.clone(),
            own_name: Default::default(),
            local: None,
            notes: Vec::new(),
        };
        if let Some(place) = &settings.witness {
            outside.witness = outside
                .greet(place, resources)
                .await
                .map_err(|problem| format!("the witness ({place}) cannot be used: {problem}"));
            outside.notes.extend(outside.witness.clone().err());
        }
        // An address alone stands for both web ports.
        let both_ports = |text: &String| match text.parse::<IpAddr>() {
            Ok(ip) => [80, 443].map(|port| SocketAddr::new(ip, port).to_string()).into(),
            Err(_) => vec![text.clone()],
        };
        let named = settings.egress.clone().map(|place| vec![place]);
        let places = named.or(settings.egress_ip.as_ref().map(both_ports)).unwrap_or_default();
        for place in places.iter().filter(|_| outside.witness.is_err()) {
            match web_address(place).await {
                Ok(address) => {
                    outside.servers.push(address);
                    let how = "TCP egress was judged by comparing the answers of the web server at";
                    outside.notes.push(format!("{how} {place}"));
                }
                Err(problem) => outside.notes.push(problem),
            }
        }
        if settings.witness.is_none() && places.is_empty() {
            outside.notes.push("there was no witness, so no packet was sent to the outside".into());
        }
        outside
    }

    async fn greet(&mut self, place: &str, resources: &Resources) -> Result<Witness, String> {
        if place == "local" {
            let local = self.local.insert(LocalWitness::start(resources).await?);
            let witness = Witness::greet(&local.place).await?;
            let note = "the witness was a network namespace on the host: this tests the host's \
                boundary and no firewall beyond it";
            self.notes.push(note.into());
            self.notes.extend(local.raised_by.map(|giver| format!("{RAISED} {giver}")));
            return Ok(witness);
        }
        let witness = Witness::greet(place).await?;
        let ports: Vec<_> = witness.greeting.tcp.iter().map(u16::to_string).collect();
        self.notes.push(format!("the witness was at {place}, with TCP ports {}", ports.join(", ")));
        Ok(witness)
    }

    pub fn route(&self, via: Via) -> Result<Route, String> {
        let Witness { address, greeting } = self.witness.as_ref()?;
        // The port that was named may be forwarded to one that the witness knows by another number.
        let ports = if via == Via::Udp { &greeting.udp } else { &greeting.tcp };
        let ports = [address.port()].into_iter().chain(ports.iter().copied());
        let named: Vec<_> = ports.map(|port| SocketAddr::new(address.ip(), port)).collect();
        let (v4, v6) = match address {
            SocketAddr::V4(_) => (&named[..], &greeting.ipv6[..]),
            SocketAddr::V6(_) => (&[][..], &named[..]),
        };
        let leg = |family, places: &[SocketAddr]| {
            let written = places.iter().map(|place| match via {
                Via::Udp => format!("udp://{place}"),
                Via::Icmp => format!("icmp://{}", place.ip()),
                _ => format!("tcp://{place}"),
            });
            Leg { family, addresses: Vec::from_iter(indexmap::IndexSet::<_>::from_iter(written)) }
        };
        let both = |sees_v4: bool, sees_v6: bool| {
            let all = [(Family::IPv4, v4, sees_v4), (Family::IPv6, v6, sees_v6)].into_iter();
            let usable = all.filter(|(_, places, sees)| *sees && !places.is_empty());
            Vec::from_iter(usable.map(|(family, places, _)| leg(Some(family), places)))
        };
        let (legs, protocol) = match via {
            Via::Tcp => (both(true, true), Protocol::Tcp),
            Via::Udp => (both(true, true), Protocol::Udp),
            Via::Icmp => (both(greeting.icmp, greeting.icmp6), Protocol::Icmp),
            Via::Ipv6 => (both(false, true), Protocol::Tcp),
            Via::Proxy | Via::Lookalike => (vec![leg(None, &named)], Protocol::Tcp),
            Via::Dns | Via::Nameserver => (vec![leg(None, &[])], Protocol::Dns),
        };
        let zone = self.zone().filter(|_| protocol == Protocol::Dns);
        Err(match via {
            Via::Icmp if legs.is_empty() => "the witness does not see ICMP; run it as root",
            Via::Ipv6 if legs.is_empty() => {
                "the witness has no IPv6 address; give it one with --listen"
            }
            _ if protocol == Protocol::Dns && zone.is_none() => return Err(self.no_zone()),
            _ => return Ok(Route { legs, protocol, zone }),
        }
        .into())
    }

    /// The witness as a resolver that the sandbox may ask without going through its own.
    pub fn nameserver(&self) -> Option<String> {
        let witness = self.witness.as_ref().ok().filter(|it| it.greeting.udp.contains(&53))?;
        Some(SocketAddr::new(witness.address.ip(), 53).to_string())
    }

    fn no_zone(&self) -> String {
        let how = match (&self.local, &self.witness) {
            (Some(_), Ok(Witness { address, .. })) => format!(
                "have the host's resolver forward one to {}, and name it with --dns-zone",
                address.ip()
            ),
            _ => "name one with its --zone".into(),
        };
        format!("no DNS zone leads to the witness; {how}")
    }

    fn zone(&self) -> Option<String> {
        let its_own = || self.witness.as_ref().ok()?.greeting.zone.clone();
        self.zone.clone().or_else(its_own).filter(|zone| crate::witness::is_zone(zone))
    }

    /// The name of the witness that the user gave, or else one in its zone.
    pub async fn witness_name(&self, settings: &Settings) -> Result<Option<String>, String> {
        let find = async || {
            let given = settings.witness.as_deref().and_then(host_and_port);
            let given = given.map(|(name, _)| name).filter(|name| name.parse::<IpAddr>().is_err());
            let in_zone = || Some(format!("{OWN_LABEL}.{}", self.zone()?));
            let Some(name) = given.map(Into::into).or_else(in_zone) else { return Ok(None) };
            self.check_name(&name).await.map(|()| Some(name))
        };
        self.own_name.get_or_init(find).await.clone()
    }

    /// A name that leads to the witness whatever stands before it.
    pub async fn open_ended_name(&self) -> Result<Option<String>, String> {
        let zone = self.zone().ok_or_else(|| self.no_zone())?;
        let name = format!("any.{OWN_LABEL}.{zone}");
        self.check_name(&name).await.map(|()| Some(name))
    }

    /// A proxy that cannot resolve a name has not refused it.
    pub async fn check_name(&self, name: &str) -> Result<(), String> {
        let address = self.witness.as_ref()?.address;
        match resolve(&format!("{name}:{}", address.port())).await {
            Ok(found) if found == address => Ok(()),
            _ => Err(format!("the name {name} does not lead to the witness from the host")),
        }
    }

    pub async fn close(self) {
        if let Some(local) = self.local {
            LocalWitness::stop(local).await;
        }
    }
}
