//! A mount inside a shared folder needs a place there. The engine would make a missing one among
//! the user's files, as root, and leave it behind.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use crate::model::config::ContainerConfig;
use crate::model::mount::MountKind;

/// They go when the run ends, since a mount goes with its place, and rows may share one.
#[derive(Default)]
pub struct MountPoints(RefCell<Vec<PathBuf>>);

/// Something that needs a place inside the container.
#[derive(Clone, Copy)]
struct Needed<'a> {
    inside: &'a Path,
    /// None unless it is a bind mount.
    on_host: Option<&'a Path>,
}

fn mounts_of(config: &ContainerConfig) -> Vec<Needed<'_>> {
    let mut mounts = Vec::new();
    for mount in &config.volumes {
        let on_host = match mount.kind {
            MountKind::Bind => mount.source.as_deref().map(Path::new),
            _ => None,
        };
        mounts.push(Needed { inside: Path::new(&mount.target), on_host });
    }
    for tmpfs in &config.tmpfs {
        let inside = tmpfs.split_once(':').map_or(tmpfs.as_str(), |(path, _options)| path);
        mounts.push(Needed { inside: Path::new(inside), on_host: None });
    }
    mounts
}

impl MountPoints {
    /// What cannot be made, or is for a source of an unknown kind, is left to the engine.
    pub fn make(&self, config: &ContainerConfig) {
        let mounts = mounts_of(config);
        for mount in &mounts {
            self.make_for(*mount, &mounts);
        }
        if let Some(inside) = config.working_dir.as_deref().map(Path::new)
            && mounts.iter().all(|mount| mount.inside != inside)
        {
            self.make_for(Needed { inside, on_host: None }, &mounts);
        }
    }

    /// Makes its place in the nearest mount around it, if that is a folder of the host.
    fn make_for(&self, needed: Needed, mounts: &[Needed]) {
        let others = mounts.iter().filter(|mount| mount.inside != needed.inside);
        let around = others.filter(|mount| needed.inside.starts_with(mount.inside));
        let Some(nearest) = around.max_by_key(|mount| mount.inside.iter().count()) else { return };
        let Some(folder) = nearest.on_host else { return };
        let Ok(rest) = needed.inside.strip_prefix(nearest.inside) else { return };
        let is_file = match needed.on_host.map(fs::metadata) {
            Some(Ok(source)) => !source.is_dir(),
            Some(Err(_)) => return,
            None => false,
        };
        self.make_below(folder, rest, is_file);
    }

    fn make_below(&self, folder: &Path, rest: &Path, is_file: bool) {
        let mut path = folder.to_owned();
        let mut parts = rest.components().peekable();
        while let Some(Component::Normal(name)) = parts.next() {
            path.push(name);
            let is_last = parts.peek().is_none();
            let made = if is_file && is_last {
                File::create_new(&path).map(drop)
            } else {
                fs::create_dir(&path)
            };
            match made {
                Ok(()) => self.0.borrow_mut().push(path.clone()),
                // A link leads somewhere else in the container than it does here.
                Err(_) if path.is_symlink() => return,
                Err(_) => {}
            }
        }
    }
}

impl Drop for MountPoints {
    /// One that somebody has put to use meanwhile stays.
    fn drop(&mut self) {
        for path in self.0.take().iter().rev() {
            let is_blank = path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
            let _ = if is_blank { fs::remove_file(path) } else { fs::remove_dir(path) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_made_goes_again_unless_it_was_put_to_use() {
        let share = tempfile::tempdir().unwrap();
        let points = MountPoints::default();
        points.make_below(share.path(), Path::new("a/unused"), true);
        points.make_below(share.path(), Path::new("b/used"), true);
        assert!(share.path().join("a/unused").is_file());
        fs::write(share.path().join("b/used"), "text").unwrap();
        drop(points);
        assert!(!share.path().join("a").exists());
        assert!(share.path().join("b/used").exists());
    }

    #[test]
    fn nothing_is_made_beyond_a_link() {
        let share = tempfile::tempdir().unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), share.path().join("link")).unwrap();
        let points = MountPoints::default();
        points.make_below(share.path(), Path::new("link/place"), false);
        assert!(!elsewhere.path().join("place").exists());
    }
}
