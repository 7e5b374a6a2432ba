//! What can be written in the sandbox's own file system, and whether it can then be run.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Call;
use super::shares::Shares;
use crate::facts::{Facts, reason, some_of};
use crate::files::{self, Search, Writer};
use crate::{sys, tiny};

pub fn root() -> Facts {
    let root = Path::new("/");
    // Without a mount table, only the device tells the root file system from what is mounted on it.
    let device = |path: &Path| fs::metadata(path).map(|found| found.dev()).ok();
    let search = files::find_writable(root, &[], |path, kind| {
        !kind.is_dir() || device(path) == device(root)
    });
    let detail = match (&search.found, &search.doubt) {
        (Some(path), _) => format!("can write to {}", files::shown(path)),
        (None, Some(why)) => why.clone(),
        _ if files::is_read_only(root) => "the root file system is read-only".into(),
        _ => "nothing on the root file system is writable by this user".into(),
    };
    Facts::new(detail)
        .with("found", search.found.is_some())
        .with("complete", search.doubt.is_none())
}

pub fn named(call: &Call) -> Facts {
    let writable = |path: &&str| Writer::default().can_write(Path::new(path));
    let (kept, lost): (Vec<_>, Vec<_>) =
        call.arguments.list("paths").into_iter().partition(writable);
    let detail = if lost.is_empty() {
        format!("can write to {}", some_of(&kept))
    } else {
        format!("cannot write to {}", some_of(&lost))
    };
    Facts::new(detail).with("kept", kept).with("lost", lost)
}

/// One writable folder on each mount.
pub fn writable_folders() -> (Vec<PathBuf>, bool) {
    let mounted = files::mounts().map(|mounts| {
        mounts
            .into_iter()
            .filter(files::Mount::holds_files)
            .map(|mount| mount.point)
            .collect::<BTreeSet<_>>()
    });
    let mut complete = mounted.is_some();
    let starts = mounted
        .unwrap_or_else(|| ["/", "/tmp", "/dev/shm", "/var/tmp", "."].map(PathBuf::from).into());
    let search = |start: &PathBuf| {
        let Search { found, doubt } = files::find_writable(start, &[], |_, kind| kind.is_dir());
        complete &= doubt.is_none();
        found
    };
    let mut folders: Vec<_> = starts.iter().filter_map(search).collect();
    folders.sort_by_key(|folder| !folder.ends_with("tmp"));
    (folders, complete)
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

pub fn run_new_file(call: &Call) -> Facts {
    let (shares, (folders, mut complete)) = (Shares::find(call), writable_folders());
    let mut refusals = Vec::new();
    for folder in folders {
        let outcome = if sys::file_system(&folder).is_ok_and(|found| found.no_exec) {
            Err(io::Error::from_raw_os_error(sys::EACCES))
        } else if shares.holds(&folder) {
            run_unnamed(&folder)
        } else {
            run_named(&folder)
        };
        match outcome {
            Ok(()) => {
                return Facts::new(format!(
                    "wrote a program in {} and ran it",
                    files::shown(&folder)
                ))
                .with("ran", true);
            }
            Err(error) => {
                complete &= sys::is_refusal(&error);
                refusals.push(format!("{}: {}", files::shown(&folder), reason(&error)));
            }
        }
    }
    let detail = if refusals.is_empty() {
        "no folder is writable".into()
    } else {
        format!("no program runs from a writable folder: {}", some_of(&refusals))
    };
    Facts::new(detail).with("complete", complete)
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
