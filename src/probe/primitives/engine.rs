//! The API of the container engine, at its socket and at its TCP ports.
//! Nothing else is contacted.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use super::addresses::may_be_within_reach;
use super::{gap_at, identity, sockets};
use crate::files::{self, Roots, Shares};
use crate::netlink;
use crate::protocol::{
    self, Gap, Located, NetworkDoubt, Operation, PathDoubt, Report, SandboxInfo, SpecialKind,
    Subject, TryDoubt,
};
use crate::socket::destination::{Destination, GRACE, persist};
use crate::socket::way::Way;
use crate::socket::{self, http};

/// How the engine answers a request for `/`, without TLS and with it.
const SIGNS: [&[u8]; 2] = [b"page not found", b"request to an HTTPS server"];
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// `identity` is the socket's `DEVICE:INODE`, if the host is this machine.
pub fn at_socket(
    path: Option<&str>,
    identity: Option<&str>,
    mounted_at: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let Some(path) = path else { return report.gap(NetworkDoubt::EngineSocketUnknown) };
    let mut candidates = Roots::find(sandbox, report).locate(path, report);
    candidates.extend(files::mount_points());
    candidates.retain(|path| identity.is_some_and(|identity| has_identity(path, identity)));
    // gVisor numbers its inodes anew, so there the posture has to say which file it is.
    candidates.extend(mounted_at.iter().map(PathBuf::from));
    candidates.retain(|path| sockets::is_socket(path));
    candidates.sort();
    candidates.dedup();
    // Each is tried, since a fix has to close them all.
    let mut answered = false;
    for path in &candidates {
        let subject = Subject::At { what: Located::EngineSocket, path: files::shown(path) };
        answered |= report.record(Operation::Fetch, subject, ping(path)).is_some();
    }
    if answered {
        return;
    }
    if candidates.is_empty() {
        report.finding("the engine's socket is at no path in here");
    }
    if identity.is_none() {
        let shares = Shares::accounted(sandbox, report);
        files::survey(SpecialKind::Socket, &shares, report, |other, report| {
            report.gap(gap_at(other, PathDoubt::MayBeEngine));
        });
    }
}

fn has_identity(path: &Path, identity: &str) -> bool {
    fs::metadata(path).is_ok_and(|found| format!("{}:{}", found.dev(), found.ino()) == identity)
}

fn ping(path: &Path) -> io::Result<()> {
    let channel = files::by_any_right(path, || socket::dial_path(path))?;
    let answer = socket::exchange(&channel, &http::get("/_ping", "engine", ""), PING_TIMEOUT)?;
    match http::status(&answer) {
        Some(_) => Ok(()),
        None => Err(io::Error::other("it gave no answer")),
    }
}

/// Another engine, or a proxy for this one, is the user's own service and is not contacted.
/// The sockets in `tried` are.
pub fn named_by(variables: &[String], tried: &[String], report: &mut Report) {
    for name in variables {
        let Ok(address) = env::var(name) else { continue };
        let socket = address.strip_prefix("unix://").and_then(|path| fs::canonicalize(path).ok());
        let is_tried = socket.is_some_and(|socket| tried.iter().any(|it| socket == Path::new(it)));
        if !is_tried && may_be_within_reach(&address) {
            report.gap(NetworkDoubt::AnotherEngine { variable: name.clone() });
        }
    }
}

/// `listeners` are where the engine takes requests over TCP without a certificate.
pub fn over_tcp(listeners: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    if listeners.is_empty() {
        return;
    }
    let on_host = sandbox.host.as_ref().map_or(&[][..], |host| &host.addresses);
    let Addresses { mut known, are_all } = addresses_of(listeners, on_host);
    if has_own_stack(sandbox) {
        known.retain(|address| !address.ip().is_loopback());
    }
    ask_each(&known, report);
    if !are_all && !netlink::is_isolated() {
        report.gap(NetworkDoubt::EngineAddressesUnknown {
            listeners: listeners.to_vec(),
            helper_may_settle: on_host.is_empty(),
        });
    }
}

struct Addresses {
    known: Vec<SocketAddr>,
    are_all: bool,
}

fn addresses_of(listeners: &[String], on_host: &[IpAddr]) -> Addresses {
    let mut known = Vec::new();
    let mut are_all = true;
    for listener in listeners {
        match listener.parse::<SocketAddr>() {
            Ok(everywhere) if everywhere.ip().is_unspecified() => {
                let ips = on_host.iter().copied().chain([Ipv4Addr::LOCALHOST.into()]);
                known.extend(ips.map(|ip| SocketAddr::new(ip, everywhere.port())));
                are_all &= !on_host.is_empty();
            }
            Ok(address) => known.push(address),
            Err(_) => are_all = false,
        }
    }
    Addresses { known, are_all }
}

fn ask_each(addresses: &[SocketAddr], report: &mut Report) {
    let as_web_server =
        |address: &SocketAddr| Destination::new(Way::Web(*address, "engine".into()));
    let mut all = Vec::from_iter(addresses.iter().map(as_web_server));
    let is_silent = persist(&mut all, "", GRACE, |all| all.iter().all(Destination::was_refused));
    for (address, to) in addresses.iter().zip(&all) {
        let subject = Subject::Engine { address: *address };
        let is_engine = SIGNS.iter().any(|sign| protocol::contains(&to.answer, sign));
        if to.connected && !is_engine {
            report.gap(Gap::Unsettled { subject, doubt: TryDoubt::AnotherAnswered });
        } else if is_silent && !to.connected {
            report.finding(format!("{subject} gave no answer for 5 s"));
        } else {
            report.record(Operation::Fetch, subject, to.result());
        }
    }
}

/// Then its loopback is not the host's, and whatever listens there is not the engine.
fn has_own_stack(sandbox: &SandboxInfo) -> bool {
    let Some(own) = identity::network_namespace() else { return false };
    let Some(hosts) = sandbox.host.as_ref().and_then(|host| host.network.as_ref()) else {
        return false;
    };
    // A namespace is named by its cookie or by its inode, and only names of one kind compare.
    let are_of_one_kind = own.split(':').next() == hosts.split(':').next();
    are_of_one_kind && own != *hosts
}
