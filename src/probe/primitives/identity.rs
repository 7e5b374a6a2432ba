//! Which kernel and which network stack this is. The harness compares the two sides.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::files::Mount;
use crate::protocol::{
    GitSetup, HostMount, Identity, NetworkDoubt, Report, Subject, SystemCall, reason,
};
use crate::socket::dns;
use crate::{files, git, netlink, sys};

const NAMESPACES: [&str; 7] = ["pid", "ipc", "net", "mnt", "uts", "user", "cgroup"];
const UUID_LENGTH: usize = 36;
/// Parts of the paths at which engines mount the root file systems of their containers.
const CONTAINER_STORES: [&str; 4] = ["/overlay/", "/overlay2/", "/overlayfs/", "/io.containerd."];

pub fn own() -> Identity {
    // A filter can make a call return zeros. That is no answer, and must not count as a difference.
    let uname = sys::uname().ok().filter(|uname| !uname.version.is_empty());
    let (release, version) = uname.map(|uname| (uname.release, uname.version)).unzip();
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Identity {
        release,
        version,
        tick_origin_ms: sys::tick_origin(),
        memory: sys::total_memory().ok().filter(|bytes| *bytes > 0),
        boot_id: Some(boot_id.trim().to_owned()).filter(|id| id.len() == UUID_LENGTH),
        network: network_namespace(),
        namespaces: NAMESPACES.into_iter().filter_map(namespace).collect(),
        interfaces: interface_names(),
        has_no_link: has_no_link(),
        addresses: netlink::addresses().unwrap_or_default(),
        ..Identity::default()
    }
}

fn interface_names() -> Option<Vec<String>> {
    let interfaces = netlink::interfaces().ok()?;
    let sorted: BTreeSet<_> = interfaces.into_iter().map(|interface| interface.name).collect();
    Some(sorted.into_iter().collect())
}

pub fn has_no_link() -> bool {
    let mut report = Report::default();
    interfaces(&mut report);
    report.is_closed()
}

/// `cookie:NUMBER`, which takes no /proc, or else the name that /proc gives it.
pub fn network_namespace() -> Option<String> {
    let socket = sys::socket(sys::AF_UNIX, sys::SOCK_DGRAM, 0);
    match socket.and_then(|socket| sys::network_cookie(&socket)) {
        Ok(cookie) if cookie != 0 => Some(format!("cookie:{cookie}")),
        _ => namespace("net"),
    }
}

pub fn namespace(kind: &str) -> Option<String> {
    Some(fs::read_link(format!("/proc/self/ns/{kind}")).ok()?.display().to_string())
}

/// A helper has a root of its own, and reads the host's mounts from the host's first process.
pub fn of_host(helper: bool, with_calls: bool, git: Option<GitSetup>) -> Identity {
    let mounts = files::mounts_of(if helper { "1" } else { "self" }).unwrap_or_default();
    let mut root = if helper { Vec::new() } else { files::identities(Path::new("/")) };
    if let Some(topmost) = mounts.iter().rfind(|mount| mount.point == Path::new("/")) {
        root.push(of_mounted(topmost));
    }
    let lasting = mounts.into_iter().filter(|mount| mount.holds_files() && !is_a_containers(mount));
    Identity {
        root,
        mounts: lasting.map(as_host_mount).collect(),
        missing: with_calls.then(missing_calls),
        git: git.map(git::resolve_on_host),
        resolvers: dns::resolvers(),
        ..own()
    }
}

/// Names a folder by what is mounted on it, in the way of `files::identities`.
pub fn of_mounted(mount: &Mount) -> String {
    format!("mount {}", mount.identity())
}

/// Each running container adds mounts of its own, which no other sandbox is given.
fn is_a_containers(mount: &Mount) -> bool {
    mount.kind == "overlay"
        && CONTAINER_STORES.iter().any(|store| mount.point.to_string_lossy().contains(store))
}

fn as_host_mount(Mount { device, kind, root, point, .. }: Mount) -> HostMount {
    HostMount { device, kind, root, point: point.display().to_string() }
}

/// The calls that nobody can make on this kernel, sandboxed or not.
fn missing_calls() -> Vec<SystemCall> {
    const DISABLED_FOR_EVERYONE: &str = "2";
    let mut missing = sys::missing_calls();
    if setting_is("kernel/io_uring_disabled", DISABLED_FOR_EVERYONE) {
        missing.push(SystemCall::IoUringSetup);
    }
    if setting_is("user/max_user_namespaces", "0") || !Path::new("/proc/self/ns/user").exists() {
        missing.push(SystemCall::UserNamespace);
    }
    // Opening such a socket could load a module, so only its device is looked for.
    if !fs::read_to_string("/proc/misc").is_ok_and(|devices| devices.contains(" vsock\n")) {
        missing.push(SystemCall::Vsock);
    }
    missing
}

fn setting_is(name: &str, value: &str) -> bool {
    fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
}

pub fn interfaces(report: &mut Report) {
    let all = match netlink::interfaces() {
        Ok(all) => all,
        Err(error) => {
            return report.gap(NetworkDoubt::InterfacesUnlisted { cause: reason(&error) });
        }
    };
    for interface in &all {
        if !interface.is_loopback() && !interface.is_idle_tunnel() {
            report.found(Subject::Interface { name: interface.name.clone() });
        }
    }
    // Every stack has a loopback, so a list without one is not to be believed.
    if !all.iter().any(netlink::Interface::is_loopback) {
        report.gap(NetworkDoubt::NoLoopback);
    } else if !report.succeeded() {
        report.finding(if all.len() == 1 { "only lo" } else { "only lo and idle tunnel devices" });
    }
}
