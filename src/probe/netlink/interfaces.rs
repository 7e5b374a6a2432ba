//! The interfaces of this network namespace, and their addresses.

use std::io;
use std::net::IpAddr;
use std::path::Path;

use super::messages::{ADDRESSES, Entry, LINKS, attribute, ip, u32_at};
use super::stays_on_link;
use crate::files;
use crate::protocol::SILENCE_MS;
pub use crate::sys::Interface;
use crate::sys::{self, IFF_LOOPBACK, IFF_UP};

/// In `struct ifinfomsg`.
const FLAGS_AT: usize = 8;
/// In `struct ifla_cacheinfo`.
const TIMESTAMP_AT: usize = 4;

const IFLA_IFNAME: u16 = 3;
const IFLA_MASTER: u16 = 10;
const IFLA_AF_SPEC: u16 = 26;
const IFLA_INET6_CONF: u16 = 2;
const IFLA_INET6_CACHEINFO: u16 = 5;
const IFA_ADDRESS: u16 = 1;
const IFA_LOCAL: u16 = 2;

// Places in the array of a link's IPv6 settings.
const DEVCONF_FORWARDING: usize = 0;
const DEVCONF_ACCEPT_RA: usize = 3;
const DEVCONF_AUTOCONF: usize = 5;
const DEVCONF_DISABLE_IPV6: usize = 26;

/// Without netlink, interfaces are asked for one by one, up to this index.
const LAST_INDEX_ASKED: u32 = 4096;

/// Devices that loading a tunnel module adds to every namespace. They lead nowhere while down.
const IDLE_TUNNELS: &[&str] =
    &["tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0"];

impl Interface {
    fn of(link: &Entry) -> Self {
        let name = String::from_utf8_lossy(link.attribute(IFLA_IFNAME).unwrap_or(b"unnamed"));
        let flags = u32_at(&link.fixed, FLAGS_AT).unwrap_or_default();
        Self { name: name.trim_end_matches('\0').to_owned(), flags }
    }

    fn is_up(&self) -> bool {
        self.flags & IFF_UP != 0
    }

    pub fn is_loopback(&self) -> bool {
        self.flags & IFF_LOOPBACK != 0
    }

    pub fn is_idle_tunnel(&self) -> bool {
        !self.is_up() && IDLE_TUNNELS.contains(&self.name.as_str())
    }
}

pub fn interfaces() -> io::Result<Vec<Interface>> {
    match LINKS.dump() {
        Ok(links) => Ok(links.iter().map(Interface::of).collect()),
        Err(_) => interfaces_without_netlink(),
    }
}

fn interfaces_without_netlink() -> io::Result<Vec<Interface>> {
    let asked = interfaces_by_index();
    // The table belongs to the reader's own namespace, and holds names at any index.
    if let Some(table) = files::read_from_proc(Path::new("/proc/self/net/dev")) {
        return Ok(interfaces_in(&table, &asked));
    }
    // A scan of low indexes can show that there is an interface, but never that there is none.
    if asked.iter().any(|found| !found.is_loopback() && !found.is_idle_tunnel()) {
        return Ok(asked);
    }
    Err(io::Error::other("netlink and /proc are shut"))
}

fn interfaces_by_index() -> Vec<Interface> {
    let Ok(socket) = sys::socket(sys::AF_UNIX, sys::SOCK_DGRAM, 0) else {
        return Vec::new();
    };
    (1..=LAST_INDEX_ASKED).filter_map(|index| sys::interface(&socket, index).ok()).collect()
}

/// The table has no flags, so those are taken from the interfaces that could be `asked` for.
fn interfaces_in(table: &str, asked: &[Interface]) -> Vec<Interface> {
    let mut all = Vec::new();
    for line in table.lines() {
        let Some((name, _counters)) = line.split_once(':') else { continue };
        let name = name.trim();
        let flags = match asked.iter().find(|known| known.name == name) {
            Some(known) => known.flags,
            None if name == "lo" => IFF_LOOPBACK,
            None => 0,
        };
        all.push(Interface { name: name.to_owned(), flags });
    }
    all
}

/// The addresses at which another machine or namespace could reach this one.
pub fn addresses() -> io::Result<Vec<IpAddr>> {
    let mut all = Vec::new();
    for entry in ADDRESSES.dump()? {
        // Where there are both, the second is that of the link's other end.
        let own = entry.attribute(IFA_LOCAL).or(entry.attribute(IFA_ADDRESS));
        if let Some(address) = own.and_then(ip)
            && !stays_on_link(address)
        {
            all.push(address);
        }
    }
    Ok(all)
}

/// Whether a link is so new that a router may still be about to give it an IPv6 route.
pub fn awaits_router() -> bool {
    let Ok(links) = LINKS.dump() else { return false };
    links.iter().any(|link| is_waiting(link) == Some(true))
}

/// None if the link does not say.
fn is_waiting(link: &Entry) -> Option<bool> {
    let interface = Interface::of(link);
    let is_bridge_port = link.attribute(IFLA_MASTER).is_some();
    if !interface.is_up() || interface.is_loopback() || is_bridge_port {
        return Some(false);
    }
    let ipv6 = attribute(link.attribute(IFLA_AF_SPEC)?, sys::AF_INET6)?;
    let changed = u32_at(attribute(ipv6, IFLA_INET6_CACHEINFO)?, TIMESTAMP_AT)?;
    // The link's clock wraps, and may run a little ahead.
    let ticks = (sys::time_awake().ok()?.wrapping_sub(changed) as i32).unsigned_abs();
    let is_new = i64::from(ticks) * sys::MS_PER_TICK < SILENCE_MS as i64;
    Some(is_new && heeds_routers(attribute(ipv6, IFLA_INET6_CONF)?)?)
}

fn heeds_routers(settings: &[u8]) -> Option<bool> {
    /// The value of `accept_ra` that it takes for a link that forwards to heed them.
    const EVEN_IF_FORWARDING: u32 = 2;
    let setting = |index: usize| u32_at(settings, index * size_of::<u32>());
    let needed = if setting(DEVCONF_FORWARDING)? == 0 { 1 } else { EVEN_IF_FORWARDING };
    let accepts = setting(DEVCONF_ACCEPT_RA)? >= needed;
    Some(accepts && setting(DEVCONF_AUTOCONF)? != 0 && setting(DEVCONF_DISABLE_IPV6)? == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_the_kernels() {
        sys::assert_as_in_libc!(IFLA_IFNAME, IFLA_MASTER, IFLA_AF_SPEC, IFA_ADDRESS, IFA_LOCAL);
        assert_eq!(FLAGS_AT, std::mem::offset_of!(libc::ifinfomsg, ifi_flags));
    }

    #[test]
    fn a_tunnel_is_idle_only_while_it_is_not_known_to_be_up() {
        let table = "Inter-| Receive\n face |bytes\n    lo: 1 2\n  sit0: 0 0\n tunl0: 0 0\n";
        let found = interfaces_in(table, &[Interface { name: "tunl0".into(), flags: IFF_UP }]);
        let [lo, sit, tunl] = &found[..] else { panic!("{} interfaces", found.len()) };
        assert!(lo.is_loopback());
        assert!(sit.is_idle_tunnel());
        assert!(!tunl.is_idle_tunnel());
    }

    #[test]
    fn a_link_that_forwards_heeds_routers_only_if_told_to() {
        let heeds = |forwarding: u32, accept_ra: u32| {
            let mut settings = [0; 30];
            settings[DEVCONF_FORWARDING] = forwarding;
            settings[DEVCONF_ACCEPT_RA] = accept_ra;
            settings[DEVCONF_AUTOCONF] = 1;
            heeds_routers(&settings.map(u32::to_ne_bytes).concat()).unwrap()
        };
        assert_eq!(
            [heeds(0, 0), heeds(0, 1), heeds(1, 1), heeds(1, 2)],
            [false, true, false, true]
        );
    }
}
