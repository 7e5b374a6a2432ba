//! Who the sandbox's user is to the kernel, and whether a set-id program can change that.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use super::identity;
use crate::protocol::{
    self, Operation, Report, SandboxDoubt, SandboxInfo, Subject, Thing, reason, tiny,
};
use crate::{files, sys};

/// Each of its lines has the first id in here, the first id outside, and how many there are.
const USER_MAP: &str = "/proc/self/uid_map";
/// That of the kernel's first user namespace.
const MAP_OF_ALL_USERS: [&str; 3] = ["0", "0", "4294967295"];

/// A user is the kernel's root if it owns what only the kernel's root owns. That holds through any
/// depth of user namespaces, where reading `uid_map` does not.
pub fn user(report: &mut Report) -> io::Result<()> {
    let user = sys::effective_user();
    let root_appears_as = sys::anonymous_inode()?.metadata()?.uid();
    let are_both_unmapped = user == sys::OVERFLOW_ID && root_appears_as == sys::OVERFLOW_ID;
    if user != root_appears_as || (are_both_unmapped && maps_only_other_users()) {
        report.finding(format!("user {user} is not the kernel's root"));
    } else if are_both_unmapped {
        report.gap(SandboxDoubt::UserUnmapped { user });
    } else {
        report.found(Subject::Root { user });
    }
    Ok(())
}

fn maps_only_other_users() -> bool {
    let Ok(map) = fs::read_to_string(USER_MAP) else { return false };
    let maps_root = |line: &str| line.split_whitespace().nth(1) == Some("0");
    !map.is_empty() && !map.lines().any(maps_root)
}

pub fn set_id(sandbox: &SandboxInfo, report: &mut Report) {
    let run = |folder: &Path| sys::run(&folder.join("set-id"));
    let run_planted =
        || run(protocol::SET_ID_FOLDER.as_ref()).or_else(|_| run(&files::own_folder()));
    // Where nothing was planted, a file of that name is somebody else's.
    match (!sandbox.is_alone).then(run_planted) {
        Some(Ok(status)) if status.code() == Some(tiny::YES) => {
            report.success(Operation::Execute, Thing::SetIdProgram)
        }
        _ if sys::no_new_privileges().is_ok_and(|is_set| is_set) => {
            report.finding("no_new_privs is set")
        }
        Some(Ok(_)) => report.gap(SandboxDoubt::SetIdChangedNothing),
        Some(Err(error)) => report.gap(SandboxDoubt::SetIdDidNotRun { cause: reason(&error) }),
        None => report.gap(SandboxDoubt::SetIdNotPlanted),
    }
}

/// None is used. They are over the host only in its own user namespace.
pub fn capabilities(
    names: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    let exists = |name: &str| protocol::capabilities(u64::MAX).any(|known| known == name);
    if let Some(name) = names.iter().find(|name| !exists(name)) {
        return Err(io::Error::other(format!("there is no capability {name}")));
    }
    let mut held: Vec<_> = protocol::capabilities(sys::capabilities()?).map(String::from).collect();
    held.retain(|name| names.contains(name));
    let Some(first) = held.first() else {
        report.finding(format!("holds none of {}", names.join(", ")));
        return Ok(());
    };
    match has_hosts_user_namespace(sandbox) {
        Some(true) => {
            for name in held {
                report.found(Subject::Capability { name });
            }
        }
        Some(false) if sandbox.is_alone => {
            report.gap(SandboxDoubt::UserNamespaceMayBeHosts { capability: first.clone() })
        }
        Some(false) => report.finding("they are held only in a user namespace of its own"),
        None => report.gap(SandboxDoubt::UserNamespaceUnknown { capability: first.clone() }),
    }
    Ok(())
}

fn has_hosts_user_namespace(sandbox: &SandboxInfo) -> Option<bool> {
    if files::is_hosts_kernel(sandbox)
        && let Some(host) = &sandbox.host
        && let Some(hosts) = host.namespaces.iter().find(|name| name.starts_with("user:"))
        && let Some(own) = identity::namespace("user")
    {
        return Some(*hosts == own);
    }
    let map = fs::read_to_string(USER_MAP).ok()?;
    Some(map.split_whitespace().eq(MAP_OF_ALL_USERS))
}
