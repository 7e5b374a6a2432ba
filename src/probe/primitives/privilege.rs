//! Who the sandbox's user is to the kernel, and whether a set-id program can change that.

use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::{fs, io};

use crate::protocol::{Operation, Report, reason, tiny};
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
    match Command::new(files::own_folder().join("set-id")).status() {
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
