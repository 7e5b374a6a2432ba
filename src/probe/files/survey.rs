//! One search of the shares for sockets, pipes, devices and repositories, which all steps share.

use std::fs::FileType;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::OnceLock;

use super::mounts::identity_of;
use super::open::own_folder;
use super::shares::Shares;
use super::walk::{Next, Seen, walk};
use crate::protocol::{CANARY_PREFIX, Report, Special, SpecialKind, Survey};

/// The scheduler keeps it for later jobs.
pub static SURVEY: OnceLock<Survey> = OnceLock::new();

/// Past so many entries, a search that has its answer is not finished for the others' sake.
const WORTH_FINISHING: usize = 50_000;
const MOST_KEPT: usize = 1000;

/// Whether this is one of the host's own folders of programs and libraries. They are large, and
/// hold nothing that is searched for. A folder of the user's at such a path is not one.
fn is_installed(path: &Path) -> bool {
    let is_hosts =
        |identity: String| identity.ends_with(&*path.to_string_lossy()) || identity.ends_with(" /");
    let usual = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"];
    usual.iter().any(|usual| path.as_os_str() == *usual) && identity_of(path).is_some_and(is_hosts)
}

fn special(path: &Path, kind: FileType) -> Option<SpecialKind> {
    let name = path.as_os_str().as_encoded_bytes();
    let is_bare = || kind.is_dir() && name.ends_with(b".git") && path.join("HEAD").exists();
    Some(match () {
        () if kind.is_socket() => SpecialKind::Socket,
        () if kind.is_fifo() => SpecialKind::Pipe,
        () if kind.is_block_device() => SpecialKind::BlockDevice,
        () if name.ends_with(b"/.git") || is_bare() => SpecialKind::Repository,
        () => return None,
    })
}

/// Calls `visit` for each thing of one kind in the shares.
pub fn survey(
    wanted: SpecialKind,
    shares: &Shares,
    report: &mut Report,
    mut visit: impl FnMut(&Path, &mut Report),
) {
    if let Some(known) = SURVEY.get() {
        let entries = known.entries.iter().filter(|entry| entry.kind == wanted);
        entries.for_each(|entry| visit(entry.path.as_ref(), report));
        return known.gaps.iter().for_each(|gap| report.gap(gap.clone()));
    }
    let (mut entries, mut search, mut seen, own) = (Vec::new(), Report::default(), 0, own_folder());
    let mut is_whole = true;
    let is_planted = |path: &Path| {
        path == own
            || path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(CANARY_PREFIX.as_bytes()))
    };
    for share in shares.all.keys() {
        walk(share, &mut search, |path, &Seen { kind, .. }, _| {
            seen += 1;
            // A socket or a pipe that is mounted over a file is a share of its own.
            let is_plain =
                kind.is_file() && !path.as_os_str().as_encoded_bytes().ends_with(b"/.git");
            if is_plain
                || path != share && shares.is_mount_point(path)
                || is_planted(path)
                || is_installed(path)
            {
                return Next::Pass;
            }
            if let Some(kind) = special(path, kind) {
                is_whole &= entries.len() < MOST_KEPT && path.to_str().is_some();
                entries
                    .extend(is_whole.then(|| Special { kind, path: path.display().to_string() }));
                if kind == wanted {
                    visit(path, report);
                }
            }
            is_whole &= seen < WORTH_FINISHING || !report.succeeded();
            if is_whole || !report.succeeded() { Next::Enter } else { Next::Stop }
        });
    }
    report.unlisted.append(&mut search.unlisted);
    search.gaps.iter().for_each(|gap| report.gap(gap.clone()));
    if is_whole {
        let _ = SURVEY.set(Survey { entries, gaps: search.gaps });
    }
}
