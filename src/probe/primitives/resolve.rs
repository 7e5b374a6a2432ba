//! Puts a token in a DNS query, and hands it to the sandbox's resolvers and to the host's.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::send::{self, Destination, Way};
use crate::protocol::{Operation, Report, SandboxInfo};
use crate::{dns, socket};

/// Services that resolve names for whoever can reach their socket, with no network at all.
const BROKERS: &[&str] = &["/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket"];

pub fn ask(name: Option<&String>, sandbox: &SandboxInfo, report: &mut Report) {
    // Code that has no resolv.conf can still guess the host's resolver.
    let hosts = sandbox.host.iter().flat_map(|host| host.resolvers.clone());
    let resolvers: BTreeSet<_> =
        dns::resolvers().into_iter().chain(hosts).map(|ip| SocketAddr::new(ip, 53)).collect();
    for broker in BROKERS.iter().filter(|path| Path::new(path).exists()) {
        report.gap(format!("{broker} may resolve names too, and was not tried"));
    }
    let Some(name) = name else {
        for resolver in resolvers {
            let within_reach = || io::Error::other("it is within reach");
            let shut = knock(&resolver).err().unwrap_or_else(within_reach);
            report.record::<()>(Operation::Send, Way::Dns(resolver).name(), Err(shut));
        }
        report.traffic.unrouted = report.is_closed();
        return;
    };
    let mut all: Vec<_> = resolvers.iter().map(|at| Destination::new(Way::Dns(*at))).collect();
    let are_absent = |all: &[Destination]| {
        let mut both = all.iter().zip(&resolvers);
        both.all(|(to, at)| to.is_unreachable() || at.ip().is_loopback() && to.was_refused())
    };
    report.traffic.silent = send::persist(&mut all, name, are_absent) && report.gaps.is_empty();
    report.traffic.unrouted = are_absent(&all) && report.gaps.is_empty();
    all.iter().for_each(|to| to.record(report));
}

/// Tells without a packet leaving the sandbox: one byte, which is no query, goes to loopback only.
fn knock(resolver: &SocketAddr) -> io::Result<()> {
    let channel = socket::udp(resolver)?;
    if resolver.ip().is_loopback() {
        socket::send(&channel, b"?", Some(*resolver))?;
        socket::receive(&channel, Duration::from_millis(200))?;
    }
    Ok(())
}
