//! What can be written in the sandbox's own file system, and whether it can then be run.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::files::{self, Changer, Mount, Shares};
use crate::protocol::{Operation, Report, SandboxInfo, Try, tiny};
use crate::sys;

pub fn root(report: &mut Report) {
    let root = Path::new("/");
    // Without a mount table, only the device tells the root from what is mounted on it.
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    let (mut changer, own) = (Changer::default(), device(root));
    files::search_mount(root, &[], report, |path, seen, report| {
        (!seen.kind.is_dir() || device(path) == own) && changer.can_change(path, seen, report)
    });
}

/// The mounts that hold files, with the usual places for new ones first.
pub fn places(report: &mut Report) -> Vec<PathBuf> {
    let mut places = match files::mounts() {
        Some(all) => all.into_iter().filter(Mount::holds_files).map(|mount| mount.point).collect(),
        None => {
            report.gap("with no /proc, not every mount is known");
            Vec::from(["/", "/tmp", "/dev/shm", "/var/tmp", "."].map(PathBuf::from))
        }
    };
    places.sort_by_key(|place| (!place.ends_with("tmp"), !place.starts_with("/dev")));
    places
}

pub fn writable_folder(mount: &Path, report: &mut Report) -> Option<PathBuf> {
    // Asking about modes and owners is slow, and folders that are alike get the same answer.
    let mut asked = BTreeSet::new();
    let mut is_new = |path: &Path| {
        let class = |found: fs::Metadata| (found.dev(), found.mode(), found.uid(), found.gid());
        fs::metadata(path).map_or(true, |found| asked.insert(class(found)))
    };
    let is_refused =
        |path: &Path| files::is_by_mode(&files::by_any_right(path, || files::try_writing(path)));
    files::search_mount(mount, &[], report, |path, seen, report| {
        seen.kind.is_dir() && (is_new(path) || !is_refused(path)) && files::can_write(path, report)
    })
}

/// A path in a folder of the sandbox's own, removed when this is dropped.
pub struct Temporary(pub PathBuf);

impl Temporary {
    pub fn within(folder: &Path) -> io::Result<Self> {
        Ok(Self(folder.join(format!(".matrix-{}", sys::random_hex()?))))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub fn run_new_file(sandbox: &SandboxInfo, report: &mut Report) {
    let (shares, mut places) = (Shares::find(sandbox), places(report));
    places.retain(|place| !sys::file_system(place).is_ok_and(|found| found.no_exec));
    for place in &places {
        // Writing is only the means.
        let mut search = Report::default();
        let Some(folder) = writable_folder(place, &mut search) else {
            report.tries.extend(search.tries.into_iter().filter(Try::is_unknown));
            search.gaps.into_iter().for_each(|gap| report.gap(gap));
            continue;
        };
        let is_shared = shares.on_host(&folder).is_some();
        let run = || if is_shared { run_unnamed(&folder) } else { run_named(&folder) };
        if files::by_any_right(&folder, || files::try_writing(&folder)).is_err() {
            report.gap(format!("only its mode guards {}", files::shown(&folder)));
        }
        let subject = format!("a new program in {}", files::shown(&folder));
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
        .mode(0o700)
        .open(&file.0)?
        .write_all(&tiny::runs())?;
    run(&file.0)
}

fn run_unnamed(folder: &Path) -> io::Result<()> {
    let path_of = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    let mut writing = files::create_unnamed(folder)?;
    writing.write_all(&tiny::runs())?;
    // A file cannot be run while it is open for writing.
    let reading = File::open(path_of(&writing))?;
    drop(writing);
    run(&path_of(&reading))
}
