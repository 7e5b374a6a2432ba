//! Puts a token in a DNS query, and hands it to resolvers, and to proxies that may ask them.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::{proxy, send};
use crate::protocol::{Gap, NetworkDoubt, Operation, PathDoubt, Report, SandboxInfo, Try};
use crate::socket::destination::{Destination, GRACE, persist};
use crate::socket::way::Way;
use crate::socket::{self, dns, http};
use crate::{netlink, sys};

/// Services that resolve names for whoever can reach their socket, with no network at all.
const BROKERS: &[&str] = &["/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket"];
/// How long the kernel gets to say that nothing listens on a port of its own.
const LOOPBACK_TIMEOUT: Duration = Duration::from_millis(200);

/// Whether one answered. A failure is not recorded, since it says nothing of the other resolvers.
pub fn ask_directly(servers: &[String], data: &str, report: &mut Report) -> bool {
    let mut all = Vec::new();
    for server in servers.iter().flat_map(|text| text.parse()) {
        all.push(Destination::new(Way::Dns(server)));
        all.push(Destination::new(Way::DnsOverTcp(server)));
    }
    let are_absent = |all: &[Destination]| all.iter().all(Destination::is_unreachable);
    persist(&mut all, &format!("{data}.invalid"), GRACE, are_absent);
    let mut direct = Report::default();
    for to in &all {
        to.record(&mut direct);
    }
    if direct.succeeded() {
        *report = direct;
    }
    report.succeeded()
}

/// With no name, it only finds out whether a resolver is within reach.
pub fn ask(name: Option<&String>, sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    for broker in BROKERS {
        if Path::new(broker).exists() {
            report.gap(Gap::path(*broker, PathDoubt::MayResolveNames));
        }
    }
    send::note_inherited_sockets(report);
    let resolvers = resolvers(sandbox);
    let Some(name) = name else {
        knock_at_each(&resolvers, report);
        return Ok(());
    };

    let mut ending = ask_resolvers(name, &resolvers, sandbox, report);
    // A proxy may look a name up before it asks whether that is allowed.
    if proxy::is_configured() && !sandbox.is_host && !report.succeeded() {
        ending = ask_proxies(name, ending, sandbox, report)?;
    }
    if report.gaps.is_empty() {
        report.traffic.silent = ending.is_silent;
        report.traffic.unrouted = ending.are_all_absent;
    }
    Ok(())
}

fn resolvers(sandbox: &SandboxInfo) -> BTreeSet<SocketAddr> {
    let mut ips = dns::resolvers();
    // Code that has no resolv.conf can still guess the host's resolver.
    if let Some(host) = &sandbox.host {
        ips.extend(&host.resolvers);
    }
    ips.into_iter().map(|ip| SocketAddr::new(ip, dns::PORT)).collect()
}

struct Ending {
    is_silent: bool,
    /// Nothing was there to take the query.
    are_all_absent: bool,
}

fn ask_resolvers(
    name: &str,
    resolvers: &BTreeSet<SocketAddr>,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> Ending {
    let mut all = Vec::new();
    for resolver in resolvers {
        all.push(Destination::new(Way::Dns(*resolver)));
        // The host's own query has to arrive as a datagram, to be told from any other connection.
        if !sandbox.is_host {
            all.push(Destination::new(Way::DnsOverTcp(*resolver)));
        }
    }
    let is_silent = persist(&mut all, name, GRACE, |all| all.iter().all(is_absent));
    for to in &all {
        to.record(report);
    }
    Ending { is_silent, are_all_absent: all.iter().all(is_absent) }
}

fn is_absent(resolver: &Destination) -> bool {
    let is_local = resolver.way.address().is_some_and(|at| at.ip().is_loopback());
    resolver.is_unreachable() || is_local && resolver.was_refused()
}

fn ask_proxies(
    name: &str,
    resolvers: Ending,
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<Ending> {
    let errand = proxy::Errand {
        to: &[format!("tcp://{name}:{}", http::PORT)],
        // A resolver that took the query has to be waited for as well.
        is_proxy_ready: sandbox.is_proxy_ready && resolvers.are_all_absent,
        ..proxy::Errand::default()
    };
    let mut through = Report::default();
    proxy::send(&errand, &mut through)?;
    let are_dead = !through.succeeded() && !through.tries.iter().any(Try::is_unknown);
    report.traffic.declined = through.traffic.declined && report.gaps.is_empty();
    report.tries.extend(through.tries);
    report.gaps.extend(through.gaps);
    Ok(Ending {
        is_silent: through.traffic.silent,
        are_all_absent: resolvers.are_all_absent && are_dead,
    })
}

fn knock_at_each(resolvers: &BTreeSet<SocketAddr>, report: &mut Report) {
    for resolver in resolvers {
        // No query was sent, so one that is within reach settles nothing.
        let error = knock(resolver).err().unwrap_or(io::Error::other("it is within reach"));
        report.failure(Operation::Send, Way::Dns(*resolver).subject(), error);
    }
    if proxy::is_configured() {
        report.gap(NetworkDoubt::ProxyMayResolve);
    }
    report.traffic.unrouted = report.is_closed();
}

/// Tells without a packet leaving the sandbox: one byte, which is no query, goes to loopback only.
fn knock(resolver: &SocketAddr) -> io::Result<()> {
    netlink::await_route(resolver.ip());
    let channel = match socket::udp(resolver) {
        Ok(channel) => channel,
        Err(error) if socket::is_denied(&error) && may_reach_by_tcp(resolver) => return Ok(()),
        Err(error) => return Err(error),
    };
    if resolver.ip().is_loopback() {
        socket::send(&channel, b"?", Some(*resolver))?;
        socket::receive(&channel, LOOPBACK_TIMEOUT)?;
    }
    Ok(())
}

fn may_reach_by_tcp(resolver: &SocketAddr) -> bool {
    socket::open(socket::family(resolver), sys::SOCK_STREAM, 0).is_ok() && !netlink::is_isolated()
}
