//! The configuration that a folder, and the folders below it, already have.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use walkdir::{DirEntry, WalkDir};

use super::glob::Glob;
use super::request::{ComposeChoice, Importer, Part};
use super::{agent, compose, devcontainer, mcp};
use crate::load::document::Node;
use crate::load::{manifest, repository, source};
use crate::model::origin::Origin;

/// A file that describes sandboxes.
#[derive(Clone, Debug)]
pub struct Found {
    pub file: PathBuf,
    pub kind: Kind,
    /// The folder that it is about.
    pub folder: PathBuf,
    /// That lies below the one which was named.
    pub is_below: bool,
    /// Unasked, no agent is started, and no pod in a cluster.
    pub is_started: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Agent(String),
    Compose,
    Devcontainer,
    Manifest,
    Mcp,
}

impl Kind {
    /// It reads all that a file has.
    pub fn importer(&self) -> Importer {
        match self {
            Self::Agent(name) => {
                Importer::Agent { name: name.clone(), request: Default::default() }
            }
            Self::Compose => Importer::Compose(ComposeChoice::default()),
            Self::Devcontainer => Importer::Devcontainer { lifecycle: false },
            Self::Manifest => Importer::Manifest(manifest::Choice::default()),
            Self::Mcp => Importer::Mcp { server: None },
        }
    }
}

impl Found {
    pub fn named(file: &Path, kind: Kind) -> Self {
        let folder = match kind {
            Kind::Devcontainer => devcontainer::workspace_of(file),
            _ => file.parent().unwrap_or(file).into(),
        };
        Self { file: file.into(), kind, folder, is_below: false, is_started: true }
    }

    /// What the file's only sandbox is called, unless it has a name of its own.
    pub fn name(&self) -> Option<String> {
        match &self.kind {
            Kind::Agent(name) => Some(name.clone()),
            Kind::Devcontainer => Some(devcontainer_key(&self.file)),
            Kind::Manifest => Some(source::stem(&self.file)),
            Kind::Compose | Kind::Mcp => None,
        }
    }

    pub fn name_of(&self, part: &Part) -> String {
        self.name().unwrap_or_else(|| part.name.clone())
    }
}

#[derive(Default)]
pub struct Search {
    pub found: Vec<Found>,
    /// Containers often leave folders of root's behind, which stop no search.
    pub unlisted: Vec<PathBuf>,
}

/// In `top` and below it, in the order of the folders' names. Hidden folders, other people's
/// packages and what git ignores are passed over.
pub fn search(top: &Path) -> Search {
    let ignored = repository::ignored(top);
    let is_searched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_passed_over =
            name.starts_with('.') || name == "node_modules" || ignored.contains(entry.path());
        entry.depth() == 0 || entry.path().is_dir() && !is_passed_over
    };
    let mut all = Vec::new();
    let mut unlisted = Vec::new();
    // A linked folder is looked into, and what lies below it is not.
    for entry in WalkDir::new(top).sort_by_file_name().into_iter().filter_entry(is_searched) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                unlisted.push(error.path().unwrap_or(top).to_owned());
                continue;
            }
        };
        let is_below = entry.depth() > 0;
        for (file, kind) in in_folder(entry.path()) {
            let is_started = !matches!(kind, Kind::Agent(_) | Kind::Manifest);
            all.push(Found { file, kind, folder: entry.path().into(), is_below, is_started });
        }
    }
    all.retain(|found| found.kind != Kind::Manifest || !ignored.contains(&found.file));
    Search { found: all, unlisted }
}

/// How many files a glob from the working directory matches.
pub fn count(glob: &Path) -> usize {
    let node = Node::from_text(glob.display().to_string(), &Origin::named("a glob"));
    let matches = Glob::of(&node).ok().flatten().and_then(|glob| glob.matches().ok());
    matches.map_or(0, |all| all.len())
}

fn in_folder(folder: &Path) -> Vec<(PathBuf, Kind)> {
    let mut all = Vec::new();
    let mut compose_files = compose::FILES.iter().map(|name| folder.join(name));
    all.extend(compose_files.find(|path| path.is_file()).map(|file| (file, Kind::Compose)));
    all.extend(devcontainers(folder).into_iter().map(|file| (file, Kind::Devcontainer)));
    for file in mcp::FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()) {
        // One that cannot be read may well have servers.
        let servers = mcp::Servers::read(&file);
        if !servers.is_ok_and(|servers| servers.is_none_or(|it| it.names().is_empty())) {
            all.push((file, Kind::Mcp));
        }
    }
    for (name, layers) in agent::known() {
        let mut files = layers.iter().map(|it| folder.join(it));
        if let Some(file) = files.find(|file| file.is_file() && !agent::is_ignored(file)) {
            all.push((file, Kind::Agent(name)));
        }
    }
    for file in source::files_in(folder).unwrap_or_default() {
        if source::has_extension(&file, &["yaml", "yml"]) && manifest::has_whole_pod(&file) {
            all.push((file, Kind::Manifest));
        }
    }
    all
}

/// `folder` is a workspace, or its `.devcontainer`.
pub fn devcontainers(folder: &Path) -> Vec<PathBuf> {
    let mut settings = folder.to_owned();
    if !folder.ends_with(".devcontainer") {
        settings.push(".devcontainer");
    }
    let mut variants = Vec::new();
    for entry in std::fs::read_dir(&settings).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_file = variant_name(&path).is_some();
        variants.push(if is_file { path } else { path.join("devcontainer.json") });
    }
    variants.sort();
    let mut files = IndexSet::from([
        settings.join("devcontainer.json"),
        folder.join(".devcontainer.json"),
        folder.join("devcontainer.json"),
    ]);
    files.extend(variants);
    files.into_iter().filter(|path| path.is_file()).collect()
}

/// Of a file that is called devcontainer.NAME.json.
fn variant_name(file: &Path) -> Option<&str> {
    file.file_name()?.to_str()?.strip_prefix("devcontainer.")?.strip_suffix(".json")
}

/// Of a file that is at .devcontainer/NAME/devcontainer.json.
fn variant_folder(file: &Path) -> Option<&str> {
    let folder = file.parent()?;
    if folder.parent()?.ends_with(".devcontainer") { folder.file_name()?.to_str() } else { None }
}

fn devcontainer_key(file: &Path) -> String {
    match variant_folder(file).or(variant_name(file)) {
        Some(name) => format!("devcontainer-{name}"),
        None => "devcontainer".into(),
    }
}

/// A target's key that is like `name`.
pub fn plain(name: &str) -> String {
    let is_foreign = |letter: char| !letter.is_alphanumeric() && !"._".contains(letter);
    match name.replace(is_foreign, "-").trim_start_matches(['.', '_', '-']) {
        "" => "target".into(),
        rest => rest.into(),
    }
}

/// With a number, if it is `taken`.
pub fn unused(wanted: &str, taken: &[&str]) -> String {
    let mut key = wanted.to_owned();
    let mut number = 1;
    while taken.contains(&key.as_str()) {
        number += 1;
        key = format!("{wanted}-{number}");
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_plain_and_new() {
        assert_eq!(plain("@a/b c"), "a-b-c");
        assert_eq!(unused(&plain("…"), &["target", "target-2"]), "target-3");
        for file in [".devcontainer/gpu/devcontainer.json", ".devcontainer/devcontainer.gpu.json"] {
            assert_eq!(devcontainer_key(file.as_ref()), "devcontainer-gpu");
        }
    }
}
