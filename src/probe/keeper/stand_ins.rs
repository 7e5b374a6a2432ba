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
        set_mode(path, 0o644)?;
        Ok(made)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Some(file) = &self.file
            && is_unused(file)
        {
            let _ = fs::remove_file(file);
        }
        for folder in self.folders.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Whether it is a file that is empty, or as long as the decoy was.
fn is_unused(path: &Path) -> bool {
    let Ok(found) = path.symlink_metadata() else { return false };
    found.is_file() && [0, CONTENT.len() as u64].contains(&found.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_goes_with_the_folders_that_were_made_for_it() {
        let top = tempfile::tempdir().unwrap();
        drop(StandIn::new(&top.path().join("a/b/.env")).unwrap());
        assert_eq!(fs::read_dir(&top).unwrap().count(), 0);
    }

    #[test]
    fn a_file_of_the_users_is_neither_replaced_nor_removed() {
        let top = tempfile::tempdir().unwrap();
        let path = top.path().join(".env");
        let stand_in = StandIn::new(&path).unwrap();
        fs::write(&path, "mine").unwrap();
        drop(stand_in);
        assert!(StandIn::new(&path).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
    }
}
