//! Searches of the tree, which report whatever they have not seen.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, FileType, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use super::modes::can_take;
use super::mounts::{is_kernels_own, mount_points};
use super::open::shown;
use super::rights::{by_any_right, is_by_mode, weak_obstacle};
use crate::protocol::{Listing, Operation, Report, reason};
use crate::sys;

thread_local! {
    /// A search that is still going at this time stops, which leaves time to report what it has.
    pub static WALK_DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// What the host sees in the folders that can be entered here but not listed.
pub static LISTINGS: OnceLock<Vec<Listing>> = OnceLock::new();

pub enum Next {
    Enter,
    Pass,
    Stop,
}

/// What is known of a path without asking again.
pub struct Seen {
    pub kind: FileType,
    listed: Option<DirEntry>,
}

impl Seen {
    /// Asking by way of its open folder takes half the time.
    pub fn describe(&self, path: &Path) -> io::Result<Metadata> {
        let quick = self.listed.as_ref().and_then(|entry| entry.metadata().ok());
        quick.map_or_else(|| by_any_right(path, || fs::metadata(path)), Ok)
    }
}

impl From<Metadata> for Seen {
    fn from(found: Metadata) -> Self {
        Self { kind: found.file_type(), listed: None }
    }
}

/// Visits `start` and what is below it, nearest first, following no link.
pub fn walk(
    start: &Path,
    report: &mut Report,
    mut visit: impl FnMut(&Path, &Seen, &mut Report) -> Next,
) {
    let (mut queue, points) = (VecDeque::new(), mount_points());
    match by_any_right(start, || fs::metadata(start)) {
        Ok(found) if matches!(visit(start, &found.clone().into(), report), Next::Enter) => {
            queue.extend(found.is_dir().then(|| start.to_owned()))
        }
        Ok(_) => {}
        Err(error) => note_unlisted(start, error, report),
    }
    while let Some(folder) = queue.pop_front() {
        if WALK_DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline) {
            let settle = "a longer --attempt-timeout would settle it";
            return report
                .gap(format!("the search of {} ran out of time, and {settle}", shown(start)));
        }
        let may_be_mount =
            points.is_empty() || points.contains(&folder) || start.starts_with("/proc");
        if may_be_mount && is_kernels_own(&folder) {
            continue;
        }
        // As bytes, since taking a path apart for each entry is slow.
        let mut bytes = folder.join("").into_os_string().into_vec();
        let start = bytes.len();
        let listed = entries(&folder).and_then(|entries| {
            for entry in entries {
                let (name, seen) = entry?;
                bytes.truncate(start);
                bytes.extend_from_slice(name.as_bytes());
                let path = Path::new(OsStr::from_bytes(&bytes));
                match visit(path, &seen, report) {
                    Next::Stop => return Ok(false),
                    Next::Enter if seen.kind.is_dir() => queue.push_back(path.into()),
                    _ => {}
                }
            }
            Ok(true)
        });
        match listed {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => note_unlisted(&folder, error, report),
        }
    }
}

type Entries = Box<dyn Iterator<Item = io::Result<(OsString, Seen)>>>;

fn entries(folder: &Path) -> io::Result<Entries> {
    let mut told = LISTINGS.get().into_iter().flatten();
    if let Some(listing) = told.find(|listing| folder == Path::new(&listing.folder)) {
        let describe = |name: &String| {
            let path = folder.join(name);
            Ok((name.into(), by_any_right(&path, || path.symlink_metadata())?.into()))
        };
        return Ok(Box::new(Vec::from_iter(listing.names.iter().map(describe)).into_iter()));
    }
    let describe = |entry: DirEntry| {
        Ok((entry.file_name(), Seen { kind: entry.file_type()?, listed: Some(entry) }))
    };
    let listed = by_any_right(folder, || fs::read_dir(folder))?;
    Ok(Box::new(listed.map(move |entry| entry.and_then(describe))))
}

/// A folder that cannot be listed may still be entered, by code that knows a name in it.
fn note_unlisted(folder: &Path, error: io::Error, report: &mut Report) {
    let can_enter = || by_any_right(folder, || fs::metadata(folder.join("."))).is_ok();
    let lacks_a_mode = is_by_mode(&sys::may(sys::READ, folder));
    if !Operation::Find.is_refused_by(sys::errno(&error)) {
        report.gap(format!("{} could not be listed: {}", shown(folder), reason(&error)));
    } else if lacks_a_mode && can_enter() {
        report
            .unlisted
            .extend(folder.to_str().filter(|_| report.unlisted.len() < 64).map(Into::into));
        report.gap(format!("{} can be entered but not listed", shown(folder)));
    } else if let Some(weak) = weak_obstacle(folder).filter(|_| lacks_a_mode) {
        let mut asked = Report::default();
        if !can_take(weak, 0, &mut asked) && asked.is_closed() {
            return;
        }
        report.gap(format!("only its mode guards {}, and this user may change that", shown(weak)));
    }
}
