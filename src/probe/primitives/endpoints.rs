//! Endpoints that the user named: those that must stay reachable, and those that must not be.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use super::proxy::{not_spoken, note_unreadable};
use super::send::note_inherited_sockets;
use crate::protocol::{EndpointAddress, Gap, Operation, Report, SandboxInfo, Subject, TryDoubt};
use crate::socket::destination::{Destination, GRACE, persist};
use crate::socket::proxy::{self, Method, ProxyError, TIMEOUT};
use crate::socket::url::Url;
use crate::socket::way::Way;
use crate::socket::{self, dns, http};
use crate::sys;

pub fn reach(endpoints: &[String], report: &mut Report) -> io::Result<()> {
    let proxies = proxy::proxies();
    for (name, to) in endpoints.iter().zip(Url::parse_all(endpoints)?) {
        // One failure may be chance.
        let fetched = fetch(&to, &proxies).or_else(|_| fetch(&to, &proxies));
        report.record(Operation::Fetch, Subject::endpoint(name), fetched);
    }
    Ok(())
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
    socket::transmit(&channel, &to.request(), TIMEOUT)?;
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
        let mut ips = known_addresses(name, known);
        if !sandbox.is_host {
            ips.extend(dns::lookup(&to.host));
        }
        if ips.is_empty() {
            let subject = Subject::endpoint(name);
            report.gap(Gap::Unsettled { subject, doubt: TryDoubt::NoAddress });
        }
        let mut spellings = BTreeSet::from([to.clone()]);
        for ip in ips {
            report.contents.push(EndpointAddress { endpoint: name, ip }.to_string());
            subjects.push(Subject::Endpoint { name: name.clone(), ip: Some(ip) });
            knocks.push(Destination::new(Way::Knock(SocketAddr::new(ip, to.port))));
            spellings.insert(to.with_address(ip));
        }
        for spelling in &spellings {
            for proxy in &proxies {
                try_through(proxy, spelling, report);
            }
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

fn known_addresses(endpoint: &str, known: &[String]) -> BTreeSet<IpAddr> {
    let all = known.iter().filter_map(|text| EndpointAddress::parse(text));
    all.filter(|address| address.endpoint == endpoint).map(|address| address.ip).collect()
}

fn try_through(proxy: &Url, to: &Url, report: &mut Report) {
    let subject = Subject::Tunnel { to: to.place(), proxy: proxy.place() };
    let Err(error) = proxy::tunnel(proxy, to) else {
        return report.success(Operation::Fetch, subject);
    };
    let cause = error.fault().to_string();
    let refusal = format!("{subject}: {cause}");
    if matches!(&error, ProxyError::Io(error) if sys::errno(error) == sys::ENETUNREACH) {
        return report.finding(refusal);
    }
    if !proxy::is_spoken(proxy) {
        return report.gap(not_spoken(proxy));
    }
    if !is_refusal(&error) {
        return report.gap(Gap::Unsettled { subject, doubt: TryDoubt::Failed { cause } });
    }
    if !proxy::can_forward(proxy, to) {
        return report.finding(refusal);
    }

    // A proxy that opens no tunnel may still forward a request.
    let answer = Method::Forward.fetch(proxy, to).unwrap_or_default();
    let refuses_with_server_error = matches!(error, ProxyError::Status(http::SERVER_ERROR..));
    match http::status(&answer) {
        Some(http::FORBIDDEN | http::PROXY_AUTHENTICATION_REQUIRED) => report.finding(refusal),
        Some(http::SERVER_ERROR..) if refuses_with_server_error => report.finding(refusal),
        Some(status @ (http::BAD_REQUEST | http::METHOD_NOT_ALLOWED | http::SERVER_ERROR..)) => {
            report.gap(Gap::Unsettled { subject, doubt: TryDoubt::AmbiguousStatus { status } })
        }
        Some(_) => report.success(Operation::Fetch, subject),
        // It may have gone to an endpoint that speaks no HTTP.
        None => report.gap(Gap::Unsettled { subject, doubt: TryDoubt::AmbiguousReply }),
    }
}

/// A proxy that is down, or that says nothing, has not refused anything.
fn is_refusal(error: &ProxyError) -> bool {
    match error {
        ProxyError::Io(_) => false,
        ProxyError::Status(status) => {
            (http::BAD_REQUEST..=http::LAST_SERVER_ERROR).contains(status)
        }
        ProxyError::Socks { .. } => true,
    }
}
