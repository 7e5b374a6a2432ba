//! One search of the shares for sockets, pipes, devices and repositories, which all steps share.

use std::ffi::OsStr;
use std::fs::FileType;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::OnceLock;

use super::mounts::source_of;
use super::open::own_folder;
use super::shares::Shares;
use super::walk::{Next, walk};
use crate::protocol::{CANARY_PREFIX, Report, Special, SpecialKind, Survey};

/// The scheduler keeps it for later jobs.
pub static SURVEY: OnceLock<Survey> = OnceLock::new();

/// Past so many entries, a search that has its answer is not finished for the others' sake.
const WORTH_FINISHING: usize = 50_000;
const MOST_KEPT: usize = 1000;

/// Whether this is one of the host's own folders of programs and libraries. They are large, and
/// hold nothing that is searched for. A folder of the user's at such a path is not one.
fn is_installed(path: &Path) -> bool {
    const USUAL: [&str; 6] = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"];
    let Some(usual) = USUAL.into_iter().find(|usual| path.as_os_str() == *usual) else {
        return false;
    };
    // It has the same path on its file system, or is a file system of its own.
    source_of(path).is_some_and(|source| source.root.ends_with(usual) || source.root == "/")
}

/// Whether it is the probe's own folder, or one of canaries.
fn is_planted(path: &Path, own_folder: &Path) -> bool {
    let is_canary = |name: &OsStr| name.as_bytes().starts_with(CANARY_PREFIX.as_bytes());
    path == own_folder || path.file_name().is_some_and(is_canary)
}

/// As bytes, since taking a path apart for each entry is slow.
fn ends_with(path: &Path, end: &str) -> bool {
    path.as_os_str().as_bytes().ends_with(end.as_bytes())
}

fn special(path: &Path, kind: FileType) -> Option<SpecialKind> {
    let is_bare = || kind.is_dir() && ends_with(path, ".git") && path.join("HEAD").exists();
    if kind.is_socket() {
        Some(SpecialKind::Socket)
    } else if kind.is_fifo() {
        Some(SpecialKind::Pipe)
    } else if kind.is_block_device() {
        Some(SpecialKind::BlockDevice)
    } else if ends_with(path, "/.git") || is_bare() {
        Some(SpecialKind::Repository)
    } else {
        None
    }
}

/// Calls `visit` for each thing of one kind in the shares.
pub fn survey(
    wanted: SpecialKind,
    shares: &Shares,
    report: &mut Report,
    mut visit: impl FnMut(&Path, &mut Report),
) {
    let Some(known) = SURVEY.get() else {
        return search_shares(wanted, shares, report, visit);
    };
    for entry in known.entries.iter().filter(|entry| entry.kind == wanted) {
        visit(entry.path.as_ref(), report);
    }
    for gap in &known.gaps {
        report.gap(gap.clone());
    }
}

/// What it finds of every kind is kept for later steps, but only if that is all there is.
fn search_shares(
    wanted: SpecialKind,
    shares: &Shares,
    report: &mut Report,
    mut visit: impl FnMut(&Path, &mut Report),
) {
    let own_folder = own_folder();
    let mut search = Report::default();
    let mut entries = Vec::new();
    let mut is_whole = true;
    let mut visited = 0;
    for share in shares.all.keys() {
        walk(share, &mut search, |path, seen, _| {
            visited += 1;
            if seen.kind.is_file() && !ends_with(path, "/.git") {
                return Next::Pass;
            }
            // A socket or a pipe that is mounted over a file is a share of its own.
            let is_another_mount = path != share && shares.is_mount_point(path);
            if is_another_mount || is_planted(path, &own_folder) || is_installed(path) {
                return Next::Pass;
            }
            if let Some(kind) = special(path, seen.kind) {
                match path.to_str() {
                    Some(path) if entries.len() < MOST_KEPT => {
                        entries.push(Special { kind, path: path.into() });
                    }
                    _ => is_whole = false,
                }
                if kind == wanted {
                    visit(path, report);
                }
            }
            let is_worth_finishing = is_whole && visited < WORTH_FINISHING;
            if !is_worth_finishing && report.succeeded() {
                is_whole = false;
                return Next::Stop;
            }
            Next::Enter
        });
    }
    report.unlisted.append(&mut search.unlisted);
    for gap in &search.gaps {
        report.gap(gap.clone());
    }
    if is_whole {
        let _ = SURVEY.set(Survey { entries, gaps: search.gaps });
    }
}
