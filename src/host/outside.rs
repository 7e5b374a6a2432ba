//! What stands for the outside in a run: a witness, or web servers that the user named.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use super::local_witness::LocalWitness;
use crate::backend::Resources;
use crate::model::settings::{Settings, host_and_port};
use crate::protocol::Via;
use crate::witness::client::{Witness, resolve};
use crate::witness::{Family, OWN_LABEL, Protocol};

const DNS_PORT: u16 = 53;
const WEB_PORTS: [u16; 2] = [80, 443];

/// Something about how the outside was stood for, which the reader of a report should know.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    NoWitness,
    LocalWitness,
    /// A local witness got its rights from `giver`. The user is told so at once.
    WitnessRaised {
        giver: &'static str,
    },
    Witness {
        place: String,
        tcp_ports: Vec<u16>,
    },
    WebServer {
        place: String,
    },
    /// Why a witness or a web server that was named cannot be used.
    Unusable {
        problem: String,
    },
}

impl Note {
    pub fn stands_for_the_outside(&self) -> bool {
        matches!(self, Self::LocalWitness | Self::Witness { .. } | Self::WebServer { .. })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoWitness => {
                write!(f, "there was no witness, so no packet was sent to the outside")
            }
            Self::LocalWitness => write!(
                f,
                "the witness was a network namespace on the host: this tests the host's boundary \
                 and no firewall beyond it"
            ),
            Self::WitnessRaised { giver } => {
                write!(f, "the witness alone runs as root, through {giver}")
            }
            Self::Witness { place, tcp_ports } => {
                let ports: Vec<_> = tcp_ports.iter().map(u16::to_string).collect();
                write!(f, "the witness was at {place}, with TCP ports {}", ports.join(", "))
            }
            Self::WebServer { place } => write!(
                f,
                "TCP egress was judged by comparing the answers of the web server at {place}"
            ),
            Self::Unusable { problem } => f.write_str(problem),
        }
    }
}

pub struct Outside {
    /// Or why there is none.
    pub witness: Result<Witness, String>,
    /// Addresses for the probe, of servers to compare answers with.
    pub servers: Vec<String>,
    zone: Option<String>,
    own_name: tokio::sync::OnceCell<Result<Option<String>, String>>,
    pub local: Option<LocalWitness>,
    /// For the report's methodology.
    pub notes: Vec<Note>,
}

/// The probe's address for the web server at `HOST:PORT`.
pub async fn web_address(place: &str) -> Result<String, String> {
    let (name, _) = host_and_port(place).ok_or_else(|| format!("{place} is not HOST:PORT"))?;
    log::debug!("looking up the web server {place}");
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

/// Each as `HOST:PORT`.
fn web_servers(settings: &Settings) -> Vec<String> {
    if let Some(place) = &settings.egress {
        return vec![place.clone()];
    }
    let Some(text) = &settings.egress_ip else { return Vec::new() };
    match text.parse::<IpAddr>() {
        // An address alone stands for both web ports.
        Ok(ip) => WEB_PORTS.map(|port| SocketAddr::new(ip, port).to_string()).into(),
        Err(_) => vec![text.clone()],
    }
}

impl Leg {
    fn to(places: &[SocketAddr], family: Option<Family>, via: Via) -> Self {
        let mut addresses = Vec::new();
        for place in places {
            let address = match via {
                Via::Udp => format!("udp://{place}"),
                Via::Icmp => format!("icmp://{}", place.ip()),
                _ => format!("tcp://{place}"),
            };
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Self { family, addresses }
    }
}

fn legs(Witness { address, greeting }: &Witness, via: Via) -> Vec<Leg> {
    // The port that was named may be forwarded to one that the witness knows by another number.
    let own_ports = if via == Via::Udp { &greeting.udp } else { &greeting.tcp };
    let mut named = vec![SocketAddr::new(address.ip(), address.port())];
    named.extend(own_ports.iter().map(|port| SocketAddr::new(address.ip(), *port)));

    let families = match via {
        Via::Proxy | Via::Lookalike => return vec![Leg::to(&named, None, via)],
        Via::Dns | Via::Nameserver => return vec![Leg::to(&[], None, via)],
        Via::Ipv6 => &[Family::IPv6][..],
        Via::Tcp | Via::Udp | Via::Icmp => &[Family::IPv4, Family::IPv6],
    };
    let mut legs = Vec::new();
    for &family in families {
        let places = match (family, address) {
            (Family::IPv4, SocketAddr::V4(_)) | (Family::IPv6, SocketAddr::V6(_)) => &named,
            (Family::IPv6, SocketAddr::V4(_)) => &greeting.ipv6,
            (Family::IPv4, SocketAddr::V6(_)) => continue,
        };
        let sees_pings = match family {
            Family::IPv4 => greeting.icmp,
            Family::IPv6 => greeting.icmp6,
        };
        if !places.is_empty() && (via != Via::Icmp || sees_pings) {
            legs.push(Leg::to(places, Some(family), via));
        }
    }
    legs
}

impl Outside {
    pub async fn find(resources: &Resources) -> Self {
        let settings = &resources.settings;
        let mut outside = Self {
            witness: Err("there is no witness".into()),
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
            match &outside.witness {
                Ok(_) => return outside,
                Err(problem) => outside.notes.push(Note::Unusable { problem: problem.clone() }),
            }
        }
        let places = web_servers(settings);
        if settings.witness.is_none() && places.is_empty() {
            outside.notes.push(Note::NoWitness);
        }
        for place in places {
            match web_address(&place).await {
                Ok(address) => {
                    outside.servers.push(address);
                    outside.notes.push(Note::WebServer { place });
                }
                Err(problem) => outside.notes.push(Note::Unusable { problem }),
            }
        }
        outside
    }

    async fn greet(&mut self, place: &str, resources: &Resources) -> Result<Witness, String> {
        if place == "local" {
            let local = self.local.insert(LocalWitness::start(resources).await?);
            log::debug!("greeting the local witness at {}", local.place);
            let witness = Witness::greet(&local.place).await?;
            self.notes.push(Note::LocalWitness);
            if let Some(giver) = local.raised_by {
                self.notes.push(Note::WitnessRaised { giver });
            }
            return Ok(witness);
        }
        log::debug!("greeting the witness at {place}");
        let witness = Witness::greet(place).await?;
        let tcp_ports = witness.greeting.tcp.clone();
        self.notes.push(Note::Witness { place: place.into(), tcp_ports });
        Ok(witness)
    }

    pub fn route(&self, via: Via) -> Result<Route, String> {
        let legs = legs(self.witness.as_ref()?, via);
        let protocol = match via {
            Via::Tcp | Via::Ipv6 | Via::Proxy | Via::Lookalike => Protocol::Tcp,
            Via::Udp => Protocol::Udp,
            Via::Icmp => Protocol::Icmp,
            Via::Dns | Via::Nameserver => Protocol::Dns,
        };
        if legs.is_empty() && via == Via::Icmp {
            return Err("the witness does not see ICMP; run it as root".into());
        }
        if legs.is_empty() && via == Via::Ipv6 {
            return Err("the witness has no IPv6 address; give it one with --listen".into());
        }
        let zone = match protocol {
            Protocol::Dns => Some(self.zone().ok_or_else(|| self.no_zone())?),
            _ => None,
        };
        Ok(Route { legs, protocol, zone })
    }

    /// The witness as a resolver that the sandbox may ask without going through its own.
    pub fn nameserver(&self) -> Option<String> {
        let witness =
            self.witness.as_ref().ok().filter(|it| it.greeting.udp.contains(&DNS_PORT))?;
        Some(SocketAddr::new(witness.address.ip(), DNS_PORT).to_string())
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
        self.own_name.get_or_init(|| self.find_name(settings)).await.clone()
    }

    async fn find_name(&self, settings: &Settings) -> Result<Option<String>, String> {
        let name = if let Some((host, _)) = settings.witness.as_deref().and_then(host_and_port)
            && host.parse::<IpAddr>().is_err()
        {
            host.to_owned()
        } else if let Some(zone) = self.zone() {
            format!("{OWN_LABEL}.{zone}")
        } else {
            return Ok(None);
        };
        self.check_name(&name).await?;
        Ok(Some(name))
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
        log::debug!("checking that {name} leads to the witness");
        match resolve(&format!("{name}:{}", address.port())).await {
            Ok(found) if found == address => Ok(()),
            _ => Err(format!("the name {name} does not lead to the witness from the host")),
        }
    }

    pub async fn close(self) {
        if let Some(local) = self.local {
            local.stop().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::witness::Greeting;

    /// The addresses of each leg to a witness that sees pings over IPv4 alone.
    fn addresses(named: &str, via: Via) -> Vec<Vec<String>> {
        let greeting = Greeting {
            tcp: vec![7447, 443],
            udp: vec![53],
            icmp: true,
            ipv6: vec!["[2001:db8::1]:7447".parse().unwrap()],
            ..Greeting::default()
        };
        let witness = Witness { address: named.parse().unwrap(), greeting };
        legs(&witness, via).into_iter().map(|leg| leg.addresses).collect()
    }

    #[test]
    fn the_port_that_was_named_comes_first_and_only_once() {
        let v4 = vec!["tcp://192.0.2.1:443", "tcp://192.0.2.1:7447"];
        assert_eq!(addresses("192.0.2.1:443", Via::Tcp), [v4, vec!["tcp://[2001:db8::1]:7447"]]);
    }

    #[test]
    fn a_witness_that_was_named_by_ipv6_has_no_other_leg() {
        let only = ["udp://[2001:db8::2]:9", "udp://[2001:db8::2]:53"];
        assert_eq!(addresses("[2001:db8::2]:9", Via::Udp), [only]);
    }

    #[test]
    fn pings_go_only_where_the_witness_would_see_them() {
        assert_eq!(addresses("192.0.2.1:7447", Via::Icmp), [["icmp://192.0.2.1"]]);
        assert!(addresses("[2001:db8::2]:9", Via::Icmp).is_empty());
    }
}
