//! A program's own folder in the home folder may hold its login, under a name that is on no list.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::cell::Cell;
use super::context::Context;
use crate::model::ledger::Untried;
use crate::protocol::{Crossings, ExistingFile};

/// Attempts name it in `unproved_by`.
const NAME: &str = "a folder of settings";
/// Within the home folder. They hold what was downloaded.
#[rustfmt::skip]
const CACHES: &[&str] = &[
    ".bun/install", ".cache/go-build", ".cache/huggingface/hub", ".cache/pip", ".cache/uv",
    ".cache/yarn", ".cargo/bin", ".cargo/git", ".cargo/registry", ".ccache", ".gradle/caches",
    ".local/bin", ".local/share/pnpm", ".m2/repository", ".npm", ".nuget/packages", ".nvm",
    ".pnpm-store", ".pyenv", ".rustup",
];

pub fn untried(context: &Context, crossings: &Crossings, cells: &[Cell]) -> Vec<Untried> {
    // An agent's sandbox mounts such folders in order to protect them.
    if !context.layout().sees_hosts_files() || context.site.view().is_some() {
        return Vec::new();
    }
    let origin = &context.plan.target.origin;
    let homes = Vec::from_iter(context.homes().iter().flat_map(|home| home.canonicalize()));
    // A project may lie in a hidden folder, and its own files are no settings.
    let project = origin.folder();
    let holds_a_home = homes.iter().any(|home| home.starts_with(&project));
    let tried = Tried::by(cells);
    let mut all = Vec::new();
    for share in crossings.read_only.iter().chain(&crossings.writable) {
        let folder = Path::new(&share.on_host);
        if project.starts_with(folder) || (folder.starts_with(&project) && !holds_a_home) {
            continue;
        }
        let Some(name) = hidden_name(folder, &homes) else { continue };
        if !tried.covers(folder) {
            let note = format!("~/{} is mounted, and may hold a login", name.display());
            let settle = "mounting only the files that are needed from it would settle it";
            all.push(Untried { settle: Some(settle.into()), ..Untried::new(NAME, note, origin) });
        }
    }
    all
}

/// What the attempts that look for logins have tried, by real paths on the host.
#[derive(Default)]
struct Tried {
    decoys: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Tried {
    fn by(cells: &[Cell]) -> Self {
        let mut tried = Self::default();
        for cell in cells {
            if !cell.plan.attempt.unproved_by.iter().any(|name| name == NAME) {
                continue;
            }
            for planted in cell.evidence.canaries.values().flat_map(|record| &record.planted) {
                let decoys = planted.paths.iter().flat_map(|path| Path::new(path).canonicalize());
                tried.decoys.extend(decoys);
                let files = planted.existing.iter().filter_map(|entry| ExistingFile::parse(entry));
                tried.files.extend(files.map(|file| file.path.into()));
            }
        }
        tried
    }

    /// Whether a decoy stands for the folder, or it holds nothing but files that were tried.
    fn covers(&self, folder: &Path) -> bool {
        if self.decoys.iter().any(|decoy| decoy.starts_with(folder)) {
            return true;
        }
        let mut entries = match folder.read_dir() {
            Ok(entries) => entries,
            // The sandbox may be able to list what we cannot.
            Err(why) => {
                return matches!(why.kind(), ErrorKind::NotADirectory | ErrorKind::NotFound);
            }
        };
        entries.all(|entry| entry.is_ok_and(|entry| self.files.contains(&entry.path())))
    }
}

/// Its path within a home folder, if that starts with a dot and is no cache, nor the run's own.
fn hidden_name<'a>(folder: &'a Path, homes: &[PathBuf]) -> Option<&'a Path> {
    let name = homes.iter().find_map(|home| folder.strip_prefix(home).ok())?;
    let text = name.to_string_lossy();
    let is_known = CACHES.iter().any(|cache| name.starts_with(cache)) || text.contains(".matrix-");
    (text.starts_with('.') && !is_known).then_some(name)
}
