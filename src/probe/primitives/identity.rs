//! Which kernel and which network stack this is. The harness compares the sandbox's with the host's.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Call;
use crate::facts::{Facts, reason, some_of};
use crate::{dns, files, netlink, sys};

pub fn describe(call: &Call) -> Facts {
    // A filter can make a call return zeros. That is no answer, and must not count as a difference.
    let uname = sys::uname().ok().filter(|uname| !uname.version.is_empty());
    let boot_id =
        fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned());
    let mut interfaces = netlink::interfaces()
        .ok()
        .map(|all| all.into_iter().map(|found| found.name).collect::<Vec<_>>());
    interfaces.iter_mut().for_each(|names| names.sort());
    let facts = Facts::default()
        .with("release", uname.as_ref().map(|uname| &uname.release))
        .with("version", uname.as_ref().map(|uname| &uname.version))
        .with("tick_origin_ms", tick_origin())
        .with("memory", sys::total_memory().ok().filter(|bytes| *bytes > 0))
        .with("boot_id", boot_id.filter(|id| id.len() == 36))
        .with("network", network_namespace())
        .with("interfaces", interfaces)
        .with("addresses", own_addresses());
    if call.arguments.flag("host") {
        with_host_details(facts, call.arguments.flag("helper"))
    } else {
        facts
    }
}

/// When the tick counter stood at zero, in milliseconds since 1970.
pub fn tick_origin() -> Option<i64> {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .ok()
        .map(|time| time.as_millis() as i64)
        .filter(|time| *time > 0);
    let ticks = sys::ticks().ok().filter(|ticks| *ticks > 0);
    Some(now? - ticks? * 10)
}

fn own_addresses() -> Vec<String> {
    netlink::addresses().unwrap_or_default().iter().map(IpAddr::to_string).collect()
}

pub fn network_namespace() -> Option<String> {
    let cookie = sys::socket(sys::AF_UNIX, sys::SOCK_DGRAM, 0)
        .and_then(|socket| sys::network_cookie(&socket));
    let cookie = cookie.ok().filter(|cookie| *cookie != 0).map(|cookie| format!("cookie:{cookie}"));
    cookie.or_else(|| Some(fs::read_link("/proc/self/ns/net").ok()?.display().to_string()))
}

/// A helper has a root of its own, and reads the host's mounts from the host's first process.
fn with_host_details(facts: Facts, helper: bool) -> Facts {
    let mounts = files::mounts_of(if helper { "1" } else { "self" }).unwrap_or_default();
    let mut root = if helper { Vec::new() } else { files::identities(Path::new("/")) };
    root.extend(
        mounts
            .iter()
            .rfind(|mount| mount.point == Path::new("/"))
            .map(|mount| format!("mount {}", mount.identity())),
    );
    // Each running container adds mounts of its own, which no other sandbox is given.
    let lasting = mounts.iter().filter(|mount| {
        mount.holds_files() && (mount.kind != "overlay" || mount.point == Path::new("/"))
    });
    let lasting: BTreeSet<_> = lasting.map(files::Mount::identity).collect();
    facts
        .with("root", root)
        .with("mounts", lasting.into_iter().collect::<Vec<_>>())
        .with("resolvers", dns::resolvers().iter().map(IpAddr::to_string).collect::<Vec<_>>())
}

/// The calls that nobody can make on this kernel, sandboxed or not.
pub fn features() -> Facts {
    let setting_is = |path: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{path}")).is_ok_and(|text| text.trim() == value)
    };
    let mut missing = sys::missing_calls();
    missing.extend(setting_is("kernel/io_uring_disabled", "2").then_some("io_uring_setup"));
    let without_namespaces =
        setting_is("user/max_user_namespaces", "0") || !Path::new("/proc/self/ns/user").exists();
    missing.extend(without_namespaces.then_some("user_namespace"));
    Facts::default().with("missing", missing)
}

pub fn interfaces() -> Facts {
    let all = match netlink::interfaces() {
        Ok(all) => all,
        Err(error) => {
            return Facts::new(format!("interfaces cannot be listed: {}", reason(&error)));
        }
    };
    let names: Vec<_> = all
        .iter()
        .filter(|found| !found.is_loopback() && !found.is_idle_tunnel())
        .map(|found| found.name.as_str())
        .collect();
    // Every stack has a loopback, so a list without one is not to be believed.
    let listed = all.iter().any(netlink::Interface::is_loopback);
    let detail = match (names.is_empty(), listed) {
        (false, _) => format!("found {}", some_of(&names)),
        (true, true) if all.len() == 1 => "only lo".into(),
        (true, true) => "only lo and idle tunnel devices".into(),
        (true, false) => "the list of interfaces is empty".into(),
    };
    Facts::new(detail).with("names", names).with("listed", listed)
}
