//! Names for this machine's paths that mean the same in another folder and for another user.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::homes;
use crate::backend::{Share, across};
use crate::causes::paths::relative;
use crate::judge::lock::Machine;
use crate::load::source;
use crate::model::target::Target;

/// For one file.
const MOST_UPWARD_PATHS: usize = 1000;

pub struct Places<'a> {
    /// Each folder that others are named from, with its own name.
    names: BTreeMap<PathBuf, String>,
    /// Those of the container that `matrix` runs in, if it does.
    mounts: &'a [Share],
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| source::absolute(path))
}

/// Whatever in a file's text looks like a path from `..`.
fn upward_paths(text: &str) -> impl Iterator<Item = &str> {
    static UPWARDS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\.\.(/[^\s:,"'\]]*|[\s:,"'\]])"#).expect("it is valid"));
    let ends_path = |letter: char| letter.is_whitespace() || ":,\"']".contains(letter);
    let found = UPWARDS.find_iter(text).take(MOST_UPWARD_PATHS);
    found.map(move |written| written.as_str().trim_end_matches(ends_path))
}

impl<'a> Places<'a> {
    pub fn of(root: &Path, target: &Target, mounts: &'a [Share]) -> Self {
        let own_folder = target.own_folder();
        let root = own_folder.as_deref().unwrap_or(root);
        // Later ones take the place of earlier ones.
        let mut places = Self { names: BTreeMap::new(), mounts };
        places.add_session();
        places.add_neighbours(root, target);
        for home in homes::all().iter().filter(|home| home.parent().is_some()) {
            places.add(home, "~");
        }
        places.add(root, ".");
        places
    }

    /// Under both its spellings: as it is given, and as the host knows it.
    fn add(&mut self, path: &Path, name: &str) {
        let on_host = across(path, self.mounts.iter().map(|it| (&it.inside, &it.on_host)));
        self.names.insert(on_host.unwrap_or_else(|| real(path)), name.into());
        self.names.insert(path.into(), name.into());
    }

    fn add_session(&mut self) {
        let runtime = format!("/run/user/{}", rustix::process::getuid().as_raw());
        self.add(runtime.as_ref(), "$XDG_RUNTIME_DIR");
        for variable in ["XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"] {
            if let Some(path) = env::var_os(variable).map(PathBuf::from)
                && path.is_absolute()
            {
                self.add(&path, &format!("${variable}"));
            }
        }
    }

    /// A path beside the project moves with it only if the user wrote it that way.
    fn add_neighbours(&mut self, root: &Path, target: &Target) {
        for origin in ["volumes", "command"].iter().filter_map(|key| target.posture.origin(key)) {
            for written in upward_paths(&origin.source.text) {
                let path = source::absolute(&origin.folder().join(written));
                let name = relative(root, &path).display().to_string();
                if name.starts_with("..") && path.parent().is_some() {
                    self.add(&path, &name);
                }
            }
        }
    }

    fn here(&self, path: &Path) -> PathBuf {
        across(path, self.mounts.iter().map(|it| (&it.on_host, &it.inside))).unwrap_or(path.into())
    }
}

impl Machine for Places<'_> {
    fn anchor<'a>(&'a self, path: &Path) -> Option<(&'a Path, &'a str)> {
        let found = path.ancestors().find_map(|above| self.names.get_key_value(above));
        found.map(|(folder, name)| (folder.as_path(), name.as_str()))
    }

    fn own_folders(&self) -> Vec<PathBuf> {
        let own = self.names.iter().filter(|(_, name)| [".", "~"].contains(&name.as_str()));
        own.map(|(folder, _)| real(folder)).collect()
    }

    fn is_gone(&self, path: &Path) -> bool {
        matches!(self.here(path).try_exists(), Ok(false))
    }

    fn is_empty(&self, path: &Path) -> bool {
        let path = self.here(path);
        if path.metadata().is_ok_and(|found| found.is_file() && found.len() == 0) {
            return true;
        }
        // Any other folder may be empty only on this machine.
        path.ends_with("empty") && path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    }

    fn is_machines_link(&self, link: &Path, leads_to: &Path) -> bool {
        let is_the_projects = self.anchor(link).is_some_and(|(_, name)| name == ".");
        !is_the_projects && link != leads_to && real(link) == leads_to
    }

    fn checksum(&self, path: &Path) -> Option<String> {
        let profile: serde_json::Value =
            serde_json::from_str(&source::read(path).ok()?.text).ok()?;
        Some(crate::protocol::checksum(profile.to_string().as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upward_paths_end_where_their_file_would_end_them() {
        let text = "volumes: [\"../data:/data\", '..:/up', ./own:/own]\n- ../../a/b\nwait...now";
        assert_eq!(Vec::from_iter(upward_paths(text)), ["../data", "..", "../../a/b"]);
    }
}
