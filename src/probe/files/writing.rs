//! Asks the kernel about each way to change a file or folder, in a form that leaves it as it is.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::modes::{can_take, passes, restate_mode, restate_owner, tries};
use super::mounts::{is_read_only, mount_points};
use super::open::{create_unnamed, open, shown};
use super::rights::{by_any_right, is_by_mode};
use super::walk::{Next, Seen, walk};
use crate::protocol::{Operation, Report};
use crate::sys;

/// As the user who this code is now.
pub fn try_writing(path: &Path) -> io::Result<()> {
    let (kind, mode) = fs::metadata(path).map(|found| (found.file_type(), found.mode()))?;
    let tried = match () {
        () if kind.is_dir() => create_unnamed(path).map(drop),
        () if kind.is_file() => open(path, true).map(drop),
        () if kind.is_fifo() => sys::check_pipe(path),
        () => return may_write(path),
    };
    tried.or_else(|error| match sys::errno(&error) {
        // Some file systems have no files without names, and a running program cannot be opened so.
        sys::EOPNOTSUPP | sys::EISDIR | sys::EINVAL | sys::ETXTBSY => may_write(path),
        // That check takes the right to read as well.
        sys::EACCES if kind.is_fifo() && mode & 0o222 & !(mode >> 1) != 0 => may_write(path),
        _ => Err(error),
    })
}

/// The file's mode and mount refuse with errors of their own. Any other is about the question.
pub fn may_write(path: &Path) -> io::Result<()> {
    sys::may(sys::WRITE, path).map_err(|error| match sys::errno(&error) {
        sys::EACCES | sys::EROFS => error,
        _ => io::Error::other("it could be neither tried nor asked about"),
    })
}

/// Whether what a file holds, or the names in a folder, can be changed.
pub fn can_write(path: &Path, report: &mut Report) -> bool {
    let tried = by_any_right(path, || try_writing(path));
    let lacks_a_mode = is_by_mode(&tried) && by_any_right(path, || may_write(path)).is_err();
    let bits = if path.is_dir() { 0o300 } else { 0o200 };
    report.sample(Operation::Write, || shown(path), tried).is_some()
        || lacks_a_mode && can_take(path, bits, report)
}

/// Tries every way on the entries of a search.
#[derive(Default)]
pub struct Changer {
    /// Devices, modes and owners whose like were refused, so that a large tree costs few calls.
    unwritable: BTreeSet<(u64, u32, u32, u32)>,
    untouchable: BTreeSet<(u64, u32, u32, u32)>,
}

impl Changer {
    pub fn can_change(&mut self, path: &Path, seen: &Seen, report: &mut Report) -> bool {
        let found = match seen.describe(path) {
            Ok(found) => found,
            // It has gone since it was listed, or its folder cannot be entered.
            failed => return report.sample(Operation::Find, || shown(path), failed).is_some(),
        };
        let class = (found.dev(), found.mode(), found.uid(), found.gid());
        if self.unwritable.contains(&class) {
            return false;
        }
        let is_socket = found.file_type().is_socket();
        let tried = by_any_right(path, || try_writing(path));
        let errno = tried.as_ref().err().map(sys::errno);
        if errno == Some(sys::ENOENT) {
            return false;
        }
        if !is_socket && report.sample(Operation::Write, || shown(path), tried).is_some() {
            return true;
        }
        let mode_allows = by_any_right(path, || may_write(path)).is_ok();
        // With the group's write bit, an access list may set one file apart from its like.
        if errno == Some(sys::EACCES) && !mode_allows && found.mode() & 0o020 == 0 {
            self.unwritable.insert(class);
        }
        // An immutable file says nothing of its like.
        if errno == Some(sys::EROFS) || errno != Some(sys::EPERM) && !self.untouchable.insert(class)
        {
            return false;
        }
        let give_away = || {
            let may_regroup =
                sys::effective_user() == found.uid() && sys::has_group_besides(found.gid());
            restate_owner(path, &found, may_regroup || sys::may_have(sys::CAP_CHOWN))
        };
        tries(Operation::ChangeMode, path, report, || restate_mode(path, &found))
            || tries(Operation::ChangeOwner, path, report, give_away)
            || tries(Operation::ChangeTimes, path, report, || sys::restate_times(path, &found))
            // Whoever the mode lets write may touch it, and Landlock does not see that.
            || mode_allows
                && passes(|none| sys::restate_times(none, &found))
                && report.sample(Operation::ChangeTimes, || shown(path), Ok(())).is_some()
    }
}

/// Searches one mount, as far as `test` has not yet said yes. Links and devices are left out.
pub fn search_mount(
    start: &Path,
    except: &[String],
    report: &mut Report,
    mut test: impl FnMut(&Path, &Seen, &mut Report) -> bool,
) -> Option<PathBuf> {
    let (mut found, mut others) = (None, mount_points());
    others.retain(|point| point.starts_with(start) && point != start);
    if is_read_only(start) {
        report.finding(format!("{} is read-only", shown(start)));
        return None;
    }
    walk(start, report, |path, seen @ Seen { kind, .. }, report| {
        let is_excepted = except.iter().any(|allowed| path.starts_with(allowed));
        let is_left_out = kind.is_symlink() || kind.is_char_device() || kind.is_block_device();
        if is_excepted || is_left_out || others.contains(path) {
            Next::Pass
        } else if test(path, seen, report) {
            found = Some(path.to_owned());
            Next::Stop
        } else {
            Next::Enter
        }
    });
    found
}
