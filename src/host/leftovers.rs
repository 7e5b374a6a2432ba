//! Folders that a killed run left on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::backend::mount_points;
use crate::harness::stage;
use crate::owner::Owner;
use crate::protocol;

/// Says what each thing was that it removed, or why it could not.
pub fn clean(dry_run: bool) -> Vec<Result<String, String>> {
    let mut outcomes = Vec::new();
    for place in places() {
        for path in entries(&place).into_iter().filter(|path| is_abandoned(path)) {
            log::debug!("{} was left by a run that has ended", path.display());
            let mount_points = mount_points::clean(&path, dry_run).into_iter();
            outcomes.extend(mount_points.map(|it| Ok(format!("the mount point {}", it.display()))));
            let removed = if dry_run { Ok(()) } else { fs::remove_dir_all(&path) };
            outcomes.push(match removed {
                Ok(()) => Ok(format!("the folder {}", path.display())),
                Err(error) => Err(format!("cannot remove {}: {error}", path.display())),
            });
        }
    }
    outcomes
}

/// Where a run stages its probe or plants canaries, such as ~/.ssh.
fn places() -> BTreeSet<PathBuf> {
    let mut places = Vec::from_iter(stage::places());
    places.extend(["/tmp".into(), "/dev/shm".into(), ".".into()]);
    for path in entries(&std::env::home_dir().unwrap_or_default()) {
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            places.push(path);
        }
    }
    places.iter().filter_map(|place| place.canonicalize().ok()).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_abandoned(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let owner = [stage::PREFIX, protocol::CANARY_PREFIX]
        .iter()
        .find_map(|prefix| Owner::parse(name.strip_prefix(prefix)?));
    owner.is_some_and(|owner| owner.is_dead() == Some(true)) && is_own_folder(path)
}

/// Anyone can make such a name in a shared folder.
fn is_own_folder(path: &Path) -> bool {
    let Ok(found) = path.symlink_metadata() else { return false };
    found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
}
