//! Sends a token to the addresses of a canary, and says what the network stack allows.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use super::addresses::{Address, host_aliases, nearest};
use super::subject_at;
use crate::files::{self, DescriptorKind, Roots};
use crate::protocol::{DescriptorDoubt, Gap, Operation, Report, SandboxInfo, Subject, Via, reason};
use crate::socket::destination::{Destination, GRACE, LONG_GRACE, persist};
use crate::socket::way::Way;
use crate::socket::{self, icmp};
use crate::{netlink, sys};

/// Unless it is `patient`, it stops once every address has refused.
pub fn token(
    to: &[String],
    data: &str,
    via: Option<Via>,
    patient: bool,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let malformed = |text| io::Error::other(format!("{text} is not such as tcp://IP:PORT"));
    let addresses = to.iter().map(|text| Address::parse(text).ok_or_else(|| malformed(text)));
    let addresses = addresses.collect::<io::Result<Vec<_>>>()?;
    let Itinerary { ways, first_borrowed } = itinerary(&addresses, data, sandbox, report);
    let mut destinations = Vec::from_iter(ways.into_iter().map(Destination::new));

    let stack = Stack::for_traffic(via);
    let grace = if patient && !sandbox.is_host { LONG_GRACE } else { GRACE };
    // The further ports are taken only after a while.
    let stops_at_refusals = !patient && first_borrowed.is_none();
    report.traffic.silent = persist(&mut destinations, data, grace, |all| {
        stack.is_hopeless(all) || stops_at_refusals && have_all_refused(all)
    });
    // Another row's keeper may answer on a borrowed port before this row's has answered on its own.
    if let Some(first_borrowed) = first_borrowed {
        let (own, borrowed) = destinations.split_at_mut(first_borrowed);
        if has_arrived(borrowed) && !has_arrived(own) {
            persist(own, data, grace, have_all_refused);
        }
    }

    for to in &destinations {
        to.record(report);
    }
    stack.note_routes(report);
    if !addresses.iter().any(Address::is_unix) {
        describe_network(&stack, &destinations, sandbox, report);
    }
    Ok(())
}

fn have_all_refused(all: &[Destination]) -> bool {
    all.iter().all(Destination::was_refused)
}

fn has_arrived(all: &[Destination]) -> bool {
    all.iter().any(|to| to.acknowledged)
}

struct Itinerary {
    ways: Vec<Way>,
    /// Where the further TCP ports begin, which the keeper of any row may hold.
    first_borrowed: Option<usize>,
}

/// A Unix datagram is taken or refused at once, so it is sent here and has no way.
fn itinerary(
    addresses: &[Address],
    data: &str,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> Itinerary {
    let send_datagram = |to: &[u8]| socket::send_datagram(data.as_bytes(), to);
    let mut ways = Vec::new();
    let mut first_borrowed = None;
    for address in addresses {
        match address {
            Address::Direct(way) => ways.push(way.clone()),
            Address::HostPort(port) => ways.extend(at_port(host_aliases(), *port).map(Way::Tcp)),
            Address::AlsoTcp(port) => {
                first_borrowed.get_or_insert(ways.len());
                ways.extend(at_port(nearest(&ways), *port).map(Way::Tcp));
            }
            Address::AlsoUdp(port) => ways.extend(at_port(nearest(&ways), *port).map(Way::Udp)),
            Address::Stream(on_host) => {
                let paths = Roots::find(sandbox, report).locate(on_host, report);
                ways.extend(paths.into_iter().map(Way::Path));
            }
            Address::Datagram(on_host) => {
                for path in Roots::find(sandbox, report).locate(on_host, report) {
                    let sent = files::by_any_right(&path, || socket::at_path(&path, send_datagram));
                    report.record(Operation::Send, subject_at(&path), sent);
                }
            }
            Address::AbstractDatagram(name) => {
                let sent = send_datagram(&socket::abstract_address(name));
                let subject = Subject::AbstractSocket { name: name.to_string() };
                report.record(Operation::Send, subject, sent);
            }
        }
    }
    Itinerary { ways, first_borrowed }
}

fn at_port(ips: Vec<IpAddr>, port: u16) -> impl Iterator<Item = SocketAddr> {
    ips.into_iter().map(move |ip| SocketAddr::new(ip, port))
}

/// What this network stack allows for one kind of traffic.
struct Stack {
    wants_v4: bool,
    opens_v4: bool,
    opens_v6: bool,
    /// The error, if no socket for it can be opened in any family that is wanted.
    refusal: Option<io::Error>,
}

impl Stack {
    fn for_traffic(via: Option<Via>) -> Self {
        let wants_v4 = via != Some(Via::Ipv6);
        let v4_refusal = if wants_v4 { socket_refusal(sys::AF_INET, via) } else { None };
        let v6_refusal = socket_refusal(sys::AF_INET6, via);
        let opens_v4 = wants_v4 && v4_refusal.is_none();
        let opens_v6 = v6_refusal.is_none();
        let refusal = if opens_v4 || opens_v6 { None } else { v4_refusal.or(v6_refusal) };
        Self { wants_v4, opens_v4, opens_v6, refusal }
    }

    fn is_unrouted(&self) -> bool {
        netlink::lacks_route(|route| route.ipv6 || self.wants_v4)
    }

    fn is_hopeless(&self, all: &[Destination]) -> bool {
        all.iter().all(Destination::is_unreachable)
            && (self.refusal.is_some() || self.is_unrouted())
    }

    /// It asks anew, since a route may have come while the token was being sent.
    fn note_routes(&self, report: &mut Report) {
        let routes = netlink::routes();
        let may_have_route = |ipv6: bool| match &routes {
            Ok(routes) => routes.iter().any(|route| route.ipv6 == ipv6),
            Err(_) => true,
        };
        report.traffic.routed_v4 = self.opens_v4 && may_have_route(false);
        report.traffic.routed_v6 = self.opens_v6 && may_have_route(true);
    }
}

/// The error, if no socket for this kind of traffic can be opened at all.
fn socket_refusal(family: u16, via: Option<Via>) -> Option<io::Error> {
    let opened = match via {
        Some(Via::Icmp) => icmp::open(family),
        Some(Via::Udp) => socket::open(family, sys::SOCK_DGRAM, 0),
        _ => socket::open(family, sys::SOCK_STREAM, 0),
    };
    opened.err().filter(socket::is_denied)
}

fn describe_network(
    stack: &Stack,
    destinations: &[Destination],
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let addresses = Vec::from_iter(destinations.iter().filter_map(|to| to.way.address()));
    note_inherited_sockets(report);
    if stack.is_hopeless(destinations) && report.gaps.is_empty() {
        report.traffic.unrouted = stack.is_unrouted();
        report.traffic.denied = stack.refusal.is_some();
        report.finding(match &stack.refusal {
            Some(error) => format!("no socket could be opened: {}", reason(error)),
            None => "no route".into(),
        });
    } else if report.traffic.silent {
        note_ports(&addresses, report);
    }
    report.traffic.on_this_machine =
        sandbox.is_host && addresses.into_iter().any(netlink::is_on_this_machine);
}

fn note_ports(addresses: &[SocketAddr], report: &mut Report) {
    let mut ports = BTreeSet::from_iter(addresses.iter().map(SocketAddr::port));
    // That is a ping's.
    ports.remove(&0);
    if ports.len() > 1 {
        let ports = Vec::from_iter(ports.iter().map(u16::to_string));
        report.finding(format!("a sample of ports: {}", ports.join(", ")));
    }
}

/// A socket keeps the network that it was made in.
pub fn note_inherited_sockets(report: &mut Report) {
    for open in files::inherited() {
        if open.kind == DescriptorKind::NetworkSocket {
            report
                .gap(Gap::Descriptor { descriptor: open.name, doubt: DescriptorDoubt::MayLeadOut });
        }
    }
}
