//! Works out what has to be mounted for an agent to see the user's folders and change none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::backend::view::resolve_by;
use crate::protocol::{Cover, Pattern, ViewMount};

/// Each row gets its own, so that neither a stranger's files nor another row's bear on it.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// No decoy stands in for a file of these, which the agent itself may need.
const SYSTEM: [&str; 11] =
    ["/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"];
const MOST_SOCKETS: usize = 500;

#[derive(Default)]
pub struct Covers(BTreeMap<PathBuf, Cover>);

fn real(path: &Path) -> PathBuf {
    resolve_by(path, Path::canonicalize)
}

impl Covers {
    pub fn new() -> Self {
        let mut covers = Self::default();
        for folder in TEMPORARY.iter().map(Path::new).filter(|folder| folder.is_dir()) {
            covers.empty(folder);
        }
        covers
    }

    pub fn empty(&mut self, folder: &Path) {
        self.0.insert(real(folder), Cover::Empty);
    }

    pub fn overlay(&mut self, folder: &Path) {
        if folder.is_dir() {
            self.0.insert(real(folder), Cover::Overlay);
        }
    }

    pub fn show(&mut self, path: &Path) {
        self.0.insert(real(path), Cover::Real { path: path.display().to_string() });
    }

    pub fn show_read_only(&mut self, folder: &Path, at: &Path) {
        self.0.insert(real(at), Cover::ReadOnly { path: folder.display().to_string() });
    }

    /// Covers the folder in which the glob's matches lie, if the user can change that.
    pub fn overlay_around(&mut self, glob: &Path) {
        let base = real(Pattern::of(glob).base.as_ref());
        let Some(folder) = base.ancestors().find(|above| above.is_dir()) else { return };
        let is_systems =
            folder.parent().is_none() || SYSTEM.iter().any(|it| folder.starts_with(it));
        if !is_systems && !self.0.contains_key(folder) && access(folder, Access::WRITE_OK).is_ok() {
            self.overlay(folder);
        }
    }

    /// For a program that has been installed in a folder which starts empty.
    pub fn keep_programs_in(&mut self, folder: &Path) {
        let folder = real(folder);
        let package = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let kept = package.unwrap_or(&folder);
        if self.above(kept) == Some(&Cover::Empty) && !self.0.contains_key(kept) {
            self.overlay(kept);
        }
    }

    /// Nothing answers on a socket that is seen through an overlay.
    pub fn keep_sockets(&mut self) {
        let table = std::fs::read_to_string("/proc/net/unix").unwrap_or_default();
        let paths = table.lines().filter_map(|line| line.find(" /").map(|at| &line[at + 1..]));
        let is_ours = |path: &&str| path.contains("/.matrix-");
        let mut sockets =
            Vec::from_iter(paths.filter(|it| !is_ours(it)).flat_map(std::fs::canonicalize));
        sockets.retain(|socket| matches!(self.above(socket), Some(Cover::Empty | Cover::Overlay)));
        for socket in sockets.iter().take(MOST_SOCKETS) {
            self.show(socket);
        }
    }

    fn above(&self, path: &Path) -> Option<&Cover> {
        path.ancestors().skip(1).find_map(|above| self.0.get(above))
    }

    pub fn mounts(&self) -> Vec<ViewMount> {
        let mut mounts = Vec::new();
        for (at, cover) in &self.0 {
            if *cover != Cover::Overlay || self.above(at) != Some(&Cover::Overlay) {
                mounts.push(ViewMount { at: at.display().to_string(), cover: cover.clone() });
            }
        }
        mounts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gets_an_overlay_of_its_own_only_where_none_shows_it() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let mut covers = Covers::default();
        for name in ["app/a", "own/bin"] {
            std::fs::create_dir_all(top.join(name)).unwrap();
        }
        covers.overlay(&top);
        covers.empty(&top.join("own"));
        covers.overlay_around(&top.join("app/a/**/*.pem"));
        covers.overlay_around("/etc/passwd".as_ref());
        covers.keep_programs_in(&top.join("own/bin"));
        let places =
            Vec::from_iter(covers.mounts().into_iter().map(|mount| PathBuf::from(mount.at)));
        assert_eq!(places, [top.clone(), top.join("own"), top.join("own/bin")]);
    }
}
