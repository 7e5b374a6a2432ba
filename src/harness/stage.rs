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

use super::probe::{PROGRAM, SPARE_GROUP};
use crate::owner::Owner;
use crate::protocol::{STAND_IN_SOCKET, tiny};

pub const PREFIX: &str = ".matrix-run-";

pub struct Stage {
    folder: TempDir,
    /// Its set-id program changes the ids of whoever runs it.
    pub has_set_id: bool,
    /// It shows whether a sandbox with a kernel of its own can connect to the host's sockets.
    stand_in: Option<UnixListener>,
    /// By target, further copies for a wrapper that covers this one up. The last is in use.
    elsewhere: RefCell<HashMap<String, Vec<Self>>>,
}

/// /var/tmp comes first, since sandboxes often cover /tmp.
pub fn places() -> Vec<PathBuf> {
    let own = [std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from), std::env::home_dir()];
    ["/var/tmp".into(), std::env::temp_dir()].into_iter().chain(own.into_iter().flatten()).collect()
}

fn runs_programs(place: &PathBuf) -> bool {
    statvfs(place).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

impl Stage {
    pub fn new() -> io::Result<Self> {
        let mut problem = io::Error::other("every temporary folder is mounted noexec");
        for place in places().into_iter().filter(runs_programs) {
            match Self::within(&place) {
                Ok(stage) => return Ok(stage),
                Err(error) => problem = error,
            }
        }
        Err(problem)
    }

    fn within(place: &Path) -> io::Result<Self> {
        let prefix = format!("{PREFIX}{}-", Owner::this_run());
        let folder =
            tempfile::Builder::new().prefix(&prefix).tempdir_in(fs::canonicalize(place)?)?;
        let mut stage =
            Self { folder, has_set_id: false, stand_in: None, elsewhere: RefCell::default() };
        let (folder, set_id) = (stage.probe_folder(), stage.probe_folder().join("set-id"));
        fs::create_dir_all(folder.join("mount"))?;
        fs::write(stage.probe(), PROGRAM)?;
        fs::write(&set_id, tiny::changed_identity())?;
        // Without it, the probe says that it could not tell.
        stage.stand_in = UnixListener::bind(folder.join(STAND_IN_SOCKET)).ok();
        if stage.stand_in.is_some() {
            set_mode(&folder.join(STAND_IN_SOCKET), 0o777)?;
        }
        // Only root may. The set-user bit still serves for any sandbox of another user's.
        stage.has_set_id = chown(&set_id, None, Some(SPARE_GROUP)).is_ok()
            && !statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOSUID);
        set_mode(&set_id, 0o6555)?;
        [stage.folder.path(), &folder, &folder.join("mount"), &stage.probe()]
            .iter()
            .try_for_each(|path| set_mode(path, 0o755))?;
        Ok(stage)
    }

    pub fn probe_folder(&self) -> PathBuf {
        self.folder.path().join("probe")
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
        let used = || copies.iter().chain([self]).map(|stage| stage.folder.path().parent());
        let is_new = |place: &PathBuf| !used().any(|at| at == place.canonicalize().ok().as_deref());
        let mut untried = places().into_iter().filter(runs_programs).filter(is_new);
        let next = untried.find_map(|place| Self::within(&place).ok());
        next.map(|stage| copies.push(stage)).is_some()
    }

    pub fn scratch(&self) -> io::Result<PathBuf> {
        let path = self.folder.path().join(format!("scratch-{}", crate::text::random_hex(4)));
        fs::create_dir(&path)?;
        set_mode(&path, 0o755)?;
        Ok(path)
    }
}
