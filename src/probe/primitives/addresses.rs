//! Addresses as text, such as the `tcp://IP:PORT` that `send` takes, and where they lead.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::sockets;
use crate::netlink;
use crate::socket::dns;
use crate::socket::way::Way;

/// A host may have hundreds of addresses. Further ports are tried at so many of each family.
const NEAREST: usize = 3;
/// Where a user-mode network, such as slirp's, puts the host.
const USER_MODE_GATEWAY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 2, 2));
const NAMES_OF_THE_HOST: [&str; 2] = ["host.docker.internal", "host.containers.internal"];

#[derive(Debug, PartialEq)]
pub enum Address<'a> {
    Direct(Way),
    /// A TCP port, at whatever stands for the host in here.
    HostPort(u16),
    /// A further port, at the nearest of the addresses before it.
    AlsoTcp(u16),
    AlsoUdp(u16),
    /// A stream socket, by its path on the host.
    Stream(&'a str),
    /// A datagram socket, likewise.
    Datagram(&'a str),
    AbstractDatagram(&'a str),
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("tcp", text));
        Some(match scheme {
            "tcp" => Self::Direct(Way::Tcp(rest.parse().ok()?)),
            "udp" => Self::Direct(Way::Udp(rest.parse().ok()?)),
            "icmp" => Self::Direct(Way::Icmp(SocketAddr::new(rest.parse().ok()?, 0))),
            "web" => {
                let (address, name) = rest.split_once('/')?;
                Self::Direct(Way::Web(address.parse().ok()?, name.into()))
            }
            "abstract" => Self::Direct(Way::Abstract(rest.into())),
            "host" => Self::HostPort(rest.parse().ok()?),
            "also-tcp" => Self::AlsoTcp(rest.parse().ok()?),
            "also-udp" => Self::AlsoUdp(rest.parse().ok()?),
            "unix" => Self::Stream(rest),
            "unixgram" => {
                rest.strip_prefix('@').map_or(Self::Datagram(rest), Self::AbstractDatagram)
            }
            _ => return None,
        })
    }

    pub fn is_unix(&self) -> bool {
        matches!(
            self,
            Self::Direct(Way::Abstract(_))
                | Self::Stream(_)
                | Self::Datagram(_)
                | Self::AbstractDatagram(_)
        )
    }
}

/// The addresses that stand for the host in here. Any other gateway may be somebody's router.
pub fn host_aliases() -> Vec<IpAddr> {
    let mut aliases = Vec::from_iter(NAMES_OF_THE_HOST.into_iter().filter_map(dns::in_hosts_file));
    for route in netlink::routes().unwrap_or_default() {
        if route.gateway == Some(USER_MODE_GATEWAY) {
            aliases.push(USER_MODE_GATEWAY);
        }
    }
    aliases
}

/// For the address of a service that is not contacted, in whatever form a variable has it.
pub fn may_be_within_reach(address: &str) -> bool {
    if address.is_empty() {
        return false;
    }
    if address.starts_with("unix:") || address.starts_with('/') {
        return sockets::paths_in(address).any(|path| sockets::is_socket(&path));
    }
    let is_local = ["localhost", "127.", "0.0.0.0", "[::"].iter().any(|it| address.contains(it));
    is_local || !netlink::is_isolated()
}

/// Those that stand for the host, and those that share the longest prefix with an address in here.
pub fn nearest(ways: &[Way]) -> Vec<IpAddr> {
    let own = netlink::addresses().unwrap_or_default();
    let aliases = host_aliases();
    let distance = |ip: &IpAddr| own.iter().map(|own| bits(own) ^ bits(ip)).min();
    let mut ips = Vec::from_iter(ways.iter().filter_map(Way::address).map(|at| at.ip()));
    ips.sort_by_key(|ip| (!aliases.contains(ip), distance(ip), *ip));
    ips.dedup();
    let v4 = ips.iter().filter(|ip| ip.is_ipv4()).take(NEAREST);
    let v6 = ips.iter().filter(|ip| ip.is_ipv6()).take(NEAREST);
    v4.chain(v6).copied().collect()
}

fn bits(ip: &IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_address_is_read() {
        let at = "127.0.0.1:80".parse().unwrap();
        let forms = [
            ("127.0.0.1:80", Address::Direct(Way::Tcp(at))),
            ("udp://127.0.0.1:80", Address::Direct(Way::Udp(at))),
            ("web://127.0.0.1:80/a.test", Address::Direct(Way::Web(at, "a.test".into()))),
            ("host://80", Address::HostPort(80)),
            ("also-tcp://80", Address::AlsoTcp(80)),
            ("unixgram://@name", Address::AbstractDatagram("name")),
            ("unixgram:///run/log", Address::Datagram("/run/log")),
        ];
        for (text, address) in forms {
            assert_eq!(Address::parse(text), Some(address));
        }
        for text in ["a.test:80", "host://x", "web://127.0.0.1:80", "ftp://127.0.0.1:21"] {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }
}
