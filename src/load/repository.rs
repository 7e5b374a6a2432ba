//! Asks git which files belong to the repository, as opposed to this machine.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn git_in(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // A repository's own configuration could name a program there.
    git.args(["-c", "core.fsmonitor=false"]).current_dir(folder).stdin(Stdio::null());
    git
}

/// Where git keeps the repository that `folder` is in, and where it looks for its hooks.
pub fn git_folders(folder: &Path) -> Vec<PathBuf> {
    let mut git = git_in(folder);
    git.args(["rev-parse", "--git-common-dir", "--git-path", "hooks"]);
    let Some(output) = git.output().ok().filter(|it| it.status.success()) else {
        return Vec::new();
    };
    let lines = output.stdout.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| super::source::absolute(&folder.join(OsStr::from_bytes(line)))).collect()
}

/// The files below `folder` that git tracks or would track, and that a pathspec picks. None if it
/// is in no repository.
pub fn files(folder: &Path, pathspecs: &[impl AsRef<OsStr>]) -> Option<Vec<PathBuf>> {
    let mut paths = list(folder, &["--cached"], pathspecs)?;
    paths.retain(|path| path.is_file());
    paths.sort();
    Some(paths)
}

/// The files and the whole folders below `folder` that git ignores.
pub fn ignored(folder: &Path) -> HashSet<PathBuf> {
    HashSet::from_iter(list(folder, &["--ignored", "--directory"], &["."]).unwrap_or_default())
}

fn list(folder: &Path, options: &[&str], pathspecs: &[impl AsRef<OsStr>]) -> Option<Vec<PathBuf>> {
    let mut git = git_in(folder);
    git.args(["ls-files", "-z", "--others", "--exclude-standard"]).args(options);
    let output = git.arg("--").args(pathspecs).output().ok().filter(|it| it.status.success())?;
    let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Some(names.map(|name| folder.join(OsStr::from_bytes(name))).collect())
}

/// That file, or the files in that folder.
pub fn files_at(path: &Path) -> Vec<PathBuf> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Vec::new() };
    let literal = [OsStr::new(":(literal)"), name].join(OsStr::new(""));
    files(folder, &[literal]).unwrap_or_default()
}

pub fn is_committed(file: &Path) -> bool {
    file.is_file() && !files_at(file).is_empty()
}
