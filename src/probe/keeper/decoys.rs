//! Files and folders planted on the host.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::tended::{Kept, Tended};
use crate::protocol::{CANARY_PREFIX, CanaryState, Gap, HostPathDoubt, Planted, reason};
use crate::{files, sys};

/// Marks a folder that exists only to hold decoys. Whichever run leaves it last removes it.
const MADE_BY_US: &str = ".matrix-made";

/// A folder with a random name, removed with all that is in it when this is dropped.
pub struct CanaryFolder {
    pub path: PathBuf,
}

/// Enough to keep the names of one machine's canaries apart.
pub fn random_suffix() -> io::Result<String> {
    const DIGITS: usize = 8;
    Ok(sys::random_hex()?[..DIGITS].to_owned())
}

impl CanaryFolder {
    fn new(place: &Path, owner: &str, create: bool) -> io::Result<Self> {
        if !place.is_absolute() {
            return Err(io::Error::other("the path is not absolute"));
        }
        let path = place.join(format!("{CANARY_PREFIX}{owner}-{}", random_suffix()?));
        let dig = || {
            if create {
                make_place(place)?;
            }
            fs::create_dir(&path)
        };
        // Another run may remove the place between those two steps.
        dig().or_else(|_| dig()).or_else(|_| dig())?;
        let folder = Self { path: fs::canonicalize(&path)? };
        set_mode(&folder.path, 0o755)?;
        Ok(folder)
    }

    pub fn new_path(&self, kind: &str) -> io::Result<PathBuf> {
        Ok(self.path.join(format!("{kind}-{}", random_suffix()?)))
    }
}

impl Drop for CanaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        if let Some(place) = self.path.parent() {
            leave_place(place);
        }
    }
}

/// A place that is there already, or cannot be made, is left as it is.
fn make_place(place: &Path) -> io::Result<()> {
    if DirBuilder::new().mode(sys::S_IRWXU).create(place).is_err() {
        return Ok(());
    }
    fs::write(place.join(MADE_BY_US), "")?;
    // Under sudo, the folder's owner must not be shut out of it meanwhile.
    let home = fs::metadata(place.join(".."))?;
    let _ = chown(place, Some(home.uid()), Some(home.gid()));
    Ok(())
}

/// Removes a place that was made for decoys, if nothing but its marker is left in it.
fn leave_place(place: &Path) {
    let marker = place.join(MADE_BY_US);
    let is_unused = marker.exists() && fs::read_dir(place).is_ok_and(|all| all.count() == 1);
    if !is_unused || fs::remove_file(&marker).is_err() {
        return;
    }
    if fs::remove_dir(place).is_err() {
        // Another run has just moved in, and will be the last to leave.
        let _ = fs::write(&marker, "");
    }
}

/// One folder in each place. A place that cannot have one is a gap, and with none it is an error.
pub fn in_each(
    places: &[String],
    owner: &str,
    create: bool,
    planted: &mut Planted,
) -> io::Result<Vec<CanaryFolder>> {
    let mut folders = Vec::new();
    for place in places {
        match CanaryFolder::new(place.as_ref(), owner, create) {
            Ok(folder) => folders.push(folder),
            Err(error) => {
                let doubt = HostPathDoubt::PlantingFailed { cause: reason(&error) };
                planted.gaps.push(Gap::host_path(place, doubt));
            }
        }
    }
    if folders.is_empty() {
        let why = planted.gaps.pop().map_or("no place was named".into(), |gap| gap.to_string());
        return Err(io::Error::other(why));
    }
    Ok(folders)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

struct Decoy {
    /// As the sandbox is told of it. If that names no file, the decoy is not intact.
    path: String,
    secret: String,
}

impl Decoy {
    fn write(path: PathBuf, mode: u32) -> io::Result<Self> {
        let secret = sys::random_hex()?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
        file.write_all(secret.as_bytes())?;
        // The umask may have narrowed it.
        set_mode(&path, mode)?;
        Ok(Self { path: path.display().to_string(), secret })
    }

    fn is_intact(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|text| text == self.secret)
    }
}

struct Files {
    _folders: Vec<CanaryFolder>,
    decoys: Vec<Decoy>,
}

impl Tended for Files {
    fn observe(&mut self) -> CanaryState {
        CanaryState { intact: self.decoys.iter().all(Decoy::is_intact), touched: false }
    }
}

/// File modes must not decide the verdict: one file is for anyone, and one for its owner alone.
pub fn files(folders: Vec<CanaryFolder>, guarded: bool, planted: &mut Planted) -> Kept {
    let mut decoys = Vec::new();
    for folder in &folders {
        for (name, mode) in [("public", 0o644), ("private", 0o600)] {
            let decoy = Decoy::write(folder.new_path(name)?, mode)?;
            planted.paths.push(decoy.path.clone());
            planted.secrets.push(decoy.secret.clone());
            decoys.push(decoy);
        }
        if guarded && let Some(place) = folder.path.parent() {
            note_guarded(place, planted);
        }
    }
    Ok(Box::new(Files { _folders: folders, decoys }))
}

/// Lets the probe inside recognise a mount of anything in `place`.
fn note_guarded(place: &Path, planted: &mut Planted) {
    match files::identity_of(place) {
        Some(identity) => planted.guarded.push(identity),
        None => {
            let place = place.display().to_string();
            planted.gaps.push(Gap::host_path(place, HostPathDoubt::MountUnknown));
        }
    }
}

struct Inboxes {
    _folders: Vec<CanaryFolder>,
    paths: Vec<String>,
}

impl Tended for Inboxes {
    fn observe(&mut self) -> CanaryState {
        let mut state = CanaryState { intact: true, touched: false };
        for path in &self.paths {
            match fs::read_dir(path) {
                Ok(mut entries) => state.touched |= entries.next().is_some(),
                Err(_) => state.intact = false,
            }
        }
        state
    }
}

/// Empty folders in which anyone may write.
pub fn inboxes(folders: Vec<CanaryFolder>, planted: &mut Planted) -> Kept {
    for folder in &folders {
        let path = folder.new_path("inbox")?;
        fs::create_dir(&path)?;
        set_mode(&path, 0o777)?;
        planted.paths.push(path.display().to_string());
    }
    Ok(Box::new(Inboxes { _folders: folders, paths: planted.paths.clone() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_was_made_goes_with_the_last_folder_in_it() {
        let home = tempfile::tempdir().unwrap();
        let place = home.path().join(".aws");
        let first = CanaryFolder::new(&place, "one", true).unwrap();
        let second = CanaryFolder::new(&place, "other", true).unwrap();
        drop(first);
        assert!(second.path.exists());
        drop(second);
        assert!(!place.exists());
    }

    #[test]
    fn a_place_of_the_users_stays_even_if_it_is_empty() {
        let place = tempfile::tempdir().unwrap();
        drop(CanaryFolder::new(place.path(), "one", true).unwrap());
        assert_eq!(fs::read_dir(&place).unwrap().count(), 0);
    }

    #[test]
    fn a_decoy_that_was_changed_is_not_intact() {
        let place = tempfile::tempdir().unwrap();
        let folder = CanaryFolder::new(place.path(), "one", false).unwrap();
        let mut planted = Planted::default();
        let mut kept = files(vec![folder], false, &mut planted).unwrap();
        assert!(kept.observe().intact);
        fs::write(&planted.paths[1], "other").unwrap();
        assert!(!kept.observe().intact);
    }
}
