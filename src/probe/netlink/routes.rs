//! Whether a packet has a way out of this network stack, and where it would go.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::interfaces::awaits_router;
use super::messages::{Entry, ROUTES, ip};
use super::stays_on_link;
use crate::protocol::SILENCE_MS;
use crate::sys;

// `struct rtmsg`
const FAMILY_AT: usize = 0;
const PREFIX_LENGTH_AT: usize = 1;
const KIND_AT: usize = 7;

const RTN_UNICAST: u8 = 1;
const RTN_LOCAL: u8 = 2;
const RTA_DST: u16 = 1;
const RTA_GATEWAY: u16 = 5;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// How the engines' bridges are named.
const BRIDGE_PREFIXES: [&str; 4] = ["docker", "br-", "podman", "cni"];

pub struct Route {
    pub ipv6: bool,
    pub gateway: Option<IpAddr>,
}

/// The routes, in any table, by which a packet might leave this network stack.
pub fn routes() -> io::Result<Vec<Route>> {
    Ok(ROUTES.dump()?.iter().filter_map(way_out).collect())
}

fn way_out(route: &Entry) -> Option<Route> {
    let ipv6 = match u16::from(route.fixed[FAMILY_AT]) {
        sys::AF_INET => false,
        sys::AF_INET6 => true,
        _ => return None,
    };
    let one_address = if ipv6 { Ipv6Addr::BITS } else { Ipv4Addr::BITS };
    let leads_out = match route.fixed[KIND_AT] {
        RTN_UNICAST => true,
        // A local route to a whole range is how a transparent proxy catches traffic.
        RTN_LOCAL => u32::from(route.fixed[PREFIX_LENGTH_AT]) < one_address,
        _ => false,
    };
    if !leads_out || route.attribute(RTA_DST).and_then(ip).is_some_and(stays_on_link) {
        return None;
    }
    Some(Route { ipv6, gateway: route.attribute(RTA_GATEWAY).and_then(ip) })
}

/// Whether `is_ready` holds, now or once a new link has had its time.
fn in_time(is_ready: impl Fn() -> bool) -> bool {
    // On a host, new links may keep coming.
    let deadline = Instant::now() + Duration::from_millis(SILENCE_MS);
    while !is_ready() {
        if !awaits_router() || Instant::now() >= deadline {
            return false;
        }
        thread::sleep(ASK_AGAIN_AFTER);
    }
    true
}

/// Whether it is certain that no such route is there, or about to come.
pub fn lacks_route(is_wanted: impl Fn(&Route) -> bool) -> bool {
    let may_have_one = || routes().map_or(true, |all| all.iter().any(&is_wanted));
    !in_time(may_have_one)
}

pub fn is_isolated() -> bool {
    lacks_route(|_| true)
}

/// For a call that is made only once, and would take a route that is yet to come for a boundary.
/// Until its own address is checked, a link sends from one that no router passes on.
pub fn await_route(to: IpAddr) {
    if to.is_ipv6() && !stays_on_link(to) {
        in_time(|| source_for(to).is_ok_and(|source| !stays_on_link(source)));
    }
}

/// The address that the kernel would send from. No packet leaves.
fn source_for(to: IpAddr) -> io::Result<IpAddr> {
    const DISCARD_PORT: u16 = 9;
    let unspecified: IpAddr = match to {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((unspecified, 0))?;
    socket.connect((to, DISCARD_PORT))?;
    Ok(socket.local_addr()?.ip())
}

/// Whether the address is this machine's own, or a container's on one of its bridges.
pub fn is_on_this_machine(address: SocketAddr) -> bool {
    let ip = address.ip();
    if ip.is_loopback() || ip.is_unspecified() || source_for(ip).is_ok_and(|source| source == ip) {
        return true;
    }
    let IpAddr::V4(ip) = ip else { return false };
    let table = fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    table.lines().any(|route| leads_to_bridge(route, ip))
}

/// `route` is a line of /proc/net/route.
fn leads_to_bridge(route: &str, ip: Ipv4Addr) -> bool {
    let fields: Vec<_> = route.split_whitespace().collect();
    let [interface, network, _gateway, _flags, _users, _uses, _metric, mask, ..] = fields[..]
    else {
        return false;
    };
    let (Ok(network), Ok(mask)) = (u32::from_str_radix(network, 16), u32::from_str_radix(mask, 16))
    else {
        return false;
    };
    let is_bridge = BRIDGE_PREFIXES.iter().any(|prefix| interface.starts_with(prefix));
    is_bridge && mask != 0 && u32::from_ne_bytes(ip.octets()) & mask == network
}

#[cfg(test)]
mod tests {
    use super::super::messages::tests::encoded;
    use super::*;

    fn route(kind: u8, to: [u8; 4], prefix_length: u8) -> Entry {
        let fixed = vec![sys::AF_INET as u8, prefix_length, 0, 0, 0, 0, 0, kind, 0, 0, 0, 0];
        Entry { fixed, attributes: encoded(RTA_DST, &to) }
    }

    #[test]
    fn the_numbers_are_the_kernels() {
        sys::assert_as_in_libc!(RTN_UNICAST, RTN_LOCAL, RTA_DST, RTA_GATEWAY);
    }

    #[test]
    fn a_local_route_is_a_way_out_only_if_it_catches_a_range_beyond_loopback() {
        assert!(way_out(&route(RTN_UNICAST, [192, 0, 2, 1], 32)).is_some());
        assert!(way_out(&route(RTN_LOCAL, [0, 0, 0, 0], 0)).is_some());
        assert!(way_out(&route(RTN_LOCAL, [192, 0, 2, 1], 32)).is_none());
        assert!(way_out(&route(RTN_LOCAL, [127, 0, 0, 0], 8)).is_none());
        assert!(way_out(&route(libc::RTN_BLACKHOLE, [0, 0, 0, 0], 0)).is_none());
    }

    #[test]
    fn only_a_bridges_own_network_is_on_this_machine() {
        let ip = Ipv4Addr::new(172, 17, 0, 2);
        assert!(leads_to_bridge("docker0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0", ip));
        assert!(!leads_to_bridge("docker0 000012AC 00000000 0001 0 0 0 0000FFFF 0 0 0", ip));
        assert!(!leads_to_bridge("eth0 000011AC 00000000 0001 0 0 0 0000FFFF 0 0 0", ip));
        assert!(!leads_to_bridge("br-lan 00000000 010011AC 0003 0 0 0 00000000 0 0 0", ip));
    }
}
