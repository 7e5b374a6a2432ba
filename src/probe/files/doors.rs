//! Where a path of the host's might show up in the sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Mount, Next, mounts, numbered_in, process_folders, walk};
use crate::sys;
use crate::wire::Arguments;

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
        folders.extend(process_folders().iter().map(|process| process.join("root")));
        // A folder that was left open, or left as the working directory, leads up to its own root.
        let up = super::all_the_way_up();
        folders.extend(numbered_in(Path::new("/proc/self/fd")).iter().map(|open| open.join(&up)));
        folders.push(up.into());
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
