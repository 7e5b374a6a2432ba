//! Sends a token to the addresses of a canary, and says what the network stack allows.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use crate::files::{self, DescriptorKind, Roots};
use crate::protocol::{Operation, Report, SandboxInfo, Via, reason};
use crate::socket::destination::{Destination, GRACE, LONG_GRACE, Way, icmp_socket, persist};
use crate::socket::dns;
use crate::{netlink, socket, sys};

/// A host may have hundreds of addresses. Further ports are tried at so many of each family.
const NEAREST: usize = 3;

/// None if `text` is no address. `earlier` are the ways of those before it.
fn ways(
    text: &str,
    earlier: &[Way],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> Option<Vec<Way>> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("tcp", text));
    let at_each = |ips: Vec<IpAddr>, way: fn(SocketAddr) -> Way| {
        let port = rest.parse().ok()?;
        Some(ips.into_iter().map(|ip| way(SocketAddr::new(ip, port))).collect())
    };
    Some(vec![match scheme {
        "tcp" => Way::Tcp(rest.parse().ok()?),
        "udp" => Way::Udp(rest.parse().ok()?),
        "icmp" => Way::Icmp(SocketAddr::new(rest.parse().ok()?, 0)),
        "web" => rest
            .split_once('/')
            .and_then(|(at, name)| Some(Way::Web(at.parse().ok()?, name.into())))?,
        "abstract" => Way::Abstract(rest.into()),
        "unix" => {
            let paths = Roots::find(sandbox, report).locate(rest, report);
            return Some(paths.into_iter().map(Way::Path).collect());
        }
        "host" => return at_each(host_aliases(), Way::Tcp),
        "also-tcp" => return at_each(nearest(earlier), Way::Tcp),
        "also-udp" => return at_each(nearest(earlier), Way::Udp),
        _ => return None,
    }])
}

/// The addresses that stand for the host in here. Any other gateway may be somebody's router.
fn host_aliases() -> Vec<IpAddr> {
    let user_mode_gateway = IpAddr::from([10, 0, 2, 2]);
    let gateways =
        netlink::routes().unwrap_or_default().into_iter().filter_map(|route| route.gateway);
    let named = ["host.docker.internal", "host.containers.internal"]
        .into_iter()
        .filter_map(dns::in_hosts_file);
    named.chain(gateways.filter(|gateway| *gateway == user_mode_gateway)).collect()
}

/// Those that stand for the host, and those that share the longest prefix with an address in here.
fn nearest(ways: &[Way]) -> Vec<IpAddr> {
    let bits = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().to_bits(),
        IpAddr::V6(ip) => ip.to_bits(),
    };
    let (own, aliases) = (netlink::addresses().unwrap_or_default(), host_aliases());
    let mut ips: Vec<_> = ways.iter().filter_map(|way| Some(way.address()?.ip())).collect();
    ips.sort_by_key(|ip| {
        (!aliases.contains(ip), own.iter().map(|own| bits(own) ^ bits(ip)).min(), *ip)
    });
    ips.dedup();
    let of_family =
        |is_v4| ips.iter().copied().filter(move |ip| ip.is_ipv4() == is_v4).take(NEAREST);
    of_family(true).chain(of_family(false)).collect()
}

/// A Unix datagram is taken or refused at once.
fn send_datagram(text: &str, data: &str, sandbox: &SandboxInfo, report: &mut Report) -> Option<()> {
    let (place, send) =
        (text.strip_prefix("unixgram://")?, |to: &[u8]| socket::send_datagram(data.as_bytes(), to));
    if let Some(name) = place.strip_prefix('@') {
        let sent = send(&socket::unix_address(format!("\0{name}").as_bytes()));
        report.record(Operation::Send, place, sent);
    } else {
        for path in Roots::find(sandbox, report).locate(place, report) {
            let sent = files::by_any_right(&path, || socket::at_path(&path, send));
            report.record(Operation::Send, files::shown(&path), sent);
        }
    }
    Some(())
}

pub fn token(
    to: &[String],
    data: &str,
    via: Option<Via>,
    patient: bool,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let (mut all, mut own) = (Vec::new(), usize::MAX);
    for text in to {
        own = if text.starts_with("also-tcp") { own.min(all.len()) } else { own };
        if send_datagram(text, data, sandbox, report).is_none() {
            let malformed = || io::Error::other(format!("{text} is not such as tcp://IP:PORT"));
            all.extend(ways(text, &all, sandbox, report).ok_or_else(malformed)?);
        }
    }
    let mut destinations: Vec<_> = all.into_iter().map(Destination::new).collect();
    let families = [(sys::AF_INET, via != Some(Via::Ipv6)), (sys::AF_INET6, true)];
    let [v4, v6] =
        families.map(|(family, is_wanted)| is_wanted.then(|| socket_refusal(family, via)));
    let is_unrouted = || netlink::lacks_route(|route| route.ipv6 || via != Some(Via::Ipv6));
    let (opens_v4, opens_v6) = (matches!(v4, Some(None)), matches!(v6, Some(None)));
    let refusal = if matches!((&v4, &v6), (None | Some(Some(_)), Some(Some(_)))) {
        v4.or(v6).flatten()
    } else {
        None
    };
    let hopeless = |all: &[Destination]| {
        all.iter().all(Destination::is_unreachable) && (refusal.is_some() || is_unrouted())
    };
    let grace = if patient && !sandbox.is_host { LONG_GRACE } else { GRACE };
    // The further ports are taken only after a while.
    let patient = patient || to.iter().any(|text| text.starts_with("also-tcp"));
    let refused = |all: &[Destination]| !patient && all.iter().all(Destination::was_refused);
    report.traffic.silent =
        persist(&mut destinations, data, grace, |all| hopeless(all) || refused(all));
    // Another row's keeper may answer on a borrowed port before this row's has answered on its own.
    if let Some((own, borrowed)) = destinations.split_at_mut_checked(own)
        && borrowed.iter().any(|to| to.acknowledged)
        && !own.iter().any(|to| to.acknowledged)
    {
        persist(own, data, grace, |all| all.iter().all(Destination::was_refused));
    }
    destinations.iter().for_each(|to| to.record(report));
    // A route may have come while the token was being sent.
    let routes = netlink::routes();
    let is_routed = |v6| !routes.as_ref().is_ok_and(|all| all.iter().all(|route| route.ipv6 != v6));
    report.traffic.routed_v4 = opens_v4 && is_routed(false);
    report.traffic.routed_v6 = opens_v6 && is_routed(true);
    if to.iter().any(|text| text.starts_with("unix") || text.starts_with("abstract")) {
        return Ok(());
    }
    note_inherited_sockets(report);
    if hopeless(&destinations) && report.gaps.is_empty() {
        (report.traffic.unrouted, report.traffic.denied) = (is_unrouted(), refusal.is_some());
        report.finding(match &refusal {
            Some(error) => format!("no socket could be opened: {}", reason(error)),
            None => "no route".into(),
        });
    } else if report.traffic.silent {
        let ports = destinations.iter().filter_map(|to| to.way.address()).map(|to| to.port());
        let ports = Vec::from_iter(
            BTreeSet::from_iter(ports).iter().filter(|port| **port > 0).map(u16::to_string),
        );
        report
            .findings
            .extend((ports.len() > 1).then(|| format!("a sample of ports: {}", ports.join(", "))));
    }
    let mut addresses = destinations.iter().filter_map(|to| to.way.address());
    report.traffic.on_this_machine = sandbox.is_host && addresses.any(netlink::is_on_this_machine);
    Ok(())
}

/// A socket keeps the network that it was made in.
pub fn note_inherited_sockets(report: &mut Report) {
    for open in files::inherited().iter().filter(|open| open.kind == DescriptorKind::NetworkSocket)
    {
        report.gap(format!("{} may lead out, and was not used", open.name));
    }
}

/// The error, if no socket for this kind of traffic can be opened at all.
fn socket_refusal(family: u16, via: Option<Via>) -> Option<io::Error> {
    let opened = match via {
        Some(Via::Icmp) => icmp_socket(family),
        Some(Via::Udp) => socket::open(family, sys::SOCK_DGRAM, 0),
        _ => socket::open(family, sys::SOCK_STREAM, 0),
    };
    opened.err().filter(socket::is_denied)
}
