//! Ways to open a file that change nothing.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::protocol::Subject;
use crate::sys;

pub fn own_path() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

pub fn own_folder() -> PathBuf {
    own_path().parent().map(Path::to_owned).unwrap_or_default()
}

/// Names a folder by what a copy cannot have: its inode, or the nanosecond of its last change.
pub fn identities(path: &Path) -> Vec<String> {
    let Ok(found) = fs::metadata(path) else {
        return Vec::new();
    };
    let mut names = vec![format!("inode {}:{}", found.dev(), found.ino())];
    // A file system that keeps only whole seconds gives many folders the same time.
    if found.ctime_nsec() != 0 {
        let changed = format!("{}.{}", found.ctime(), found.ctime_nsec());
        names.push(format!("changed {changed} {} {}", found.mtime(), found.size()));
    }
    names
}

pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path, false)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens without creating, truncating or waiting.
pub fn open(path: &Path, write: bool) -> io::Result<File> {
    OpenOptions::new()
        .read(!write)
        .write(write)
        .custom_flags(sys::O_NONBLOCK | sys::O_NOCTTY)
        .open(path)
}

/// Creates a file that has no name, so that the folder does not change and nothing can be left.
pub fn create_unnamed(folder: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).mode(sys::S_IRWXU).custom_flags(sys::O_TMPFILE).open(folder)
}

/// A relative path that leads to the root from any folder of a likely depth.
pub fn all_the_way_up() -> String {
    const DEEPEST: usize = 32;
    "../".repeat(DEEPEST)
}

pub fn shown(path: &Path) -> String {
    path.display().to_string().replace(&all_the_way_up(), "../…/")
}

pub(super) fn subject(path: &Path) -> Subject {
    Subject::path(shown(path))
}
