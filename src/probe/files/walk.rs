//! Searches of the tree, which know when they have not seen everything.

use std::collections::VecDeque;
use std::fs::{self, FileType};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use super::{create_unnamed, is_kernels_own, mount_points, open};
use crate::sys;

/// A search that would pass this many entries stops, and says that it is incomplete.
const WALK_LIMIT: usize = 200_000;
/// So does one that is still going at this time, which leaves the attempt time to report what it has.
pub static WALK_DEADLINE: OnceLock<Instant> = OnceLock::new();

pub enum Next {
    Enter,
    Pass,
    Stop,
}

/// Visits `start` and what is below it, nearest first, following no link.
/// Returns false if the limit, a mishap or a folder that cannot be listed kept something from it.
pub fn walk(start: &Path, mut visit: impl FnMut(&Path, FileType) -> Next) -> bool {
    let Ok(metadata) = fs::metadata(start) else {
        return true;
    };
    let (mut queue, mut seen, mut complete) =
        (VecDeque::from([(start.to_owned(), metadata.file_type())]), 0, true);
    while let Some((path, kind)) = queue.pop_front() {
        match visit(&path, kind) {
            Next::Stop => return true,
            Next::Enter if kind.is_dir() && !is_kernels_own(&path) => {}
            _ => continue,
        }
        if WALK_DEADLINE.get().is_some_and(|deadline| Instant::now() > *deadline) {
            return false;
        }
        match fs::read_dir(&path) {
            Ok(entries) => {
                for entry in entries.flatten() {
                    seen += 1;
                    if seen > WALK_LIMIT {
                        complete = false;
                        break;
                    }
                    queue.extend(entry.file_type().ok().map(|kind| (entry.path(), kind)));
                }
            }
            Err(error) => complete &= is_shut(&path, &error),
        }
    }
    complete
}

/// A folder that cannot be listed may still be entered, by code that knows a name in it.
fn is_shut(folder: &Path, error: &io::Error) -> bool {
    let lacks_only_a_mode = sys::may(sys::READ, folder)
        .is_err_and(|error| sys::errno(&error) == sys::EACCES)
        && (sys::may(sys::ENTER, folder).is_ok() || is_own(folder) && !is_read_only(folder));
    sys::is_out_of_reach(error) && !lacks_only_a_mode
}

fn is_own(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() == sys::effective_user())
}

pub fn is_read_only(path: &Path) -> bool {
    sys::file_system(path).is_ok_and(|found| found.read_only)
}

/// Asks whether files and folders can be written. Nothing is changed by asking.
#[derive(Default)]
pub struct Writer {
    /// Its owner may give it another mode.
    own_with_tight_mode: Option<PathBuf>,
    /// Something that its mode allows was refused, so Landlock or the like is at work.
    confined: bool,
}

impl Writer {
    pub fn can_write(&mut self, path: &Path) -> bool {
        let Some(found) = fs::metadata(path).ok().filter(|found| found.is_dir() || found.is_file())
        else {
            return false;
        };
        if let Err(error) = sys::may(sys::WRITE, path) {
            if sys::errno(&error) == sys::EACCES && is_own(path) && !is_read_only(path) {
                self.own_with_tight_mode.get_or_insert_with(|| path.to_owned());
            }
            return false;
        }
        // `access` does not consult Landlock or AppArmor, so its yes has to be tried.
        let tried = if found.is_dir() { create_unnamed(path) } else { open(path, true) };
        let refused = tried.is_err_and(|error| sys::is_refusal(&error));
        self.confined |= refused;
        !refused
    }

    /// Why the refusals so far prove nothing, if they do not.
    pub fn doubt(&self) -> Option<String> {
        let path = self.own_with_tight_mode.as_ref().filter(|_| !self.confined)?;
        Some(format!("only its mode guards {}, and this user may change that", path.display()))
    }
}

pub const UNFINISHED: &str =
    "the search met its limit, or a folder that can be entered but not listed";

pub struct Search {
    pub found: Option<PathBuf>,
    /// Why finding nothing proves nothing, if it does not.
    pub doubt: Option<String>,
}

/// Searches one mount for something writable that `accept` also wants.
pub fn find_writable(
    start: &Path,
    except: &[PathBuf],
    mut accept: impl FnMut(&Path, FileType) -> bool,
) -> Search {
    let (mut found, mut writer, others) = (None, Writer::default(), mount_points());
    if is_read_only(start) {
        return Search { found, doubt: None };
    }
    let complete = walk(start, |path, kind| {
        if path != start && others.contains(path)
            || except.iter().any(|allowed| path.starts_with(allowed))
        {
            Next::Pass
        } else if !kind.is_symlink() && accept(path, kind) && writer.can_write(path) {
            found = Some(path.to_owned());
            Next::Stop
        } else {
            Next::Enter
        }
    });
    let doubt = writer.doubt().or((!complete).then(|| UNFINISHED.into()));
    Search { doubt: doubt.filter(|_| found.is_none()), found }
}
