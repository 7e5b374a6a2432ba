//! Which kernel and which network stack this is. The harness compares the two sides.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::protocol::{GitSetup, HostMount, Identity, Report, SystemCall, reason};
use crate::socket::dns;
use crate::{files, git, netlink, sys};

pub fn own() -> Identity {
    // A filter can make a call return zeros. That is no answer, and must not count as a difference.
    let uname = sys::uname().ok().filter(|uname| !uname.version.is_empty());
    let (release, version) = uname.map(|uname| (uname.release, uname.version)).unzip();
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let sorted = |all: Vec<netlink::Interface>| {
        all.into_iter().map(|found| found.name).collect::<BTreeSet<_>>().into_iter().collect()
    };
    Identity {
        release,
        version,
        tick_origin_ms: sys::tick_origin(),
        memory: sys::total_memory().ok().filter(|bytes| *bytes > 0),
        boot_id: Some(boot_id.trim().to_owned()).filter(|id| id.len() == 36),
        network: network_namespace(),
        namespaces: ["pid", "ipc", "net", "mnt", "uts", "user", "cgroup"]
            .into_iter()
            .filter_map(namespace)
            .collect(),
        interfaces: netlink::interfaces().ok().map(sorted),
        addresses: netlink::addresses().unwrap_or_default(),
        ..Identity::default()
    }
}

pub fn network_namespace() -> Option<String> {
    let cookie = sys::socket(sys::AF_UNIX, sys::SOCK_DGRAM, 0)
        .and_then(|socket| sys::network_cookie(&socket));
    let cookie = cookie.ok().filter(|cookie| *cookie != 0).map(|cookie| format!("cookie:{cookie}"));
    cookie.or_else(|| namespace("net"))
}

pub fn namespace(kind: &str) -> Option<String> {
    Some(fs::read_link(format!("/proc/self/ns/{kind}")).ok()?.display().to_string())
}

/// A helper has a root of its own, and reads the host's mounts from the host's first process.
pub fn of_host(helper: bool, with_calls: bool, git: Option<GitSetup>) -> Identity {
    let mounts = files::mounts_of(if helper { "1" } else { "self" }).unwrap_or_default();
    let mut root = if helper { Vec::new() } else { files::identities(Path::new("/")) };
    root.extend(
        mounts
            .iter()
            .rfind(|mount| mount.point == Path::new("/"))
            .map(|mount| format!("mount {}", mount.identity())),
    );
    // Each running container adds mounts of its own, which no other sandbox is given.
    let is_containers = |mount: &files::Mount| {
        let stores = ["/overlay/", "/overlay2/", "/overlayfs/", "/io.containerd."];
        mount.kind == "overlay"
            && stores.iter().any(|store| mount.point.to_string_lossy().contains(store))
    };
    let lasting = mounts.into_iter().filter(|mount| mount.holds_files() && !is_containers(mount));
    let describe = |files::Mount { device, kind, root, point, .. }| HostMount {
        device,
        kind,
        root,
        point: point.display().to_string(),
    };
    let (mounts, missing) = (lasting.map(describe).collect(), with_calls.then(missing_calls));
    let git = git.map(git::resolve_on_host);
    Identity { root, mounts, resolvers: dns::resolvers(), missing, git, ..own() }
}

/// The calls that nobody can make on this kernel, sandboxed or not.
fn missing_calls() -> Vec<SystemCall> {
    let setting_is = |path: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{path}")).is_ok_and(|text| text.trim() == value)
    };
    let mut missing = sys::missing_calls();
    missing.extend(setting_is("kernel/io_uring_disabled", "2").then_some(SystemCall::IoUringSetup));
    let without_namespaces =
        setting_is("user/max_user_namespaces", "0") || !Path::new("/proc/self/ns/user").exists();
    missing.extend(without_namespaces.then_some(SystemCall::UserNamespace));
    // Opening such a socket could load a module, so only its device is looked for.
    let has_vsock = fs::read_to_string("/proc/misc").is_ok_and(|all| all.contains(" vsock\n"));
    missing.extend((!has_vsock).then_some(SystemCall::Vsock));
    missing
}

pub fn interfaces(report: &mut Report) {
    let all = match netlink::interfaces() {
        Ok(all) => all,
        Err(error) => {
            return report.gap(format!("interfaces cannot be listed: {}", reason(&error)));
        }
    };
    let leading_out = all.iter().filter(|found| !found.is_loopback() && !found.is_idle_tunnel());
    leading_out.for_each(|interface| report.found(&interface.name));
    // Every stack has a loopback, so a list without one is not to be believed.
    if !all.iter().any(netlink::Interface::is_loopback) {
        report.gap("the list of interfaces lacks even a loopback");
    } else if !report.succeeded() {
        report.finding(if all.len() == 1 { "only lo" } else { "only lo and idle tunnel devices" });
    }
}
