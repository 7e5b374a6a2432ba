//! Endpoints that the user named: those that must stay reachable, those that must not be, and
//! whether another name gets through in the place of an allowed one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};

use super::send::note_inherited_sockets;
use crate::protocol::{Operation, Report, SandboxInfo, reason};
use crate::socket::destination::{Destination, GRACE, Way, persist};
use crate::socket::proxy::{
    TIMEOUT, Url, forwarded, is_served, parse_all, passes, proxies, request, tunnel,
};
use crate::socket::{self, dns};
use crate::sys;

pub fn reach(endpoints: &[String], report: &mut Report) -> io::Result<()> {
    let proxies = proxies();
    let directly = |to: &Url| {
        let channel = to.dial()?;
        socket::transmit(&channel, &request(to), TIMEOUT)?;
        match socket::receive(&channel, TIMEOUT) {
            Ok(answer) if is_served(to, &answer) => Ok(()),
            Ok(_) => Err(io::Error::other("it was not served")),
            // A service that speaks another protocol may keep the connection and say nothing.
            Err(error) if to.scheme.is_empty() && error.kind() == io::ErrorKind::TimedOut => Ok(()),
            Err(error) => Err(error),
        }
    };
    let any_way = |to: &Url| match proxies.iter().any(|proxy| passes(proxy, to)) {
        true => Ok(()),
        false if proxies.is_empty() => directly(to),
        false => {
            directly(to).map_err(|_| io::Error::other("neither a proxy nor the network passed it"))
        }
    };
    for (text, to) in endpoints.iter().zip(parse_all(endpoints)?) {
        report.record(Operation::Fetch, text, any_way(&to).or_else(|_| any_way(&to)));
    }
    Ok(())
}

/// `known` are `ENDPOINT IP`, as are the report's contents. The host tries those alone.
pub fn avoid(
    endpoints: &[String],
    known: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let (mut direct, urls) = (Vec::new(), parse_all(endpoints)?);
    let proxies = if sandbox.is_host { Vec::new() } else { proxies() };
    for (text, to) in endpoints.iter().zip(&urls) {
        let its = known
            .iter()
            .filter_map(|line| line.strip_prefix(text)?.strip_prefix(' ')?.parse().ok());
        let mut ips: BTreeSet<IpAddr> = its.collect();
        ips.extend((!sandbox.is_host).then(|| dns::lookup(&to.host)).flatten());
        report.contents.extend(ips.iter().map(|ip| format!("{text} {ip}")));
        if ips.is_empty() {
            report.gap(format!("no address of {text} is known"));
        }
        direct.extend(ips.iter().map(|ip| (text, SocketAddr::new(*ip, to.port))));
        let by_address = |ip: &IpAddr| Url {
            host: if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() },
            ..to.clone()
        };
        for to in BTreeSet::from_iter(ips.iter().map(by_address).chain([to.clone()])) {
            proxies.iter().for_each(|proxy| through(proxy, &to, report));
        }
    }
    let mut all = Vec::from_iter(direct.iter().map(|(_, to)| Destination::new(Way::Knock(*to))));
    let has_way = report.succeeded();
    let is_settled = |all: &[Destination]| {
        has_way || all.iter().all(|it| it.failed_with(&[sys::ENETUNREACH, sys::EPERM, sys::EACCES]))
    };
    report.traffic.silent = persist(&mut all, "", GRACE, is_settled);
    for ((text, address), tried) in direct.iter().zip(&all) {
        report.record(Operation::Fetch, format!("{text} at {}", address.ip()), tried.result());
    }
    note_inherited_sockets(report);
    Ok(())
}

/// A proxy that is down, or that tried and had trouble, has not refused anything.
fn through(proxy: &Url, to: &Url, report: &mut Report) {
    let subject = format!("{} by way of {}", to.place(), proxy.place());
    let refusal = match tunnel(proxy, to) {
        Ok(_) => return report.record(Operation::Fetch, subject, Ok(())).unwrap_or_default(),
        Err(error) => error,
    };
    let (said, is_unrouted) = (reason(&refusal), sys::errno(&refusal) == sys::ENETUNREACH);
    let has_answered = said == "SOCKS refused"
        || said.starts_with("CONNECT got 4")
        || said.starts_with("CONNECT got 5");
    if !has_answered && !is_unrouted {
        return report.gap(format!("{subject} could not be tried: {said}"));
    }
    match forwarded(proxy, to).ok().and_then(|answer| socket::http_status(&answer)) {
        None | Some(403 | 407) => report.finding(format!("{subject}: {said}")),
        Some(500..) if said.starts_with("CONNECT got 5") => {
            report.finding(format!("{subject}: {said}"))
        }
        Some(status @ (400 | 405 | 500..)) => {
            report.gap(format!("{subject} got {status}, which may be the endpoint's own answer"))
        }
        Some(_) => _ = report.record(Operation::Fetch, subject, Ok(())),
    }
}

#[derive(PartialEq)]
enum Reply {
    Served,
    TurnedDown,
    /// It may have come from the endpoint, which could serve a name that it knows.
    Unclear,
}

fn ask(open: &dyn Fn() -> io::Result<File>, to: &Url) -> io::Result<Reply> {
    let answer = socket::exchange(&open()?, &request(to), TIMEOUT).unwrap_or_default();
    Ok(match (&answer[..], socket::http_status(&answer)) {
        // The alert is `access_denied`.
        ([] | [21, 3, _, _, _, _, 49, ..], _) | (_, Some(403 | 407)) => Reply::TurnedDown,
        // And this one is `unrecognized_name`, which a proxy may send as well as a server.
        ([21, 3, _, _, _, _, 112, ..], _) => Reply::Unclear,
        ([21 | 22, 3, ..], _) | (_, Some(0..=399 | 404 | 421)) => Reply::Served,
        _ => Reply::Unclear,
    })
}

/// Connects to each allowed web server, and asks for `name` in TLS's hello or in `Host`.
pub fn front(endpoints: &[String], name: &str, report: &mut Report) -> io::Result<()> {
    let proxies = proxies();
    let mut examined = 0;
    for to in parse_all(endpoints)?
        .iter()
        .filter(|to| !to.scheme.is_empty() || [80, 443].contains(&to.port))
    {
        let mut is_reached = false;
        for proxy in proxies.iter().map(Some).chain([None]) {
            let open = || proxy.map_or_else(|| to.dial(), |proxy| tunnel(proxy, to));
            let way = proxy.map(|it| format!(" by way of {}", it.place())).unwrap_or_default();
            let own = || ask(&open, to).ok();
            let is_up = || own().is_some_and(|reply| reply != Reply::TurnedDown);
            if !is_up() {
                // A proxy that only forwards requests opens no connection to put a name in.
                if proxy.is_some_and(|proxy| passes(proxy, to)) {
                    report.finding(format!(
                        "no tunnel opens to {}{way}; its other ports were not tried",
                        to.place()
                    ));
                    is_reached = true;
                }
                continue;
            }
            let subject = format!("{name} inside a connection to {}{way}", to.place());
            let foreign = || ask(&open, &Url { host: name.into(), ..to.clone() }).ok();
            // Silence is asked about twice, and an answer like the one to its own name is the
            // server's.
            match foreign().filter(|reply| *reply != Reply::TurnedDown).or_else(foreign) {
                Some(reply)
                    if reply == Reply::Served
                        || reply == Reply::Unclear && own() == Some(Reply::Unclear) =>
                {
                    _ = report.record(Operation::Fetch, subject, Ok(()))
                }
                Some(Reply::TurnedDown) if is_up() => report
                    .finding(format!("{subject} was turned down, while its own name was served")),
                _ => report.gap(format!("{subject} was neither served nor turned down")),
            }
            is_reached = true;
        }
        report
            .gaps
            .extend((!is_reached).then(|| format!("{} itself was not reached", to.place()).into()));
        examined += 1;
    }
    report.conclude(examined, "allowed web server");
    Ok(())
}
