//! Folders that a killed run left on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::harness::stage;
use crate::owner::Owner;
use crate::protocol;

pub fn clean(dry_run: bool) -> Vec<Result<String, String>> {
    let listed = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let in_home = listed(std::env::home_dir().unwrap_or_default());
    let hidden = in_home.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
    let usual = stage::places().into_iter().chain(["/tmp".into(), "/dev/shm".into()]);
    let all = usual.chain(hidden.map(|entry| entry.path()));
    let places: BTreeSet<_> = all.filter_map(|place| place.canonicalize().ok()).collect();
    let paths: Vec<_> = places.into_iter().flat_map(listed).map(|entry| entry.path()).collect();
    let remove = |path: &PathBuf| match if dry_run { Ok(()) } else { fs::remove_dir_all(path) } {
        Ok(()) => Ok(format!("the folder {}", path.display())),
        Err(error) => Err(format!("cannot remove {}: {error}", path.display())),
    };
    paths.iter().filter(|path| is_abandoned(path)).map(remove).collect()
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
