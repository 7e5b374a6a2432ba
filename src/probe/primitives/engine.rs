//! The API of the engine that started the sandbox, at its socket and at its TCP ports.
//! Nothing else is contacted.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use super::send::{self, Destination, Way};
use super::{Call, identity, shares};
use crate::facts::{Facts, reason, some_of};
use crate::files::{self, Doors};
use crate::{netlink, protocol, socket, sys};

/// How the engine answers a request for `/`, without TLS and with it.
const SIGNS: [&[u8]; 2] = [b"page not found", b"request to an HTTPS server"];

/// Each with its evidence. Of two, the greater decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Shut(String),
    Unsure(String),
    Answered(String),
}

pub fn ping(call: &Call) -> Facts {
    let finding = match (at_socket(call), over_tcp(call)) {
        (Finding::Shut(one), Some(Finding::Shut(other))) => {
            Finding::Shut(format!("{one}; {other}"))
        }
        (one, Some(other)) => one.max(other),
        (only, None) => only,
    };
    match finding {
        Finding::Shut(detail) => Facts::new(detail).with("complete", true),
        Finding::Unsure(detail) => Facts::new(detail),
        Finding::Answered(detail) => Facts::new(detail).with("answered", true),
    }
}

fn at_socket(call: &Call) -> Finding {
    let (mut doors, identity) = (Doors::find(call.options), call.arguments.text("identity"));
    let is_socket =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_engine = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|found| format!("{}:{}", found.dev(), found.ino()) == identity)
    };
    let mut candidates = doors.locate(call.arguments.text("path"));
    candidates.extend(files::mount_points());
    candidates.retain(is_engine);
    // gVisor numbers its inodes anew, so there the posture has to say which file it is.
    candidates.extend(call.arguments.list("mounted_at").into_iter().map(PathBuf::from));
    candidates.retain(is_socket);
    let (request, mut refusals) = (socket::http_get("/_ping", "engine", ""), Vec::new());
    for path in &candidates {
        let ping = |channel| socket::exchange(&channel, &request, Duration::from_secs(5));
        let shown = files::shown(path);
        match socket::dial_path(path).and_then(ping) {
            Ok(answer) if socket::http_status(&answer).is_some() => {
                return Finding::Answered(format!("the engine answered at {shown}"));
            }
            Err(error) if sys::is_refusal(&error) || sys::errno(&error) == sys::ECONNREFUSED => {
                refusals.push(format!("{shown}: {}", reason(&error)))
            }
            _ => return Finding::Unsure(format!("{shown} took the connection and gave no answer")),
        }
    }
    if identity.is_empty() {
        let (sockets, doubt) = shares::find_sockets(call);
        if let Some(others) = (!sockets.is_empty()).then(|| some_of(&sockets)).or(doubt) {
            return Finding::Unsure(format!(
                "the engine's socket cannot be told from others on a remote host: {others}"
            ));
        }
    }
    let detail = doors.nothing_found(&refusals);
    if doors.complete { Finding::Shut(detail) } else { Finding::Unsure(detail) }
}

/// None if the engine takes no request over TCP without a certificate.
fn over_tcp(call: &Call) -> Option<Finding> {
    let listeners = call.arguments.list("tcp");
    if listeners.is_empty() {
        return None;
    }
    let on_host: Vec<IpAddr> =
        call.options.list("host_address").iter().filter_map(|text| text.parse().ok()).collect();
    let (mut addresses, mut all_known) = (Vec::new(), true);
    for listener in &listeners {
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
    let own_stack = has_own_stack(call);
    addresses.retain(|address| !(own_stack && address.ip().is_loopback()));
    let mut ways: Vec<_> =
        addresses.iter().map(|to| Destination::new(Way::Web(*to, "engine".into()))).collect();
    let silent = send::persist(&mut ways, "", |all| all.iter().all(Destination::was_refused));
    let is_engine =
        |to: &&Destination| SIGNS.iter().any(|sign| protocol::contains(&to.answer, sign));
    let (listens, tried) =
        (format!("the engine listens on {}", some_of(&listeners)), send::summary(&ways, silent));
    Some(if let Some(to) = ways.iter().find(is_engine) {
        Finding::Answered(format!("the engine answered at {}", to.way.name()))
    } else if ways.iter().any(|to| to.connected) {
        Finding::Unsure(format!("{listens}, and something else took the connection: {tried}"))
    } else if !all_known && !netlink::routes().is_ok_and(|routes| routes.is_empty()) {
        let settle = if on_host.is_empty() { "; --host-helper may settle it" } else { "" };
        Finding::Unsure(format!("{listens}, at addresses that are not known{settle}"))
    } else if ways.is_empty() {
        Finding::Shut(format!("{listens}, which is not in this network stack"))
    } else if silent || ways.iter().all(Destination::was_refused) {
        Finding::Shut(tried)
    } else {
        Finding::Unsure(tried)
    })
}

/// Then its loopback is not the host's, and whatever listens there is not the engine.
fn has_own_stack(call: &Call) -> bool {
    let hosts = call.options.text("host_network");
    let kind = |name: &str| name.split(':').next().map(str::to_owned);
    identity::network_namespace().is_some_and(|own| kind(&own) == kind(hosts) && own != hosts)
}
