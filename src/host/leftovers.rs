//! Folders that a killed run left on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::harness::stage;
use crate::owner::Owner;
use crate::protocol;

pub fn clean(dry_run: bool) -> Vec<Result<String, String>> {
    let home = std::env::home_dir().unwrap_or_default();
    let dot_folders = fs::read_dir(&home)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path());
    let places: BTreeSet<_> = stage::places()
        .into_iter()
        .chain(["/tmp".into(), "/dev/shm".into()])
        .chain(dot_folders)
        .filter_map(|place| place.canonicalize().ok())
        .collect();
    let abandoned = places
        .iter()
        .flat_map(|place| fs::read_dir(place).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|path| is_abandoned(path));
    let remove = |path: std::path::PathBuf| {
        let removed = if dry_run { Ok(()) } else { fs::remove_dir_all(&path) };
        removed
            .map(|()| format!("the folder {}", path.display()))
            .map_err(|error| format!("cannot remove {}: {error}", path.display()))
    };
    abandoned.collect::<Vec<_>>().into_iter().map(remove).collect()
}

fn is_abandoned(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let owner = [stage::PREFIX, protocol::CANARY_PREFIX]
        .iter()
        .find_map(|prefix| Owner::parse(name.strip_prefix(prefix)?));
    // Anyone can make such a name in a shared folder.
    let is_ours = || {
        path.symlink_metadata()
            .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
    };
    owner.is_some_and(|owner| owner.is_dead() == Some(true)) && is_ours()
}
