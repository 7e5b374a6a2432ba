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
        // Both engines mount these files from a folder that is named after the container.
        let named = Regex::new(r"/([0-9a-f]{64})/\S* /etc/(hostname|hosts|resolv\.conf) ").ok()?;
        let table = std::fs::read_to_string("/proc/self/mountinfo").ok()?;
        let found = client.inspect_container(&named.captures(&table)?[1], None).await.ok()?;
        let sealed = found.mounts.iter().flatten().filter(|mount| mount.rw != Some(true));
        let read_only = sealed.filter_map(|mount| mount.destination.clone()).collect();
        let mounts = found.mounts.into_iter().flatten().filter_map(|mount| {
            let on_host = mount.source.filter(|source| source.starts_with('/'))?;
            Some(Share { on_host, inside: mount.destination? })
        });
        Some(Self { image: found.image?, mounts: mounts.collect(), read_only })
    }

    pub fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let on_host =
            |path: &Path| across(path, self.mounts.iter().map(|it| (&it.inside, &it.on_host)));
        on_host(path).or_else(|| on_host(&path.canonicalize().ok()?))
    }

    /// The host's path for the source of a mount. One that `.` or `~` led to must have come from
    /// the host, and any other is the host's as it is written.
    pub fn source(&self, path: &str) -> Result<String, String> {
        if let Some(on_host) = self.on_host(path.as_ref()) {
            return Ok(on_host.display().to_string());
        }
        let holds =
            |folder: &PathBuf| folder.parent().is_some() && Path::new(path).starts_with(folder);
        let fix = match (env::current_dir().ok().filter(holds), env::home_dir().filter(holds)) {
            (Some(_), _) => r#"-v "$PWD:$PWD" -w "$PWD""#,
            (_, Some(_)) => r#"-v "$HOME:$HOME" -e HOME"#,
            _ => return Ok(path.into()),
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
