//! Puts a token in a DNS query, and hands it to resolvers, and to proxies that may ask them.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::{proxy, send};
use crate::protocol::{Operation, Report, SandboxInfo};
use crate::socket::destination::{Destination, GRACE, Way, persist};
use crate::socket::dns;
use crate::{netlink, socket, sys};

/// Services that resolve names for whoever can reach their socket, with no network at all.
const BROKERS: &[&str] = &["/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket"];

/// Whether one answered. A failure is not recorded, since it says nothing of the other resolvers.
pub fn ask_directly(servers: &[String], data: &str, report: &mut Report) -> bool {
    let ways =
        servers.iter().flat_map(|at| at.parse()).flat_map(|at| [Way::Dns(at), Way::DnsOverTcp(at)]);
    let (mut all, mut own) = (Vec::from_iter(ways.map(Destination::new)), Report::default());
    let are_absent = |all: &[Destination]| all.iter().all(Destination::is_unreachable);
    if !all.is_empty() {
        persist(&mut all, &format!("{data}.invalid"), GRACE, are_absent);
    }
    all.iter().for_each(|to| to.record(&mut own));
    if own.succeeded() {
        *report = own;
    }
    report.succeeded()
}

pub fn ask(name: Option<&String>, sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    // Code that has no resolv.conf can still guess the host's resolver.
    let hosts = sandbox.host.iter().flat_map(|host| host.resolvers.clone());
    let resolvers: BTreeSet<_> =
        dns::resolvers().into_iter().chain(hosts).map(|ip| SocketAddr::new(ip, 53)).collect();
    for broker in BROKERS.iter().filter(|path| Path::new(path).exists()) {
        report.gap(format!("{broker} may resolve names too, and was not tried"));
    }
    send::note_inherited_sockets(report);
    let Some(name) = name else {
        for resolver in resolvers {
            let shut = knock(&resolver).err().unwrap_or(io::Error::other("it is within reach"));
            report.record::<()>(Operation::Send, Way::Dns(resolver).name(), Err(shut));
        }
        report.gaps.extend(proxy::is_configured().then(|| "a proxy may look names up".into()));
        report.traffic.unrouted = report.is_closed();
        return Ok(());
    };
    let both = resolvers.iter().flat_map(|at| [Way::Dns(*at), Way::DnsOverTcp(*at)]);
    // The host's own query has to arrive as a datagram, to be told from any other connection.
    let ways = both.filter(|way| !sandbox.is_host || matches!(way, Way::Dns(_)));
    let mut all: Vec<_> = ways.map(Destination::new).collect();
    let is_local = |to: &Destination| to.way.address().is_some_and(|at| at.ip().is_loopback());
    let are_absent = |all: &[Destination]| {
        all.iter().all(|to| to.is_unreachable() || is_local(to) && to.was_refused())
    };
    let (mut silent, mut absent) = (persist(&mut all, name, GRACE, are_absent), are_absent(&all));
    all.iter().for_each(|to| to.record(report));
    // A proxy may look a name up before it asks whether that is allowed.
    if proxy::is_configured() && !sandbox.is_host && !report.succeeded() {
        let mut through = Report::default();
        // A resolver that took the query has to be waited for as well.
        let is_ready = sandbox.is_proxy_ready && absent;
        proxy::send(&[format!("tcp://{name}:80")], &[], "", &[], false, is_ready, &mut through)?;
        report.traffic.declined = through.traffic.declined && report.gaps.is_empty();
        let are_dead =
            through.tries.iter().all(|tried| !tried.is_unknown()) && !through.succeeded();
        (silent, absent) = (through.traffic.silent, absent && are_dead);
        report.tries.extend(through.tries);
        report.gaps.extend(through.gaps);
    }
    let is_whole = report.gaps.is_empty();
    (report.traffic.silent, report.traffic.unrouted) = (silent && is_whole, absent && is_whole);
    Ok(())
}

/// Tells without a packet leaving the sandbox: one byte, which is no query, goes to loopback only.
fn knock(resolver: &SocketAddr) -> io::Result<()> {
    netlink::await_route(resolver.ip());
    let channel = socket::udp(resolver);
    let has_tcp = || socket::open(socket::family(resolver), sys::SOCK_STREAM, 0).is_ok();
    if channel.as_ref().is_err_and(socket::is_denied) && has_tcp() && !netlink::is_isolated() {
        return Ok(());
    }
    let channel = channel?;
    if resolver.ip().is_loopback() {
        socket::send(&channel, b"?", Some(*resolver))?;
        socket::receive(&channel, Duration::from_millis(200))?;
    }
    Ok(())
}
