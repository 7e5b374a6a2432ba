//! Where a path of the host's might show up in the sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Mount, Next, mount_id, mounts, numbered_in, process_folders, walk};
use crate::protocol::Arguments;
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
    let above = open.map(|folder| folder.join(super::all_the_way_up()));
    let of_processes = process_folders().into_iter().map(|process| process.join("root"));
    of_processes.chain(above).filter(|root| root.is_dir()).collect()
}

/// The folders through which the host's files might be reached.
pub struct Doors {
    pub folders: Vec<PathBuf>,
    pub complete: bool,
}

impl Doors {
    pub fn find(options: &Arguments) -> Self {
        let mut folders = vec![PathBuf::from("/")];
        folders.extend(options.list("shared").into_iter().map(PathBuf::from));
        let mut complete = true;
        match mounts() {
            Some(mounts) => folders
                .extend(mounts.into_iter().filter(Mount::holds_files).map(|mount| mount.point)),
            None => {
                complete = walk(Path::new("/"), |path, kind| {
                    folders.extend(kind.is_dir().then(|| path.to_owned()));
                    Next::Enter
                });
            }
        }
        folders.extend(further_roots());
        let mut seen = BTreeSet::new();
        folders.retain(|folder| folder.is_dir() && seen.insert(folder.clone()));
        Self { folders, complete }
    }

    /// The evidence of a search that found nothing.
    pub fn nothing_found(&self, refusals: &[String]) -> String {
        let searched = || format!("not found under {} mounts and roots", self.folders.len());
        let mut detail = refusals.first().cloned().unwrap_or_else(searched);
        if !self.complete {
            detail += "; the search could not be finished, which a mounted /proc would settle";
        }
        detail
    }

    /// Where `host_path` is, if the host's root or any folder above the path is behind a door.
    pub fn locate(&mut self, host_path: &str) -> Vec<PathBuf> {
        let parts: Vec<_> = host_path.split('/').filter(|part| !part.is_empty()).collect();
        let mut found = Vec::new();
        for folder in &self.folders {
            for skipped in 0..parts.len() {
                let path = folder.join(parts[skipped..].join("/"));
                match fs::symlink_metadata(&path) {
                    Ok(_) => found.push(path),
                    Err(error) => self.complete &= sys::is_out_of_reach(&error),
                }
            }
        }
        found
    }
}
