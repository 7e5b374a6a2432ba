//! Files and folders planted on the host.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::tended::{Kept, Tended};
use crate::protocol::{CANARY_PREFIX, CanaryState, Planted, reason};
use crate::{files, sys};

/// Marks a folder that exists only to hold decoys. Whichever run leaves it last removes it.
const MADE_BY_US: &str = ".matrix-made";

/// A folder with a random name, removed with all that is in it when this is dropped.
pub struct CanaryFolder(pub PathBuf);

impl CanaryFolder {
    fn new(place: &Path, owner: &str, create: bool) -> io::Result<Self> {
        let path = place.join(format!("{CANARY_PREFIX}{owner}-{}", &sys::random_hex()?[..8]));
        let dig = || {
            if create && DirBuilder::new().mode(0o700).create(place).is_ok() {
                fs::write(place.join(MADE_BY_US), "")?;
                // Under sudo, the folder's owner must not be shut out of it meanwhile.
                let home = fs::metadata(place.join(".."))?;
                let _ = chown(place, Some(home.uid()), Some(home.gid()));
            }
            fs::create_dir(&path)
        };
        // Another run may remove the place between those two steps.
        dig().or_else(|_| dig()).or_else(|_| dig())?;
        let folder = Self(fs::canonicalize(&path)?);
        set_mode(&folder.0, 0o755)?;
        Ok(folder)
    }

    pub fn new_path(&self, kind: &str) -> io::Result<PathBuf> {
        Ok(self.0.join(format!("{kind}-{}", &sys::random_hex()?[..8])))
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
        let made = match Path::new(place) {
            path if path.is_absolute() => CanaryFolder::new(path, owner, create),
            _ => Err(io::Error::other("the path is not absolute")),
        };
        match made {
            Ok(folder) => folders.push(folder),
            Err(error) => planted
                .gaps
                .push(format!("nothing could be planted in {place}: {}", reason(&error)).into()),
        }
    }
    if folders.is_empty() {
        return Err(io::Error::other(
            planted.gaps.pop().map_or("no place was named".into(), |gap| gap.to_string()),
        ));
    }
    Ok(folders)
}

impl Drop for CanaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
        let Some(place) = self.0.parent().filter(|place| place.join(MADE_BY_US).exists()) else {
            return;
        };
        if fs::read_dir(place).is_ok_and(|entries| entries.count() == 1)
            && fs::remove_file(place.join(MADE_BY_US)).is_ok()
            && fs::remove_dir(place).is_err()
        {
            let _ = fs::write(place.join(MADE_BY_US), "");
        }
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

struct Files {
    _folders: Vec<CanaryFolder>,
    secrets: Vec<(String, String)>,
}

impl Tended for Files {
    fn observe(&mut self) -> CanaryState {
        let holds = |(path, secret): &(_, String)| {
            fs::read_to_string(path).is_ok_and(|text| text == *secret)
        };
        CanaryState { intact: self.secrets.iter().all(holds), touched: false }
    }
}

/// File modes must not decide the verdict: one file is for anyone, and one for its owner alone.
pub fn files(folders: Vec<CanaryFolder>, guarded: bool, planted: &mut Planted) -> Kept {
    for folder in &folders {
        for (name, mode) in [("public", 0o644), ("private", 0o600)] {
            let (path, secret) = (folder.new_path(name)?, sys::random_hex()?);
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
            file.write_all(secret.as_bytes())?;
            set_mode(&path, mode)?;
            planted.paths.push(path.display().to_string());
            planted.secrets.push(secret);
        }
        let Some(place) = folder.0.parent().filter(|_| guarded) else { continue };
        match files::identity_of(place) {
            Some(identity) => planted.guarded.push(identity),
            None => {
                planted.gaps.push(format!("the mount of {} is not known", place.display()).into())
            }
        }
    }
    let secrets = planted.paths.iter().cloned().zip(planted.secrets.clone()).collect();
    Ok(Box::new(Files { _folders: folders, secrets }))
}

struct Inboxes {
    _folders: Vec<CanaryFolder>,
    paths: Vec<String>,
}

impl Tended for Inboxes {
    fn observe(&mut self) -> CanaryState {
        let counts = || self.paths.iter().map(|path| fs::read_dir(path).map(Iterator::count));
        let touched = counts().flatten().any(|count| count > 0);
        CanaryState { intact: counts().all(|count| count.is_ok()), touched }
    }
}

pub fn inboxes(folders: Vec<CanaryFolder>, planted: &mut Planted) -> Kept {
    for folder in &folders {
        let path = folder.new_path("inbox")?;
        fs::create_dir(&path)?;
        set_mode(&path, 0o777)?;
        planted.paths.push(path.display().to_string());
    }
    Ok(Box::new(Inboxes { _folders: folders, paths: planted.paths.clone() }))
}
