//! Writes files whole or not at all, and changes nothing about them but their contents.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::load::problem::Problem;
use crate::load::source;

fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    tempfile::Builder::new()
        .prefix(".matrix-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

/// Finds a folder that cannot be written, before anything is started.
pub fn check_folder(folder: &Path) -> io::Result<()> {
    draft_in(folder).map(drop)
}

pub fn check_not_input(path: &Path) -> Result<(), Problem> {
    let refusal = format!("{} is an input, and is not replaced", source::shown(path));
    if source::is_input(path) {
        Err(Problem::new(refusal).fix("name another file"))
    } else {
        Ok(())
    }
}

pub fn write_all(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> anyhow::Result<()> {
    files.iter().try_for_each(|(path, _)| check_not_input(path.as_ref()))?;
    edit_all(files)
}

/// For the commands whose job is to change their inputs. No file is replaced until all have been
/// written beside their places.
pub fn edit_all(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> anyhow::Result<()> {
    let failed = |path: &Path, error| anyhow::anyhow!("cannot write {}: {error}", path.display());
    let mut drafts = Vec::new();
    for (path, content) in files {
        let path = path.as_ref();
        drafts.push(draft(path, content.as_ref()).map_err(|error| failed(path, error))?);
    }
    for (draft, (path, content)) in drafts.into_iter().zip(files) {
        // A file that is mounted on its own cannot be renamed over.
        let is_replaced = draft.is_some_and(|draft| draft.file.persist(draft.place).is_ok());
        if !is_replaced {
            let path = path.as_ref();
            write_in_place(path, content.as_ref()).map_err(|error| failed(path, error))?;
        }
    }
    Ok(())
}

fn write_in_place(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    options.write(true).create(true).append(is_stream(path)).truncate(!is_stream(path));
    options.open(path)?.write_all(content)
}

/// It names what the shell has opened, perhaps to append to.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it))
}

/// A new file, and the place that it is to take.
struct Draft {
    file: NamedTempFile,
    place: PathBuf,
}

/// None where no new file could be what the old one is: a device, a pipe, one of several hard
/// links, or another user's.
fn draft(path: &Path, content: &[u8]) -> io::Result<Option<Draft>> {
    let old = path.metadata().ok();
    let is_special = match &old {
        Some(old) if old.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Some(old) => !old.is_file() || old.nlink() > 1 || is_stream(path),
        None => path.is_symlink(),
    };
    if is_special {
        return Ok(None);
    }
    let real = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut draft = match draft_in(real.parent().ok_or(io::ErrorKind::IsADirectory)?) {
        Err(why) if old.is_some() && why.kind() == io::ErrorKind::PermissionDenied => {
            return Ok(None);
        }
        made => made?,
    };
    if let Some(old) = old {
        if fchown(&draft, Some(old.uid()), Some(old.gid())).is_err() {
            return Ok(None);
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(content)?;
    Ok(Some(Draft { file: draft, place: real }))
}
