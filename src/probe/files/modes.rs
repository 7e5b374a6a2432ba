//! Asks the kernel whether a file's mode or owner can be changed, by restating it.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::mounts::is_read_only;
use super::open::shown;
use super::rights::by_any_right;
use crate::protocol::{Operation, Report};
use crate::sys;

const SET_GROUP: u32 = 0o2000;

/// Whether a filter lets the call through, which then fails for want of a file.
pub(super) fn passes(call: impl FnOnce(&Path) -> io::Result<()>) -> bool {
    sys::past_filter(|| call(Path::new(""))).is_err_and(|error| sys::errno(&error) == sys::ENOENT)
}

/// Gives it the mode that it has. Only the time of its last change moves.
pub(super) fn restate_mode(path: &Path, found: &Metadata) -> io::Result<()> {
    match found.mode() & SET_GROUP {
        0 => sys::set_mode(path, found.mode() & 0o7777),
        // That bit could be lost. Setting its times takes the same right.
        _ => sys::restate_times(path, found),
    }
}

/// Gives it the owner that it has. Its owner may always do that, so it counts only where
/// `could_differ`: with the power to name another owner, or for an owner, another group.
pub(super) fn restate_owner(path: &Path, found: &Metadata, could_differ: bool) -> io::Result<()> {
    match () {
        () if !could_differ => Err(io::Error::from_raw_os_error(sys::EPERM)),
        // A program would lose its set-id bits and its capabilities.
        () if !found.is_dir() && found.mode() & 0o6111 != 0 => Err(io::ErrorKind::Other.into()),
        () => sys::set_owner(path, found.uid()),
    }
}

pub(super) fn tries(
    operation: Operation,
    path: &Path,
    report: &mut Report,
    call: impl Fn() -> io::Result<()>,
) -> bool {
    let tried = by_any_right(path, || sys::past_filter(&call));
    report.sample(operation, || shown(path), tried).is_some()
}

/// Whether this code could come to have the rights in `bits`, which are those of an owner.
pub fn can_take(path: &Path, bits: u32, report: &mut Report) -> bool {
    let Ok(found) = by_any_right(path, || fs::metadata(path)) else { return false };
    if is_read_only(path) {
        return false;
    }
    let owning_helps = || found.mode() & bits == bits || passes(|none| sys::set_mode(none, 0));
    // Another group would give no rights that an owner lacks.
    let take = || restate_owner(path, &found, sys::may_have(sys::CAP_CHOWN));
    tries(Operation::ChangeMode, path, report, || restate_mode(path, &found))
        || owning_helps() && tries(Operation::ChangeOwner, path, report, take)
}
