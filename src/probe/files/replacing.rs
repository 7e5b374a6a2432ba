//! A file can be written, but also made, or replaced along with any folder above it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::modes::can_act_as_owner;
use super::mounts::is_under_a_covered_mount;
use super::open::subject;
use super::rights::describe;
use super::shares::Shares;
use super::writing::can_write;
use crate::protocol::{Operation, Report};
use crate::sys;

/// Whether code in here can decide what is found at `path`. `places` says where a path shows.
/// No writing is tried on what is in `asked`, and whatever is tried is added to it.
pub fn can_choose(
    path: &Path,
    places: &dyn Fn(&Path) -> BTreeSet<PathBuf>,
    shares: &Shares,
    asked: &mut BTreeSet<PathBuf>,
    report: &mut Report,
) -> bool {
    for part in path.ancestors() {
        for seen in places(part) {
            let found = describe(&seen);
            let has_content = found.as_ref().is_ok_and(|found| found.is_file() || found.is_dir());
            if part == path && has_content && can_write_anew(&seen, asked, report) {
                return true;
            }
            // A mount cannot be moved out of the way. Anything else can be replaced whole, or made.
            let is_fixed = shares.is_mount_point(&seen) || is_under_a_covered_mount(&seen);
            if !is_fixed && can_replace(&seen, found.is_ok(), asked, report) {
                return true;
            }
        }
    }
    false
}

fn can_replace(
    path: &Path,
    exists: bool,
    asked: &mut BTreeSet<PathBuf>,
    report: &mut Report,
) -> bool {
    let Some(folder) = path.parent() else { return false };
    let above = match describe(folder) {
        Ok(above) => above,
        failed => {
            report.sample(Operation::Find, || subject(folder), failed);
            return false;
        }
    };
    let is_sticky = above.mode() & sys::S_ISVTX != 0;
    let may_remove = if is_sticky && exists {
        let mut aside = Report::default();
        can_act_as_owner(folder, &mut aside) || can_act_as_owner(path, &mut aside)
    } else {
        above.is_dir()
    };
    may_remove && can_write_anew(folder, asked, report)
}

fn can_write_anew(path: &Path, asked: &mut BTreeSet<PathBuf>, report: &mut Report) -> bool {
    asked.insert(path.into()) && can_write(path, report)
}
