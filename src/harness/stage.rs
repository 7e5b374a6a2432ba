//! A run's folder on this machine: the probe, and a scratch folder for each row.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

use super::probe::{PROGRAM, SET_ID_MODE, SPARE_GROUP};
use crate::owner::Owner;
use crate::protocol::{STAND_IN_SOCKET, tiny};

pub const PREFIX: &str = ".matrix-run-";

pub struct Stage {
    /// None where nothing may be written.
    folder: Option<TempDir>,
    /// Its set-id program changes the ids of whoever runs it.
    pub has_set_id: bool,
    /// It shows whether a sandbox with a kernel of its own can connect to the host's sockets.
    stand_in: Option<UnixListener>,
    /// By target, further copies for a wrapper that covers this one up. The last is in use.
    elsewhere: RefCell<HashMap<String, Vec<Self>>>,
}

/// /var/tmp comes first, since sandboxes often cover /tmp.
pub fn places() -> Vec<PathBuf> {
    let mut places = vec!["/var/tmp".into(), std::env::temp_dir()];
    places.extend(std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from));
    places.extend(std::env::home_dir());
    places
}

fn runs_programs(place: &Path) -> bool {
    statvfs(place).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Tells whether the program will change the ids of whoever runs it.
fn write_set_id(path: &Path) -> io::Result<bool> {
    fs::write(path, tiny::changed_identity())?;
    // Only root may. The set-user bit still serves for any sandbox of another user's.
    let changes_ids = chown(path, None, Some(SPARE_GROUP)).is_ok()
        && !statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOSUID);
    // After `chown`, which clears these bits.
    set_mode(path, SET_ID_MODE)?;
    Ok(changes_ids)
}

/// One that `matrix clean` knows by its name.
pub fn new_folder(place: &Path) -> io::Result<TempDir> {
    let prefix = format!("{PREFIX}{}-", Owner::this_run());
    tempfile::Builder::new().prefix(&prefix).tempdir_in(fs::canonicalize(place)?)
}

/// The probe and what it expects beside it. Tells the same as `write_set_id`.
pub fn write_probe(folder: &Path) -> io::Result<bool> {
    fs::create_dir_all(folder.join("mount"))?;
    fs::write(folder.join("probe"), PROGRAM)?;
    for name in ["mount", "probe"] {
        set_mode(&folder.join(name), 0o755)?;
    }
    write_set_id(&folder.join("set-id"))
}

fn listen_for_anyone(path: &Path) -> io::Result<Option<UnixListener>> {
    // Without it, the probe says that it could not tell.
    let Ok(listener) = UnixListener::bind(path) else { return Ok(None) };
    set_mode(path, 0o777)?;
    Ok(Some(listener))
}

impl Stage {
    pub fn new() -> io::Result<Self> {
        let mut problem = io::Error::other("every temporary folder is mounted noexec");
        for place in places().into_iter().filter(|place| runs_programs(place)) {
            match Self::within(&place) {
                Ok(stage) => return Ok(stage),
                Err(error) => problem = error,
            }
        }
        Err(problem)
    }

    /// One with no folder, for a run whose probe needs none. None of its paths can be used.
    pub fn none() -> Self {
        Self { folder: None, has_set_id: false, stand_in: None, elsewhere: RefCell::default() }
    }

    fn within(place: &Path) -> io::Result<Self> {
        let mut stage = Self { folder: Some(new_folder(place)?), ..Self::none() };
        let folder = stage.probe_folder();
        stage.has_set_id = write_probe(&folder)?;
        stage.stand_in = listen_for_anyone(&folder.join(STAND_IN_SOCKET))?;
        for path in [stage.path(), &folder] {
            set_mode(path, 0o755)?;
        }
        log::debug!("the probe is in {}", folder.display());
        Ok(stage)
    }

    pub fn path(&self) -> &Path {
        self.folder.as_ref().map_or(Path::new("/dev/null"), TempDir::path)
    }

    pub fn probe_folder(&self) -> PathBuf {
        self.path().join("probe")
    }

    pub fn probe(&self) -> PathBuf {
        self.probe_folder().join("probe")
    }

    pub fn probe_folder_for(&self, target: &str) -> PathBuf {
        let elsewhere = self.elsewhere.borrow();
        elsewhere.get(target).and_then(|copies| copies.last()).unwrap_or(self).probe_folder()
    }

    /// Gives the target a copy of the probe in a place not yet tried. False if none is left.
    pub fn relocate(&self, target: &str) -> bool {
        let mut elsewhere = self.elsewhere.borrow_mut();
        let copies = elsewhere.entry(target.into()).or_default();
        for place in places().into_iter().filter(|place| runs_programs(place)) {
            if self.is_in(&place) || copies.iter().any(|copy| copy.is_in(&place)) {
                continue;
            }
            if let Ok(copy) = Self::within(&place) {
                copies.push(copy);
                return true;
            }
        }
        false
    }

    fn is_in(&self, place: &Path) -> bool {
        self.path().parent() == place.canonicalize().ok().as_deref()
    }

    pub fn scratch(&self) -> io::Result<PathBuf> {
        let path = self.path().join(format!("scratch-{}", crate::text::random_hex(4)));
        fs::create_dir(&path)?;
        set_mode(&path, 0o755)?;
        Ok(path)
    }
}
