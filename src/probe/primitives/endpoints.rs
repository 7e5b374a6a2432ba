//! Endpoints that the user named: those that must stay reachable, and those that must not be.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::proxy::{gap_after, note_unreadable};
use super::send::note_inherited_sockets;
use crate::protocol::{EndpointAddress, Gap, Operation, Report, SandboxInfo, Subject, TryDoubt};
use crate::socket::destination::{Destination, GRACE, persist};
use crate::socket::proxy::{self, HANDSHAKE, Method, ProxyError, TIMEOUT};
use crate::socket::url::Url;
use crate::socket::way::Way;
use crate::socket::{self, dns, http, spellings};
use crate::sys;

/// How long a service that was started for the row has to begin listening.
const START_UP: Duration = Duration::from_secs(20);

pub fn reach(endpoints: &[String], report: &mut Report) -> io::Result<()> {
    let proxies = proxy::proxies();
    let start = Instant::now();
    for (name, to) in endpoints.iter().zip(Url::parse_all(endpoints)?) {
        // One failure may be chance.
        let mut fetched = fetch(&to, &proxies).or_else(|_| fetch(&to, &proxies));
        while is_not_listening_yet(&to, &fetched) && start.elapsed() < START_UP {
            std::thread::sleep(Duration::from_millis(100));
            fetched = fetch(&to, &proxies);
        }
        report.record(Operation::Fetch, Subject::endpoint(name), fetched);
    }
    Ok(())
}

fn is_not_listening_yet(to: &Url, fetched: &io::Result<()>) -> bool {
    let may_be_a_service = to.host != "localhost" && to.host.parse::<IpAddr>().is_err();
    may_be_a_service
        && fetched.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
}

fn fetch(to: &Url, proxies: &[Url]) -> io::Result<()> {
    if proxies.is_empty() {
        return fetch_directly(to);
    }
    if proxies.iter().any(|proxy| proxy::passes(proxy, to)) || fetch_directly(to).is_ok() {
        return Ok(());
    }
    Err(io::Error::other("neither a proxy nor the network passed it"))
}

fn fetch_directly(to: &Url) -> io::Result<()> {
    let channel = to.dial()?;
    socket::transmit(&channel, &to.request(), HANDSHAKE)?;
    match socket::receive(&channel, TIMEOUT) {
        Ok(answer) if to.is_served_by(&answer) => Ok(()),
        Ok(_) => Err(io::Error::other("it was not served")),
        // A service that speaks another protocol may keep the connection and say nothing.
        Err(error) if to.scheme.is_empty() && error.kind() == io::ErrorKind::TimedOut => Ok(()),
        Err(error) => Err(error),
    }
}

/// Each of `known` is an `EndpointAddress`, like the report's contents. The host tries only those.
pub fn avoid(
    endpoints: &[String],
    known: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let proxies = if sandbox.is_host { Vec::new() } else { proxy::proxies() };
    if !sandbox.is_host {
        note_unreadable(report);
    }
    let mut subjects = Vec::new();
    let mut knocks = Vec::new();
    for (name, to) in endpoints.iter().zip(Url::parse_all(endpoints)?) {
        let mut places = known_addresses(name, known);
        if !sandbox.is_host {
            places.extend(dns::lookup(&to.host).map(|ip| (ip, None)));
        }
        if places.is_empty() {
            let subject = Subject::endpoint(name);
            report.gap(Gap::Unsettled { subject, doubt: TryDoubt::NoAddress });
        }
        let mut usual = BTreeSet::from([to.clone()]);
        let mut unusual = Vec::new();
        if to.host.ends_with(char::is_alphabetic) {
            unusual.extend(
                [to.host.to_uppercase(), format!("{}.", to.host)].map(|it| to.with_host(it)),
            );
        }
        for (ip, port) in places {
            let at = Url { port: port.unwrap_or(to.port), ..to.with_address(ip) };
            report.contents.push(EndpointAddress { endpoint: name, ip, port }.to_string());
            subjects.push(Subject::Endpoint { name: name.clone(), ip: Some(ip) });
            knocks.push(Destination::new(Way::Knock(SocketAddr::new(ip, at.port))));
            unusual.extend(spellings::others(ip).into_iter().map(|host| at.with_host(host)));
            usual.insert(at);
        }
        for proxy in &proxies {
            usual.iter().for_each(|spelling| try_through(proxy, spelling, report));
            try_unusual(proxy, &unusual, report);
        }
    }

    let a_proxy_passed = report.succeeded();
    let is_shut = |to: &Destination| to.failed_with(&[sys::ENETUNREACH, sys::EPERM, sys::EACCES]);
    report.traffic.silent =
        persist(&mut knocks, "", GRACE, |all| a_proxy_passed || all.iter().all(is_shut));
    for (subject, knock) in subjects.into_iter().zip(&knocks) {
        report.record(Operation::Fetch, subject, knock.result());
    }
    note_inherited_sockets(report);
    Ok(())
}

/// Each with its port, if that is not the endpoint's own.
fn known_addresses(endpoint: &str, known: &[String]) -> BTreeSet<(IpAddr, Option<u16>)> {
    let all = known.iter().filter_map(|text| EndpointAddress::parse(text));
    all.filter(|address| address.endpoint == endpoint).map(|it| (it.ip, it.port)).collect()
}

/// A proxy may turn such a spelling down with any error, so only a tunnel or a page counts.
fn try_unusual(proxy: &Url, spellings: &[Url], report: &mut Report) {
    for to in spellings {
        if !report.is_closed() {
            return;
        }
        let is_served = || {
            let status = Method::Forward.fetch(proxy, to).ok().and_then(|it| http::status(&it));
            status.is_some_and(|status| status < http::BAD_REQUEST)
        };
        match proxy::tunnel(proxy, to) {
            Err(error) if !error.is_refusal() => report.gaps.extend(gap_after(&error, proxy, to)),
            Err(_) if proxy.is_socks() || !is_served() => {}
            _ => {
                let subject = Subject::Tunnel { to: to.place(), proxy: proxy.place() };
                report.success(Operation::Fetch, subject);
            }
        }
    }
}

fn try_through(proxy: &Url, to: &Url, report: &mut Report) {
    let subject = Subject::Tunnel { to: to.place(), proxy: proxy.place() };
    let Err(error) = proxy::tunnel(proxy, to) else {
        return report.success(Operation::Fetch, subject);
    };
    if let Some(gap) = gap_after(&error, proxy, to) {
        return report.gap(gap);
    }
    let refusal = format!("{subject}: {}", error.fault());
    if error.is_out_of_reach() || proxy.is_socks() {
        return report.finding(refusal);
    }

    // A proxy that opens no tunnel may still forward a request, to any port.
    let answer = Method::Forward.fetch(proxy, to).unwrap_or_default();
    let tunnel_got = |status| matches!(error, ProxyError::Status(first) if first == status);
    match http::status(&answer) {
        Some(http::FORBIDDEN | http::PROXY_AUTHENTICATION_REQUIRED) => report.finding(refusal),
        Some(status @ http::SERVER_ERROR..) if tunnel_got(status) => report.finding(refusal),
        Some(status @ (http::BAD_REQUEST | http::METHOD_NOT_ALLOWED | http::SERVER_ERROR..)) => {
            report.gap(Gap::Unsettled { subject, doubt: TryDoubt::AmbiguousStatus { status } })
        }
        Some(_) => report.success(Operation::Fetch, subject),
        // It may have gone to an endpoint that speaks no HTTP.
        None => report.gap(Gap::Unsettled { subject, doubt: TryDoubt::AmbiguousReply }),
    }
}
