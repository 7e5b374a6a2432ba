//! What stands for the outside in a run: a witness, or web servers that the user named.

use std::net::{IpAddr, SocketAddr};

use crate::model::settings::{Settings, host_and_port};
use crate::protocol::Via;
use crate::witness::Protocol;
use crate::witness::client::{Witness, resolve};
use crate::witness::local::Local;

pub struct Outside {
    /// Or why there is none.
    pub witness: Result<Witness, String>,
    /// Addresses for the probe, of servers to compare answers with.
    pub servers: Vec<String>,
    zone: Option<String>,
    local: Option<Local>,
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

/// How a token gets to the witness.
pub struct Route {
    pub addresses: Vec<String>,
    pub protocol: Protocol,
    pub zone: Option<String>,
}

impl Outside {
    pub async fn find(settings: &Settings) -> Self {
        let mut outside = Self {
            witness: Err("no witness was named; --witness would settle it".into()),
            servers: Vec::new(),
            zone: settings.dns_zone.clone(),
            local: None,
            notes: Vec::new(),
        };
        if let Some(place) = &settings.witness {
            outside.witness = outside
                .greet(place)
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

    async fn greet(&mut self, place: &str) -> Result<Witness, String> {
        if place == "local" {
            let local = self.local.insert(Local::start(self.zone.as_deref()).await?);
            let witness = Witness::greet(&local.place).await?;
            let note = "the witness was a network namespace on the host: this tests the host's \
                boundary and no firewall beyond it";
            self.notes.push(note.into());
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
        let on = |scheme: &str, ports: &[u16]| {
            let ports: indexmap::IndexSet<_> =
                [address.port()].into_iter().chain(ports.iter().copied()).collect();
            ports
                .into_iter()
                .map(|port| format!("{scheme}://{}", SocketAddr::new(address.ip(), port)))
                .collect()
        };
        let (addresses, protocol): (Vec<_>, _) = match via {
            Via::Udp => (on("udp", &greeting.udp), Protocol::Udp),
            Via::Icmp if greeting.icmp && address.is_ipv4() => {
                (vec![format!("icmp://{}", address.ip())], Protocol::Icmp)
            }
            Via::Icmp => {
                return Err(
                    "the witness does not see ICMP; run it as root, on an IPv4 address".into()
                );
            }
            Via::Ipv6 if address.is_ipv4() && greeting.ipv6.is_empty() => {
                return Err("the witness has no IPv6 address; give it one with --listen".into());
            }
            Via::Ipv6 if address.is_ipv4() => (
                greeting.ipv6.iter().map(|address| format!("tcp://{address}")).collect(),
                Protocol::Tcp,
            ),
            Via::Dns => (Vec::new(), Protocol::Dns),
            Via::Tcp | Via::Ipv6 | Via::Proxy => (on("tcp", &greeting.tcp), Protocol::Tcp),
        };
        let zone = self
            .zone
            .clone()
            .or(greeting.zone.clone())
            .filter(|zone| via == Via::Dns && crate::witness::is_zone(zone));
        if via == Via::Dns && zone.is_none() {
            return Err("no DNS zone leads to the witness; name one with its --zone".into());
        }
        Ok(Route { addresses, protocol, zone })
    }

    pub async fn close(self) {
        if let Some(local) = self.local {
            local.stop().await;
        }
    }
}
