//! Searches of the tree, which report whatever they have not seen.

use std::collections::VecDeque;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use super::mounts::{is_kernels_own, is_read_only};
use super::open::shown;
use crate::protocol::{Operation, Report, reason};
use crate::sys;

/// A search that would pass this many entries stops.
const WALK_LIMIT: usize = 200_000;
/// So does one that is still going at this time, which leaves time to report what it has.
pub static WALK_DEADLINE: OnceLock<Instant> = OnceLock::new();

pub enum Next {
    Enter,
    Pass,
    Stop,
}

/// Visits `start` and what is below it, nearest first, following no link.
pub fn walk(
    start: &Path,
    report: &mut Report,
    mut visit: impl FnMut(&Path, FileType, &mut Report) -> Next,
) {
    let (mut queue, mut seen) = (VecDeque::new(), 0);
    match fs::metadata(start) {
        Ok(found) => queue.push_back((start.to_owned(), found.file_type())),
        Err(error) => note_unlisted(start, &error, report),
    }
    while let Some((path, kind)) = queue.pop_front() {
        match visit(&path, kind, report) {
            Next::Stop => return,
            Next::Enter if kind.is_dir() && !is_kernels_own(&path) => {}
            _ => continue,
        }
        if seen > WALK_LIMIT || WALK_DEADLINE.get().is_some_and(|end| Instant::now() > *end) {
            return report.gap(format!("the search of {} met its limit", shown(start)));
        }
        let listed = fs::read_dir(&path).and_then(|mut entries| {
            entries.try_for_each(|entry| {
                let entry = entry?;
                seen += 1;
                entry.file_type().map(|kind| queue.push_back((entry.path(), kind)))
            })
        });
        if let Err(error) = listed {
            note_unlisted(&path, &error, report);
        }
    }
}

/// A folder that cannot be listed may still be entered, by code that knows a name in it.
fn note_unlisted(folder: &Path, error: &io::Error, report: &mut Report) {
    let can_enter = || fs::metadata(folder.join(".")).is_ok();
    let lacks_only_a_mode = sys::may(sys::READ, folder).is_err()
        && (can_enter() || is_own(folder) && !is_read_only(folder));
    if lacks_only_a_mode {
        report.gap(format!("{} can be entered but not listed", shown(folder)));
    } else if !Operation::Find.is_refused_by(sys::errno(error)) {
        report.gap(format!("{} could not be listed: {}", shown(folder), reason(error)));
    }
}

pub fn is_own(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() == sys::effective_user())
}
