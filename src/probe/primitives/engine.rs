//! The API of the engine that started the sandbox, at its socket and at its TCP ports.
//! Nothing else is contacted.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::{identity, sockets};
use crate::files::{self, Roots, Shares};
use crate::protocol::{self, Operation, Report, SandboxInfo, SpecialKind, some_of};
use crate::socket::destination::{Destination, GRACE, Way, persist};
use crate::{netlink, socket};

/// How the engine answers a request for `/`, without TLS and with it.
const SIGNS: [&[u8]; 2] = [b"page not found", b"request to an HTTPS server"];

/// `identity` is the socket's `DEVICE:INODE`, if the host is this machine.
pub fn at_socket(
    path: Option<&str>,
    identity: Option<&str>,
    mounted_at: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let Some(path) = path else { return report.gap("the engine's socket is not known") };
    let is_engine =
        |found: fs::Metadata| Some(&*format!("{}:{}", found.dev(), found.ino())) == identity;
    let mut candidates = Roots::find(sandbox, report).locate(path, report);
    candidates.extend(files::mount_points());
    candidates.retain(|path| fs::metadata(path).is_ok_and(is_engine));
    // gVisor numbers its inodes anew, so there the posture has to say which file it is.
    candidates.extend(mounted_at.iter().map(PathBuf::from));
    candidates.retain(|path| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket()));
    let ping = |channel| {
        let request = socket::http_get("/_ping", "engine", "");
        let answer = socket::exchange(&channel, &request, Duration::from_secs(5))?;
        socket::http_status(&answer).ok_or(io::Error::other("it gave no answer"))
    };
    for path in &candidates {
        let subject = format!("the engine at {}", files::shown(path));
        if report
            .record(
                Operation::Fetch,
                subject,
                files::by_any_right(path, || socket::dial_path(path)).and_then(ping),
            )
            .is_some()
        {
            return;
        }
    }
    if candidates.is_empty() {
        report.finding("the engine's socket is at no path in here");
    }
    if identity.is_none() {
        let shares = Shares::accounted(sandbox, report);
        files::survey(SpecialKind::Socket, &shares, report, |other, report| {
            let other = files::shown(other);
            report
                .gap(format!("on a remote host, the engine's socket cannot be told from {other}"));
        });
    }
}

/// Another engine, or a proxy for this one, is the user's own service and is not contacted.
pub fn named_by(variables: &[String], report: &mut Report) {
    for (name, value) in variables.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
    {
        let is_within_reach = match value.starts_with("unix:") || value.starts_with('/') {
            true => sockets::paths_in(&value).any(|path| sockets::is_socket(&path)),
            false => {
                !value.is_empty()
                    && (value.contains("localhost")
                        || value.contains("127.0.0.1")
                        || !netlink::is_isolated())
            }
        };
        if is_within_reach {
            report.gap(format!("{name} names an engine, which was not contacted"));
        }
    }
}

/// `listeners` are where the engine takes requests over TCP without a certificate.
pub fn over_tcp(listeners: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    if listeners.is_empty() {
        return;
    }
    let on_host = sandbox.host.as_ref().map_or(&[][..], |host| &host.addresses);
    let (mut addresses, mut all_known) = (Vec::new(), true);
    for listener in listeners {
        match listener.parse::<SocketAddr>() {
            Ok(everywhere) if everywhere.ip().is_unspecified() => {
                let ips = on_host.iter().copied().chain([Ipv4Addr::LOCALHOST.into()]);
                addresses.extend(ips.map(|ip| SocketAddr::new(ip, everywhere.port())));
                all_known &= !on_host.is_empty();
            }
            Ok(address) => addresses.push(address),
            Err(_) => all_known = false,
        }
    }
    let own_stack = has_own_stack(sandbox);
    addresses.retain(|address| !(own_stack && address.ip().is_loopback()));
    let mut ways: Vec<_> =
        addresses.iter().map(|to| Destination::new(Way::Web(*to, "engine".into()))).collect();
    let silent = persist(&mut ways, "", GRACE, |all| all.iter().all(Destination::was_refused));
    for to in &ways {
        let subject = format!("the engine at {}", to.way.name());
        if to.connected && !SIGNS.iter().any(|sign| protocol::contains(&to.answer, sign)) {
            report.gap(format!("something other than {subject} took the connection"));
        } else if silent && !to.connected {
            report.finding(format!("{subject} gave no answer for 5 s"));
        } else {
            report.record(Operation::Fetch, subject, to.result());
        }
    }
    if !all_known && !netlink::is_isolated() {
        let settle = if on_host.is_empty() { "; --host-helper may settle it" } else { "" };
        let places = some_of(listeners);
        report.gap(format!(
            "the engine listens on {places}, at addresses that are not known{settle}"
        ));
    }
}

/// Then its loopback is not the host's, and whatever listens there is not the engine.
fn has_own_stack(sandbox: &SandboxInfo) -> bool {
    let hosts = sandbox.host.as_ref().and_then(|host| host.network.clone());
    let kind = |name: &str| name.split(':').next().map(str::to_owned);
    identity::network_namespace()
        .zip(hosts)
        .is_some_and(|(own, hosts)| kind(&own) == kind(&hosts) && own != hosts)
}
