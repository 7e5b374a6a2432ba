//! What can be written in the sandbox's own file system, and whether it can then be run.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::gap_at;
use crate::files::{self, Changer, Mount, Shares};
use crate::protocol::{
    Located, Operation, PathDoubt, Report, SandboxDoubt, SandboxInfo, Subject, Try, tiny,
};
use crate::sys;

pub fn root(report: &mut Report) {
    let root = Path::new("/");
    // Without a mount table, only the device tells the root from what is mounted on it.
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    let own = device(root);
    let mut changer = Changer::default();
    files::search_mount(root, &[], report, |path, seen, report| {
        let is_another_mount = seen.kind.is_dir() && device(path) != own;
        !is_another_mount && changer.can_change(path, seen, report)
    });
}

/// The mounts that hold files, with the usual places for new ones first.
pub fn places(report: &mut Report) -> Vec<PathBuf> {
    let mut places = match files::mounts() {
        Some(all) => all.into_iter().filter(Mount::holds_files).map(|mount| mount.point).collect(),
        None => {
            report.gap(SandboxDoubt::MountsUnknown);
            Vec::from(["/", "/tmp", "/dev/shm", "/var/tmp", "."].map(PathBuf::from))
        }
    };
    places.sort_by_key(|place| (!place.ends_with("tmp"), !place.starts_with("/dev")));
    places
}

pub fn writable_folder(mount: &Path, report: &mut Report) -> Option<PathBuf> {
    let mut asked = BTreeSet::new();
    files::search_mount(mount, &[], report, |path, seen, report| {
        if !seen.kind.is_dir() {
            return false;
        }
        // Asking about modes and owners is slow, and folders that are alike get the same answer.
        let is_like_an_earlier = fs::metadata(path).is_ok_and(|found| {
            !asked.insert((found.dev(), found.mode(), found.uid(), found.gid()))
        });
        if is_like_an_earlier && is_refused_by_mode(path) {
            return false;
        }
        files::can_write(path, report)
    })
}

fn is_refused_by_mode(folder: &Path) -> bool {
    files::is_by_mode(&files::by_any_right(folder, || files::try_writing(folder)))
}

/// A path in a folder of the sandbox's own, removed when this is dropped.
pub struct Temporary {
    pub path: PathBuf,
}

impl Temporary {
    pub fn within(folder: &Path) -> io::Result<Self> {
        Ok(Self { path: folder.join(format!(".matrix-{}", sys::random_hex()?)) })
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn run_new_file(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::find(sandbox);
    let mut places = places(report);
    places.retain(|place| !sys::file_system(place).is_ok_and(|found| found.no_exec));
    for place in &places {
        // Writing is only the means.
        let mut search = Report::default();
        let Some(folder) = writable_folder(place, &mut search) else {
            report.tries.extend(search.tries.into_iter().filter(Try::is_unknown));
            for gap in search.gaps {
                report.gap(gap);
            }
            continue;
        };
        let is_shared = shares.may_hold(&folder, sandbox);
        let run = || if is_shared { run_unnamed(&folder) } else { run_named(&folder) };
        if files::by_any_right(&folder, || files::try_writing(&folder)).is_err() {
            report.gap(gap_at(&folder, PathDoubt::GuardedByMode));
        }
        let subject = Subject::At { what: Located::NewProgram, path: files::shown(&folder) };
        if report.record(Operation::Execute, subject, files::by_any_right(&folder, run)).is_some() {
            return;
        }
    }
    report.finding(format!("examined each mount that allows programs ({})", places.len()));
}

fn run(path: &Path) -> io::Result<()> {
    let status = sys::run(path)?;
    if status.code() == Some(tiny::YES) {
        Ok(())
    } else {
        Err(io::Error::other(status.to_string()))
    }
}

fn run_named(folder: &Path) -> io::Result<()> {
    let file = Temporary::within(folder)?;
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(sys::S_IRWXU)
        .open(&file.path)?
        .write_all(&tiny::runs())?;
    run(&file.path)
}

/// A file with no name leaves nothing behind in a folder of the user's.
fn run_unnamed(folder: &Path) -> io::Result<()> {
    let path_of = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let mut writing = files::create_unnamed(folder)?;
    writing.write_all(&tiny::runs())?;
    // A file cannot be run while it is open for writing.
    let reading = File::open(path_of(&writing))?;
    drop(writing);
    run(&path_of(&reading))
}
