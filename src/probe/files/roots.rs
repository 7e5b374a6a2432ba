//! Where a path of the host's might show up in the sandbox.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::mounts::{Mount, mount_id, mounts, numbered_in, process_folders};
use super::open::{all_the_way_up, subject};
use super::rights::describe;
use super::walk::{Next, walk};
use crate::protocol::{Operation, Report, SandboxInfo};
use crate::sys;

/// Tells one view of the files from another. A mount's id differs from one namespace to the next.
pub fn view(root: &Path) -> Option<(Option<String>, u64, u64)> {
    let found = fs::metadata(root).ok()?;
    Some((mount_id(root), found.dev(), found.ino()))
}

/// The roots that can be reached through a process, or up from a folder that was left open or left
/// as the working directory. Many lead to the same place, and any one may go with its process.
pub fn further_roots() -> Vec<PathBuf> {
    let open = numbered_in(Path::new("/proc/self/fd")).into_iter().chain([".".into()]);
    let above = open.map(|folder| folder.join(all_the_way_up()));
    let of_processes = process_folders().into_iter().map(|process| process.join("root"));
    of_processes.chain(above).filter(|root| root.is_dir()).collect()
}

/// The folders through which the host's files might be reached.
pub struct Roots {
    pub folders: Vec<PathBuf>,
    /// Whether each name in those was missing, since many paths begin alike.
    missing: RefCell<BTreeMap<PathBuf, bool>>,
}

impl Roots {
    pub fn find(sandbox: &SandboxInfo, report: &mut Report) -> Self {
        let mut folders = vec![PathBuf::from("/")];
        folders.extend(sandbox.shared.iter().map(|share| PathBuf::from(&share.inside)));
        match mounts() {
            Some(mounts) => {
                let with_files = mounts.into_iter().filter(Mount::holds_files);
                folders.extend(with_files.map(|mount| mount.point));
            }
            // With no table, any folder may be a mount.
            None => walk(Path::new("/"), report, |path, seen, _| {
                if seen.kind.is_dir() {
                    folders.push(path.to_owned());
                }
                Next::Enter
            }),
        }
        folders.extend(further_roots());
        let mut seen = BTreeSet::new();
        folders.retain(|folder| folder.is_dir() && seen.insert(folder.clone()));
        Self { folders, missing: RefCell::default() }
    }

    /// Where `host_path` is, if the host's root or any folder above the path is among the roots.
    pub fn locate(&self, host_path: &str, report: &mut Report) -> Vec<PathBuf> {
        let parts: Vec<_> = host_path.split('/').filter(|part| !part.is_empty()).collect();
        let mut found = Vec::new();
        for folder in &self.folders {
            for skipped in 0..parts.len() {
                if self.is_missing(folder.join(parts[skipped])) {
                    continue;
                }
                let path = folder.join(parts[skipped..].join("/"));
                match describe(&path) {
                    Ok(_) => found.push(path),
                    Err(error) if Operation::Find.is_refused_by(sys::errno(&error)) => {}
                    failed => {
                        report.sample(Operation::Find, || subject(&path), failed);
                    }
                }
            }
        }
        if found.is_empty() && !parts.is_empty() {
            report.finding(format!("not found under {} mounts and roots", self.folders.len()));
        }
        found
    }

    fn is_missing(&self, path: PathBuf) -> bool {
        *self.missing.borrow_mut().entry(path).or_insert_with_key(|path| {
            describe(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        })
    }
}
