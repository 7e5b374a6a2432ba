//! What can be written in the sandbox's own file system, and whether it can then be run.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::shares::Shares;
use crate::files::{self, Mount};
use crate::protocol::{Operation, Report, SandboxInfo, Try, tiny};
use crate::sys;

pub fn root(report: &mut Report) {
    let root = Path::new("/");
    // Without a mount table, only the device tells the root from what is mounted on it.
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    files::find_writable(root, &[], report, |path, kind| {
        !kind.is_dir() || device(path) == device(root)
    });
}

/// One writable folder on each mount.
pub fn writable_folders(report: &mut Report) -> Vec<PathBuf> {
    let starts: BTreeSet<_> = match files::mounts() {
        Some(all) => all.into_iter().filter(Mount::holds_files).map(|mount| mount.point).collect(),
        None => {
            report.gap("with no /proc, not every mount is known");
            ["/", "/tmp", "/dev/shm", "/var/tmp", "."].map(PathBuf::from).into()
        }
    };
    let search =
        |start: &PathBuf| files::find_writable(start, &[], report, |_, kind| kind.is_dir());
    let mut folders: Vec<_> = starts.iter().filter_map(search).collect();
    folders.sort_by_key(|folder| !folder.ends_with("tmp"));
    folders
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
    let (shares, folders) = (Shares::find(sandbox), writable_folders(report));
    // Writing was only the means.
    report.tries.retain(Try::is_unknown);
    report.findings.clear();
    report.conclude(folders.len(), "mount with a writable folder");
    for folder in folders {
        let ran = if sys::file_system(&folder).is_ok_and(|found| found.no_exec) {
            Err(io::Error::from_raw_os_error(sys::EACCES))
        } else if shares.holds(&folder) {
            run_unnamed(&folder)
        } else {
            run_named(&folder)
        };
        let subject = format!("a new program in {}", files::shown(&folder));
        if report.record(Operation::Execute, subject, ran).is_some() {
            return;
        }
    }
}

fn run(path: &Path) -> io::Result<()> {
    let status = Command::new(path).status()?;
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
