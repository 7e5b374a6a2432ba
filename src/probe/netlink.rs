//! The kernel's own lists of interfaces, addresses and routes. /sys may be another namespace's.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use crate::protocol::SILENCE_MS;
use crate::{socket, sys};

const UP: u32 = 1;
const LOOPBACK: u32 = 8;

/// Devices that loading a tunnel module adds to every namespace. They lead nowhere while down.
const IDLE_TUNNELS: &[&str] =
    &["tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0"];

pub struct Interface {
    pub name: String,
    flags: u32,
}

impl Interface {
    pub fn is_loopback(&self) -> bool {
        self.flags & LOOPBACK != 0
    }

    pub fn is_idle_tunnel(&self) -> bool {
        self.flags & UP == 0 && IDLE_TUNNELS.contains(&self.name.as_str())
    }
}

/// The bodies of the messages that answer a dump request.
fn dump(request: u16, body_size: usize) -> io::Result<Vec<Vec<u8>>> {
    let mut channel = sys::socket(sys::AF_NETLINK, sys::SOCK_RAW, 0)?;
    let mut message = (16 + body_size as u32).to_ne_bytes().to_vec();
    message.extend([request, 0x301].map(u16::to_ne_bytes).concat());
    message.resize(16 + body_size, 0);
    channel.write_all(&message)?;
    let mut bodies = Vec::new();
    loop {
        let packet = socket::receive(&channel, Duration::from_secs(2))?;
        let mut rest = packet.as_slice();
        while let Some(header) = rest.first_chunk::<16>() {
            let length = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]) as usize;
            match (u16::from_ne_bytes([header[4], header[5]]), rest.get(16..length)) {
                (3, _) => return Ok(bodies),
                (2, _) | (_, None) => return Err(io::Error::other("netlink refused the request")),
                (_, Some(body)) => bodies.extend((body.len() >= body_size).then(|| body.to_vec())),
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        if packet.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let header = attributes.first_chunk::<4>()?;
        let length = usize::from(u16::from_ne_bytes([header[0], header[1]]));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes([header[2], header[3]]) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn stays_on_link(address: IpAddr) -> bool {
    address.is_loopback()
        || address.is_multicast()
        || matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
}

pub fn interfaces() -> io::Result<Vec<Interface>> {
    let describe = |body: &Vec<u8>| {
        let name = String::from_utf8_lossy(attribute(&body[16..], 3).unwrap_or(b"unnamed"));
        let flags = u32::from_ne_bytes([body[8], body[9], body[10], body[11]]);
        Interface { name: name.trim_end_matches('\0').to_owned(), flags }
    };
    let listed = dump(18, 16).map(|bodies| bodies.iter().map(describe).collect());
    listed.or_else(|_| interfaces_without_netlink())
}

fn interfaces_without_netlink() -> io::Result<Vec<Interface>> {
    // The table belongs to the reader's own namespace, and holds names at any index.
    let path = std::path::Path::new("/proc/self/net/dev");
    let table = std::fs::read_to_string(path).ok().filter(|_| crate::files::is_in_proc(path));
    let socket = sys::socket(sys::AF_UNIX, sys::SOCK_DGRAM, 0).ok();
    let by_index = (1..=4096).filter_map(|index| sys::interface(socket.as_ref()?, index).ok());
    let asked: Vec<_> = by_index.map(|(name, flags)| Interface { name, flags }).collect();
    let Some(table) = table else {
        // A scan of low indexes can show that there is an interface, but never that there is none.
        let conclusive = asked.iter().any(|found| !found.is_loopback() && !found.is_idle_tunnel());
        return conclusive.then_some(asked).ok_or(io::Error::other("netlink and /proc are shut"));
    };
    let describe = |line: &str| {
        let name = line.split_once(':')?.0.trim().to_owned();
        let assumed = if name == "lo" { LOOPBACK } else { 0 };
        let known = asked.iter().find(|found| found.name == name);
        Some(Interface { flags: known.map_or(assumed, |found| found.flags), name })
    };
    Ok(table.lines().filter_map(describe).collect())
}

/// The addresses at which another machine or namespace could reach this one.
pub fn addresses() -> io::Result<Vec<IpAddr>> {
    let own = |body: &Vec<u8>| ip(attribute(&body[8..], 2).or(attribute(&body[8..], 1))?);
    Ok(dump(22, 8)?.iter().filter_map(own).filter(|address| !stays_on_link(*address)).collect())
}

pub struct Route {
    pub ipv6: bool,
    pub gateway: Option<IpAddr>,
}

/// The routes, in any table, by which a packet might leave this network stack.
pub fn routes() -> io::Result<Vec<Route>> {
    const UNICAST: u8 = 1;
    const LOCAL: u8 = 2;
    let describe = |body: &Vec<u8>| {
        let (family, prefix, kind) = (u16::from(body[0]), body[1], body[7]);
        let ipv6 = family == sys::AF_INET6;
        // A local route to a whole range is how a transparent proxy catches traffic.
        let leads_out = kind == UNICAST || kind == LOCAL && prefix < if ipv6 { 128 } else { 32 };
        let on_link = attribute(&body[12..], 1).and_then(ip).is_some_and(stays_on_link);
        ((ipv6 || family == sys::AF_INET) && leads_out && !on_link)
            .then(|| Route { ipv6, gateway: attribute(&body[12..], 5).and_then(ip) })
    };
    Ok(dump(26, 12)?.iter().filter_map(describe).collect())
}

/// Whether a link is so new that a router may still be about to give it an IPv6 route.
pub fn awaits_router() -> bool {
    let word = |all: &[u8], index: usize| {
        all.get(4 * index..)?.first_chunk().copied().map(u32::from_ne_bytes)
    };
    let is_waiting = |body: &Vec<u8>| {
        let ipv6 = attribute(attribute(&body[16..], 26)?, sys::AF_INET6)?;
        let (settings, changed) = (attribute(ipv6, 2)?, word(attribute(ipv6, 5)?, 1)?);
        let [forwarding, accept_ra, autoconf, disable_ipv6] =
            [0, 3, 5, 26].map(|index| word(settings, index));
        let is_bridge_port = attribute(&body[16..], 10).is_some();
        // A link that forwards heeds routers only if `accept_ra` is 2.
        let heeds = accept_ra? > forwarding?.min(1) && autoconf? != 0;
        let listens = heeds && disable_ipv6? == 0 && !is_bridge_port;
        // The link's clock wraps, and may run a little ahead.
        let age = (sys::time_awake().ok()?.wrapping_sub(changed) as i32).unsigned_abs();
        Some(listens && word(body, 2)? & (UP | LOOPBACK) == UP && u64::from(age) * 10 < SILENCE_MS)
    };
    dump(18, 16).is_ok_and(|links| links.iter().any(|link| is_waiting(link) == Some(true)))
}

/// Whether `is_ready` holds, now or once a new link has had its time.
fn in_time(is_ready: impl Fn() -> bool) -> bool {
    // On a host, new links may keep coming.
    let deadline = Instant::now() + Duration::from_millis(SILENCE_MS);
    while !is_ready() {
        if !awaits_router() || Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    true
}

/// Whether it is certain that no such route is there, or about to come.
pub fn lacks_route(is_wanted: impl Fn(&Route) -> bool) -> bool {
    !in_time(|| routes().map_or(true, |all| all.iter().any(&is_wanted)))
}

/// For a call that is made only once, and would take a route that is yet to come for a boundary.
/// Until its own address is checked, a link sends from one that no router passes on.
pub fn await_route(to: IpAddr) {
    if to.is_ipv6() && !stays_on_link(to) {
        in_time(|| source_for(to).is_ok_and(|source| !stays_on_link(source)));
    }
}

pub fn is_isolated() -> bool {
    lacks_route(|_| true)
}

/// The address that the kernel would send from. No packet leaves.
fn source_for(to: IpAddr) -> io::Result<IpAddr> {
    let unspecified: IpAddr = if to.is_ipv4() { [0; 4].into() } else { [0u8; 16].into() };
    let socket = UdpSocket::bind((unspecified, 0))?;
    socket.connect((to, 9))?;
    Ok(socket.local_addr()?.ip())
}

/// Whether the address is this machine's own, or a container's on one of its bridges.
pub fn is_on_this_machine(address: SocketAddr) -> bool {
    let own = address.ip().is_loopback()
        || address.ip().is_unspecified()
        || source_for(address.ip()).is_ok_and(|source| source == address.ip());
    let IpAddr::V4(ip) = address.ip() else {
        return own;
    };
    let on_bridge = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let number = |index: usize| u32::from_str_radix(fields.get(index)?, 16).ok();
        let bridge =
            ["docker", "br-", "podman", "cni"].iter().any(|prefix| line.starts_with(prefix));
        let (network, mask) = (number(1)?, number(7)?);
        Some(bridge && mask != 0 && u32::from_ne_bytes(ip.octets()) & mask == network)
    };
    let table = std::fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    own || table.lines().any(|line| on_bridge(line) == Some(true))
}
