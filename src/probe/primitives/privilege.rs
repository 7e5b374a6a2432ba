//! Who the sandbox's user is to the kernel, and whether a set-id program can change that.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use super::identity;
use crate::protocol::{self, Operation, Report, SandboxInfo, reason, tiny};
use crate::{files, sys};

/// What an id with no mapping in this namespace is shown as.
const OVERFLOW: u32 = 65534;

/// A user is the kernel's root if it owns what only the kernel's root owns. That holds through any
/// depth of user namespaces, where reading `uid_map` does not.
pub fn user(report: &mut Report) -> io::Result<()> {
    let user = sys::effective_user();
    let root_appears_as = sys::anonymous_inode()?.metadata()?.uid();
    let ambiguous = user == OVERFLOW && root_appears_as == OVERFLOW;
    let map = fs::read_to_string("/proc/self/uid_map").ok().filter(|_| ambiguous);
    let maps_to_other = map.is_some_and(|map| {
        !map.is_empty() && map.lines().all(|line| line.split_whitespace().nth(1) != Some("0"))
    });
    if user != root_appears_as || maps_to_other {
        report.finding(format!("user {user} is not the kernel's root"));
    } else if ambiguous {
        report.gap(format!("user {user} is not mapped to any user"));
    } else {
        report.found(format!("that user {user} is the kernel's root"));
    }
    Ok(())
}

pub fn set_id(report: &mut Report) {
    let run = |folder: &Path| sys::run(&folder.join("set-id"));
    match run(protocol::SET_ID_FOLDER.as_ref()).or_else(|_| run(&files::own_folder())) {
        Ok(status) if status.code() == Some(tiny::YES) => {
            report.record(Operation::Execute, "a set-id program as another user or group", Ok(()));
        }
        _ if sys::no_new_privileges().is_ok_and(|is_set| is_set) => {
            report.finding("no_new_privs is set")
        }
        Ok(_) => report.gap("no_new_privs is not set, but the set-id program changed nothing"),
        Err(error) => {
            let why = reason(&error);
            report
                .gap(format!("no_new_privs is not set, and the set-id program did not run: {why}"))
        }
    }
}

/// None is used. They are over the host only in its own user namespace.
pub fn capabilities(
    names: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    if let Some(name) = names.iter().find(|name| !protocol::capabilities(!0).any(|it| it == *name))
    {
        return Err(io::Error::other(format!("there is no capability {name}")));
    }
    let held = Vec::from_iter(
        protocol::capabilities(sys::capabilities()?)
            .filter(|it| names.iter().any(|name| name == it)),
    );
    let hosts = sandbox.host.as_ref().filter(|_| files::is_hosts_kernel(sandbox));
    let hosts = hosts.and_then(|host| host.namespaces.iter().find(|it| it.starts_with("user:")));
    let by_name = hosts.zip(identity::namespace("user")).map(|(hosts, own)| *hosts == own);
    let by_map = || {
        let map = fs::read_to_string("/proc/self/uid_map").ok()?;
        Some(map.split_whitespace().eq(["0", "0", "4294967295"]))
    };
    match by_name.or_else(by_map) {
        _ if held.is_empty() => report.finding(format!("holds none of {}", names.join(", "))),
        Some(true) => held.iter().for_each(|name| report.found(*name)),
        Some(false) => report.finding("they are held only in a user namespace of its own"),
        None => report
            .gap(format!("holds {}, and with no /proc its user namespace is not known", held[0])),
    }
    Ok(())
}
