//! Finds the files of a workspace by their names. None is opened.

use std::path::{Path, PathBuf};

use crate::protocol::{glob_matches, is_listed};

/// Those that are not empty, the shallowest first. A glob that starts with `!` leaves out the files
/// and folders of that name.
pub fn find(workspace: &Path, names: &[String]) -> Vec<PathBuf> {
    let mut files = files_and_folders(workspace, names);
    files.retain(|file| has_content(file));
    files
}

/// The work trees at any depth, but for those of packages.
pub fn repositories_below(workspace: &Path) -> Vec<PathBuf> {
    let found = files_and_folders(workspace, &[".git".into(), "!node_modules".into()]);
    found.iter().filter_map(|git| git.parent()).map(PathBuf::from).collect()
}

fn files_and_folders(workspace: &Path, names: &[String]) -> Vec<PathBuf> {
    let is_left_out = |name: &str| {
        names.iter().filter_map(|it| it.strip_prefix('!')).any(|glob| glob_matches(glob, name))
    };
    let mut found = Vec::new();
    let mut folders = vec![workspace.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_left_out(&name) {
                folders.push(entry.path());
            }
            if is_listed(names, |glob| glob_matches(glob, &name)) {
                found.push(entry.path());
            }
        }
    }
    found.sort_by_key(|path| (path.components().count(), path.clone()));
    found
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_files_with_something_in_them_are_found_and_only_where_it_is_asked() {
        let top = tempfile::tempdir().unwrap();
        for name in ["a/b/.env", "a/other", "vendor/.env", ".env/bin/python", "z/.env"] {
            fs::create_dir_all(top.path().join(name).parent().unwrap()).unwrap();
            fs::write(top.path().join(name), "a secret").unwrap();
        }
        fs::write(top.path().join("a/.env"), "").unwrap();
        let found = find(top.path(), &[".env".into(), "!vendor".into()]);
        assert_eq!(found, ["z/.env", "a/b/.env"].map(|name| top.path().join(name)));
    }
}
