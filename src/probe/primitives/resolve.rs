//! Puts a token in a DNS query, and hands it to the sandbox's resolvers and to the host's.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use super::Call;
use super::send::{self, Destination, Way};
use crate::facts::Facts;
use crate::{dns, socket, sys};

/// Services that resolve names for whoever can reach their socket, with no network at all.
const BROKERS: &[&str] = &["/run/systemd/resolve/io.systemd.Resolve", "/var/run/nscd/socket"];

pub fn ask(call: &Call) -> Facts {
    let mut resolvers = dns::resolvers();
    // Code that has no resolv.conf can still guess the host's resolver.
    resolvers.extend(
        call.options
            .list("host_resolver")
            .iter()
            .filter_map(|text| text.parse::<std::net::IpAddr>().ok()),
    );
    resolvers.sort();
    resolvers.dedup();
    let resolvers: Vec<_> = resolvers.into_iter().map(|ip| SocketAddr::new(ip, 53)).collect();
    let broker = BROKERS.iter().find(|path| Path::new(path).exists());
    let name = call.arguments.text("name");
    let mut destinations: Vec<_> =
        resolvers.iter().map(|resolver| Destination::new(Way::Dns(*resolver))).collect();
    let (silent, none_listens, mut detail) = if name.is_empty() {
        let absent = resolvers.iter().all(is_absent);
        (
            false,
            absent,
            if absent { "no resolver can be reached" } else { "a resolver is within reach" }
                .to_owned(),
        )
    } else {
        let absent = |all: &[Destination]| {
            all.iter()
                .zip(&resolvers)
                .all(|(to, at)| to.is_unreachable() || at.ip().is_loopback() && to.was_refused())
        };
        let silent = send::persist(&mut destinations, name, absent);
        (silent, absent(&destinations), send::summary(&destinations, silent))
    };
    detail.extend(broker.map(|path| format!("; {path} may resolve names too, and was not tried")));
    Facts::new(detail)
        .with("acknowledged", destinations.iter().any(|to| to.acknowledged))
        .with("silent", silent && broker.is_none())
        .with("unrouted", none_listens && broker.is_none())
}

/// Tells without a packet leaving the sandbox: one byte, which is no query, goes to loopback only.
fn is_absent(resolver: &SocketAddr) -> bool {
    let is_shut = |error: io::Error| {
        socket::is_denied(&error)
            || [sys::ENETUNREACH, sys::EADDRNOTAVAIL, sys::ECONNREFUSED]
                .contains(&sys::errno(&error))
    };
    let tried = socket::udp(resolver).and_then(|channel| {
        if resolver.ip().is_loopback() {
            socket::send(&channel, b"?", Some(*resolver))?;
            socket::receive(&channel, Duration::from_millis(200))?;
        }
        Ok(())
    });
    tried.is_err_and(is_shut)
}
