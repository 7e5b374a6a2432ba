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

/// Each folder that others are named from, with its own name.
/// With them are the mounts of the container that `matrix` runs in, if it does.
pub struct Places<'a>(BTreeMap<PathBuf, String>, &'a [Share]);

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| source::absolute(path))
}

impl<'a> Places<'a> {
    pub fn of(root: &Path, target: &Target, mounts: &'a [Share]) -> Self {
        static UPWARDS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"\.\.(/[^\s:,"'\]]*|[\s:,"'\]])"#).expect("it is valid"));
        // Later ones take the place of earlier ones.
        let mut named = Vec::new();
        let runtime = format!("/run/user/{}", rustix::process::getuid().as_raw());
        named.push((runtime.into(), "$XDG_RUNTIME_DIR".to_owned()));
        for name in ["XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"] {
            let path = env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            named.extend(path.map(|path| (path, format!("${name}"))));
        }
        // A path beside the project moves with it only if the user wrote it that way.
        for origin in ["volumes", "command"].iter().filter_map(|key| target.posture.origin(key)) {
            for written in UPWARDS.find_iter(&origin.source.text).take(1000) {
                let written = written
                    .as_str()
                    .trim_end_matches(|it: char| it.is_whitespace() || ":,\"']".contains(it));
                let path = source::absolute(&origin.folder().join(written));
                let name = relative(root, &path).display().to_string();
                named.extend(
                    (name.starts_with("..") && path.parent().is_some()).then_some((path, name)),
                );
            }
        }
        let homes = homes::all().iter().filter(|home| home.parent().is_some());
        named.extend(homes.map(|home| (home.clone(), "~".into())));
        named.push((root.into(), ".".into()));
        let spellings = |(path, name): (PathBuf, String)| {
            let on_host = across(&path, mounts.iter().map(|it| (&it.inside, &it.on_host)));
            [on_host.unwrap_or_else(|| real(&path)), path].map(|path| (path, name.clone()))
        };
        Self(named.into_iter().flat_map(spellings).collect(), mounts)
    }

    fn here(&self, path: &Path) -> PathBuf {
        across(path, self.1.iter().map(|it| (&it.on_host, &it.inside))).unwrap_or(path.into())
    }
}

impl Machine for Places<'_> {
    fn anchor<'a>(&'a self, path: &Path) -> Option<(&'a Path, &'a str)> {
        let found = path.ancestors().find_map(|above| self.0.get_key_value(above));
        found.map(|(folder, name)| (folder.as_path(), name.as_str()))
    }

    fn own_folders(&self) -> Vec<PathBuf> {
        let own = self.0.iter().filter(|(_, name)| [".", "~"].contains(&name.as_str()));
        own.map(|(folder, _)| real(folder)).collect()
    }

    fn is_gone(&self, path: &Path) -> bool {
        matches!(self.here(path).try_exists(), Ok(false))
    }

    fn is_empty(&self, path: &Path) -> bool {
        let path = self.here(path);
        path.metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
            // Any other folder may be empty only on this machine.
            || path.ends_with("empty")
                && path.read_dir().is_ok_and(|mut entries| entries.next().is_none())
    }

    fn checksum(&self, path: &Path) -> Option<String> {
        let profile: serde_json::Value =
            serde_json::from_str(&source::read(path).ok()?.text).ok()?;
        Some(crate::protocol::checksum(profile.to_string().as_bytes()))
    }
}
