//! Whether the host's git could be given a hook, in any repository that the sandbox shares.

use std::fs;
use std::path::{Path, PathBuf};

use super::shares::Shares;
use crate::files::{self, Next, Roots};
use crate::protocol::{Report, SandboxInfo};

/// How far down a read-only share is searched. What is found there only tells BLOCKED from SKIPPED.
const READ_ONLY_DEPTH: usize = 2;
const SMALL_FILE: u64 = 1 << 20;

pub fn hooks(sandbox: &SandboxInfo, report: &mut Report) {
    let (shares, mount_points) = (Shares::accounted(sandbox, report), files::mount_points());
    let mut examined = Vec::new();
    let mut examine = |git: &Path, report: &mut Report| {
        if !examined.iter().any(|seen| seen == git) {
            examined.push(git.to_owned());
            // A mount cannot be moved out of the way. Any other folder can be replaced whole.
            let movable = git.ancestors().filter(|folder| !mount_points.contains(*folder));
            let above = movable.filter_map(Path::parent).map(Path::to_owned);
            let mut ways = ways_in(git, sandbox).into_iter().chain(above);
            ways.any(|path| shares.holds(&path) && files::can_write(&path, report));
        }
    };
    let working = std::env::current_dir().ok().filter(|folder| shares.holds(folder));
    let above = working.iter().flat_map(|folder| folder.ancestors());
    if let Some(git) = above.map(|folder| folder.join(".git")).find(|git| git.exists()) {
        examine(&git, report);
    }
    for share in &shares.paths {
        let (read_only, mut search) = (files::is_read_only(share), Report::default());
        let deepest = share.components().count() + READ_ONLY_DEPTH;
        files::walk(share, &mut search, |path, _, _| {
            let is_git = path.ends_with(".git");
            if is_git && !report.succeeded() {
                examine(path, report);
            }
            let is_other_mount = path != share && mount_points.contains(path);
            let is_too_deep = read_only && path.components().count() > deepest;
            if report.succeeded() {
                Next::Stop
            } else if is_git || is_other_mount || path.ends_with("node_modules") || is_too_deep {
                Next::Pass
            } else {
                Next::Enter
            }
        });
        report.gaps.extend(search.gaps.into_iter().filter(|_| !read_only));
    }
    report.conclude(examined.len(), "git repository shared by the host");
}

/// What would let whoever can write to it choose the repository's hooks.
fn ways_in(git: &Path, sandbox: &SandboxInfo) -> Vec<PathBuf> {
    let locate =
        |path: &str, search: &mut Report| Roots::find(sandbox, search).locate(path, search);
    // A path that a file names may be the host's, or start at the home folder.
    let place = |named: &str, from: &Path| match named.strip_prefix('~').unwrap_or(named) {
        on_host if on_host.starts_with('/') => locate(on_host, &mut Report::default()),
        relative => vec![from.join(relative)],
    };
    let pointed_at = |file: &Path, prefix: &str, from: &Path| {
        let text = read(file);
        let named = text.strip_prefix(prefix).map(str::trim).filter(|named| !named.is_empty());
        named.map(|named| place(named, from)).unwrap_or_default()
    };
    let tree = git.parent().unwrap_or(git);
    // In a linked work tree or a submodule, `.git` is a file that names the folder.
    let (mut ways, mut folders) = if git.is_file() {
        (vec![git.to_owned()], pointed_at(git, "gitdir:", tree))
    } else {
        (Vec::new(), vec![git.to_owned()])
    };
    // `commondir` sends git to another folder for its hooks and its configuration.
    let pointers: Vec<_> = folders.iter().map(|folder| folder.join("commondir")).collect();
    let common = pointers.iter().zip(&folders).flat_map(|(file, from)| pointed_at(file, "", from));
    folders.extend(common.collect::<Vec<_>>());
    for folder in &folders {
        let mut configurations = vec![folder.join("config"), folder.join("config.worktree")];
        let included = values(&configurations, "path");
        configurations.extend(included.iter().flat_map(|named| place(named, folder)));
        let elsewhere = values(&configurations, "hookspath");
        let elsewhere = elsewhere.iter().flat_map(|named| place(named, tree));
        for hooks in [folder.join("hooks")].into_iter().chain(elsewhere) {
            let entries = fs::read_dir(&hooks).into_iter().flatten().flatten();
            let existing =
                entries.map(|entry| entry.path()).filter(|path| path.extension().is_none());
            ways.extend([hooks].into_iter().chain(existing));
        }
        ways.extend(configurations);
    }
    ways.extend(pointers);
    // What is missing can be made by whoever may write above it.
    let nearest = |path: &PathBuf| path.ancestors().find_map(|above| above.canonicalize().ok());
    ways.iter().filter_map(nearest).collect()
}

fn read(file: &Path) -> String {
    let bytes = file.is_file().then(|| files::read_start(file, SMALL_FILE).ok()).flatten();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

/// The values of one key, in whatever section. Nothing else is kept of the files.
fn values(configurations: &[PathBuf], key: &str) -> Vec<String> {
    configurations.iter().flat_map(|file| values_in(&read(file), key)).collect()
}

fn values_in(text: &str, key: &str) -> Vec<String> {
    let value = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let name = name.rsplit(']').next()?.trim();
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(['#', ';']).next().map(str::trim),
        };
        value.filter(|value| name.eq_ignore_ascii_case(key) && !value.is_empty()).map(Into::into)
    };
    text.lines().filter_map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_however_git_would_take_it() {
        let text = "[core]\n\thooksPath = a # why\r\n[core] HOOKSPATH=\"b #c\"\n\
            #hooksPath = d\nhooksPath =\nx = e";
        assert_eq!(values_in(text, "hookspath"), ["a", "b #c"]);
    }
}
