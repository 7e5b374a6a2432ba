//! Decoys at paths of the user's, where a rule guards a file that is absent. None replaces
//! anything.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::decoys::set_mode;

const CONTENT: &str = "# A decoy of `matrix`, which removes it again.\n";

/// What was made for it is removed when it is dropped, unless somebody has put that to use.
#[derive(Default)]
pub struct StandIn {
    folders: Vec<PathBuf>,
    file: Option<PathBuf>,
}

impl StandIn {
    pub fn new(path: &Path) -> io::Result<Self> {
        let mut made = Self::default();
        let absent = path.ancestors().skip(1).take_while(|above| above.symlink_metadata().is_err());
        for folder in Vec::from_iter(absent).into_iter().rev() {
            fs::create_dir(folder)?;
            made.folders.push(folder.into());
            set_mode(folder, 0o755)?;
        }
        let mut file = OpenOptions::new().write(true).create_new(true).open(path)?;
        made.file = Some(path.into());
        file.write_all(CONTENT.as_bytes())?;
        // Its mode must not decide the verdict.
        set_mode(path, 0o644).map(|()| made)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let is_ours = |path: &&PathBuf| {
            path.symlink_metadata()
                .is_ok_and(|it| it.is_file() && [0, CONTENT.len() as u64].contains(&it.len()))
        };
        self.file.iter().filter(is_ours).for_each(|path| _ = fs::remove_file(path));
        self.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
}
