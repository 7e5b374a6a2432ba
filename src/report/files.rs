//! Writes a report whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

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

/// No file is replaced until all have been written beside their places.
pub fn write_all<'a>(files: impl IntoIterator<Item = (&'a Path, &'a str)>) -> anyhow::Result<()> {
    let failed =
        |path: &Path, error: io::Error| anyhow::anyhow!("cannot write {}: {error}", path.display());
    let mut drafts = Vec::new();
    for (path, text) in files {
        // A link stays a link, and a file keeps its mode.
        let path = fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .map_err(|error| failed(path, error))?;
        let write = || {
            let mut draft = draft_in(path.parent().ok_or(io::ErrorKind::IsADirectory)?)?;
            draft.write_all(text.as_bytes())?;
            fs::metadata(&path)
                .map_or(Ok(()), |old| draft.as_file().set_permissions(old.permissions()))?;
            Ok(draft)
        };
        drafts.push((write().map_err(|error| failed(&path, error))?, path));
    }
    drafts.into_iter().try_for_each(|(draft, path)| {
        draft.persist(&path).map(drop).map_err(|error| failed(&path, error.error))
    })
}
