//! The container that `matrix` itself runs in, when it was given its engine's socket.

use std::env;
use std::path::{Path, PathBuf};

use bollard::Docker;
use regex_lite::Regex;

use crate::backend::sandbox::Share;
use crate::backend::util::across;

pub struct OwnContainer {
    pub image: String,
    pub mounts: Vec<Share>,
    /// By their paths inside.
    pub read_only: Vec<String>,
}

impl OwnContainer {
    pub async fn find(client: &Docker) -> Option<Self> {
        let table = std::fs::read_to_string("/proc/self/mountinfo").ok()?;
        let found = client.inspect_container(container_id(&table)?, None).await.ok()?;
        let mut own = Self { image: found.image?, mounts: Vec::new(), read_only: Vec::new() };
        for mount in found.mounts.unwrap_or_default() {
            let Some(inside) = mount.destination else { continue };
            if mount.rw != Some(true) {
                own.read_only.push(inside.clone());
            }
            if let Some(on_host) = mount.source
                && on_host.starts_with('/')
            {
                own.mounts.push(Share { on_host, inside });
            }
        }
        Some(own)
    }

    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        self.across_mounts(path).or_else(|| self.across_mounts(&path.canonicalize().ok()?))
    }

    fn across_mounts(&self, path: &Path) -> Option<PathBuf> {
        across(path, self.mounts.iter().map(|mount| (&mount.inside, &mount.on_host)))
    }

    /// The host's path for the source of a mount. One that `.` or `~` led to must have come from
    /// the host, and any other is the host's as it is written.
    pub fn source(&self, path: &str) -> Result<String, String> {
        if let Some(on_host) = self.on_host(path.as_ref()) {
            return Ok(on_host.display().to_string());
        }
        let holds_it =
            |folder: PathBuf| folder.parent().is_some() && Path::new(path).starts_with(folder);
        let fix = if env::current_dir().is_ok_and(holds_it) {
            r#"-v "$PWD:$PWD" -w "$PWD""#
        } else if env::home_dir().is_some_and(holds_it) {
            r#"-v "$HOME:$HOME" -e HOME"#
        } else {
            return Ok(path.into());
        };
        Err(format!(
            "{path} is in the container of matrix, and not on the host. Start that with {fix}"
        ))
    }

    /// Whether the home folder and all these shares are here at the paths that they have on the
    /// host.
    pub fn shows(&self, shares: &[Share]) -> bool {
        let is_in_place = |path: &Path| self.on_host(path).is_some_and(|on_host| on_host == path);
        env::home_dir().is_some_and(|home| is_in_place(&home))
            && shares.iter().all(|share| is_in_place(share.on_host.as_ref()))
    }
}

/// Both engines mount these files from a folder that is named after the container.
fn container_id(mount_table: &str) -> Option<&str> {
    let named = Regex::new(r"/(?<id>[0-9a-f]{64})/\S* /etc/(hostname|hosts|resolv\.conf) ").ok()?;
    Some(named.captures(mount_table)?.name("id")?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_that_of_the_container_whose_files_are_in_etc() {
        let other =
            format!("1 0 8:1 /volumes/{}/_data /data rw - ext4 /dev/a rw\n", "b".repeat(64));
        let id = "a".repeat(64);
        let own = format!("2 0 8:1 /containers/{id}/hosts /etc/hosts rw - ext4 /dev/a rw\n");
        assert_eq!(container_id(&other), None);
        assert_eq!(container_id(&(other + &own)), Some(id.as_str()));
    }

    #[test]
    fn a_source_is_named_as_the_host_knows_it() {
        let mounts = vec![Share { on_host: "/srv/project".into(), inside: "/mounted".into() }];
        let own = OwnContainer { image: String::new(), mounts, read_only: Vec::new() };
        assert_eq!(own.source("/mounted/src").unwrap(), "/srv/project/src");
        assert_eq!(own.source("/mounted-not").unwrap(), "/mounted-not");
    }
}
