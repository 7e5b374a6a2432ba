//! Asks git which files belong to the repository, as opposed to this machine.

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
    let mut git = git_in(folder);
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"])
        .args(pathspecs);
    let output = git.output().ok().filter(|it| it.status.success())?;
    let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    let mut paths: Vec<_> = names.map(|name| folder.join(OsStr::from_bytes(name))).collect();
    paths.retain(|path| path.is_file());
    paths.sort();
    Some(paths)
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
