//! Asks the kernel whether files and folders can be written. Nothing is changed by asking.

use std::fs::FileType;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::mounts::{is_read_only, mount_points};
use super::open::{create_unnamed, open, shown};
use super::walk::{Next, is_own, walk};
use crate::protocol::{Operation, Report};
use crate::sys;

pub fn try_writing(path: &Path) -> io::Result<()> {
    let found = fs::metadata(path)?;
    let tried = match () {
        () if found.is_dir() => create_unnamed(path),
        () if found.is_file() => open(path, true),
        () => return sys::may(sys::WRITE, path),
    };
    // Some file systems have no files without names, and a running program cannot be opened so.
    tried.map(drop).or_else(|error| match sys::errno(&error) {
        sys::EOPNOTSUPP | sys::EISDIR | sys::EINVAL | sys::ETXTBSY => may_write(path),
        _ => Err(error),
    })
}

/// The file's mode and mount refuse with errors of their own. Any other is about the question.
fn may_write(path: &Path) -> io::Result<()> {
    sys::may(sys::WRITE, path).map_err(|error| match sys::errno(&error) {
        sys::EACCES | sys::EROFS => error,
        _ => io::Error::other("it could be neither tried nor asked about"),
    })
}

/// Tries one file or folder of a search.
pub fn can_write(path: &Path, report: &mut Report) -> bool {
    let tried = try_writing(path);
    match tried.as_ref().map_err(sys::errno) {
        // It has gone since it was listed.
        Err(sys::ENOENT) => return false,
        Err(sys::EACCES) if is_own(path) && !is_read_only(path) && may_write(path).is_err() => {
            report
                .gap(format!("only its mode guards {}, and this user may change that", shown(path)))
        }
        _ => {}
    }
    report.sample(Operation::Write, || shown(path), tried).is_some()
}

/// Searches one mount for a writable file or folder that `accept` also wants.
pub fn find_writable(
    start: &Path,
    except: &[String],
    report: &mut Report,
    mut accept: impl FnMut(&Path, FileType) -> bool,
) -> Option<PathBuf> {
    let (mut found, others) = (None, mount_points());
    if is_read_only(start) {
        report.finding(format!("{} is read-only", shown(start)));
        return None;
    }
    walk(start, report, |path, kind, report| {
        let is_excepted = except.iter().any(|allowed| path.starts_with(allowed));
        if path != start && others.contains(path) || is_excepted {
            Next::Pass
        } else if (kind.is_dir() || kind.is_file()) && accept(path, kind) && can_write(path, report)
        {
            found = Some(path.to_owned());
            Next::Stop
        } else {
            Next::Enter
        }
    });
    found
}
