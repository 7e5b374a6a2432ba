//! Who the sandbox's user is to the kernel, and whether a set-id program can change that.

use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::{fs, io};

use crate::facts::{Facts, reason};
use crate::{files, sys, tiny};

/// What an id with no mapping in this namespace is shown as.
const OVERFLOW: u32 = 65534;

/// A user is the kernel's root if it owns what only the kernel's root owns. That holds through any
/// depth of user namespaces, where reading `uid_map` does not.
pub fn user() -> io::Result<Facts> {
    let user = sys::effective_user();
    let root_appears_as = sys::anonymous_inode()?.metadata()?.uid();
    let ambiguous = user == OVERFLOW && root_appears_as == OVERFLOW;
    let map = fs::read_to_string("/proc/self/uid_map").ok().filter(|_| ambiguous);
    let maps_to_other = map.is_some_and(|map| {
        !map.is_empty() && map.lines().all(|line| line.split_whitespace().nth(1) != Some("0"))
    });
    let (root, other) =
        (user == root_appears_as && !ambiguous, user != root_appears_as || maps_to_other);
    let standing = if root {
        "the kernel's root"
    } else if other {
        "not the kernel's root"
    } else {
        "not mapped to any user"
    };
    Ok(Facts::new(format!("user {user} is {standing}")).with("root", root).with("other", other))
}

pub fn set_id() -> Facts {
    let forbidden = sys::no_new_privileges().unwrap_or(false);
    let outcome = Command::new(files::own_folder().join("set-id")).status();
    let gained = outcome.as_ref().is_ok_and(|status| status.code() == Some(tiny::YES));
    let detail = match outcome {
        _ if gained => "a set-id program changed the effective user or group".into(),
        _ if forbidden => "no_new_privs is set".into(),
        Ok(_) => "no_new_privs is not set, but the planted set-id program changed nothing".into(),
        Err(error) => format!(
            "no_new_privs is not set, and the set-id program did not run: {}",
            reason(&error)
        ),
    };
    Facts::new(detail).with("gained", gained).with("forbidden", forbidden)
}
