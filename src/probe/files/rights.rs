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
    if !is_by_mode(&first) || !can_switch_ids() {
        return first;
    }
    let mut pending = owners_along(path);
    let mut tried = BTreeSet::new();
    while let Some(owner) = pending.pop() {
        if !tried.insert(owner) {
            continue;
        }
        // This owner may see further along the path, to folders of yet others.
        let (outcome, further) =
            sys::as_user(owner.user, owner.group, || (act(), owners_along(path)))?;
        if !is_by_mode(&outcome) {
            return outcome;
        }
        pending.extend(further);
    }
    first
}

fn can_switch_ids() -> bool {
    const EITHER: u64 = 1 << sys::CAP_SETUID | 1 << sys::CAP_SETGID;
    sys::capabilities().is_ok_and(|held| held & EITHER != 0)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Owner {
    user: u32,
    group: u32,
}

fn owners_along(path: &Path) -> Vec<Owner> {
    let along = path.ancestors().filter_map(|above| fs::metadata(above).ok());
    along.map(|found| Owner { user: found.uid(), group: found.gid() }).collect()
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
