//! A file's mode is no boundary to code that may become its owner, or give it another mode.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::mounts::is_read_only;
use crate::sys;

pub fn is_by_mode<T>(tried: &io::Result<T>) -> bool {
    sys::failed_with(tried, &[sys::EACCES, sys::EPERM])
}

/// Does `act`, and if that is refused, again as each owner along `path` whom this code may become.
pub fn by_any_right<T>(path: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let first = act();
    let may_switch = |bits| bits >> sys::CAP_SETUID & 1 == 1 || bits >> sys::CAP_SETGID & 1 == 1;
    if !is_by_mode(&first) || !sys::capabilities().is_ok_and(may_switch) {
        return first;
    }
    let owners = || {
        let along = path.ancestors().filter_map(|above| fs::metadata(above).ok());
        along.map(|found| (found.uid(), found.gid())).collect::<Vec<_>>()
    };
    let (mut pending, mut tried) = (owners(), BTreeSet::new());
    while let Some(ids) = pending.pop() {
        if tried.insert(ids) {
            let (outcome, further) = sys::as_user(ids.0, ids.1, || (act(), owners()))?;
            if !is_by_mode(&outcome) {
                return outcome;
            }
            pending.extend(further);
        }
    }
    first
}

/// Follows no link at the end.
pub fn describe(path: &Path) -> io::Result<Metadata> {
    by_any_right(path, || fs::symlink_metadata(path))
}

pub fn is_own(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() == sys::effective_user())
}

/// The folder on the way to `path` that shuts this code out, if it could be given another mode.
/// That is not tried, since what lies behind it would still be unknown.
pub fn weak_obstacle(path: &Path) -> Option<&Path> {
    let nearest = path.ancestors().find(|above| describe(above).is_ok())?;
    let may_take =
        [sys::CAP_CHOWN, sys::CAP_FOWNER, sys::CAP_SETUID].into_iter().any(sys::may_have);
    ((may_take || is_own(nearest)) && !is_read_only(nearest)).then_some(nearest)
}
