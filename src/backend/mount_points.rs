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

impl MountPoints {
    /// What cannot be made, or is for a source of an unknown kind, is left to the engine.
    pub fn make(&self, config: &ContainerConfig) {
        let volumes = config.volumes.iter().map(|it| {
            let source = it.source.as_deref().filter(|_| it.kind == MountKind::Bind);
            (Path::new(&it.target), source.map(Path::new))
        });
        let tmpfs = config.tmpfs.iter().filter_map(|it| it.split(':').next());
        let mounts = Vec::from_iter(volumes.chain(tmpfs.map(|it| (Path::new(it), None))));
        let working = config.working_dir.as_deref().map(Path::new);
        let working = working.filter(|path| mounts.iter().all(|(target, _)| target != path));
        for (target, source) in mounts.iter().copied().chain(working.map(|path| (path, None))) {
            let around = mounts.iter().filter(|(it, _)| *it != target && target.starts_with(it));
            if let Some((top, Some(folder))) = around.max_by_key(|(it, _)| it.iter().count())
                && let Ok(rest) = target.strip_prefix(top)
                && let Ok(found) = source.map(fs::metadata).transpose()
            {
                self.make_below(folder, rest, found.is_some_and(|it| !it.is_dir()));
            }
        }
    }

    fn make_below(&self, folder: &Path, rest: &Path, is_file: bool) {
        let (mut path, mut parts) = (folder.to_owned(), rest.components().peekable());
        while let Some(Component::Normal(name)) = parts.next() {
            path.push(name);
            let made = match is_file && parts.peek().is_none() {
                true => File::create_new(&path).map(drop),
                false => fs::create_dir(&path),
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
