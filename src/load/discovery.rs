//! Finds the project's folder and files, and what the files on the command line stand for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::document::{Node, toml};
use super::draft::Draft;
use super::import::found::{self, Found, Kind, Search};
use super::problem::{Problem, Problems};
use super::{direct, source};
use crate::model::keys;
use crate::model::target::Target;

pub const PROJECT_FILE: &str = "matrix.toml";

pub fn parse(path: &Path, problems: &mut Problems) -> Option<Node> {
    problems.take(source::read(path).and_then(|file| toml::parse(&file)))
}

fn is_project_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == PROJECT_FILE)
}

fn is_project(folder: &Path) -> bool {
    folder.join(PROJECT_FILE).is_file()
}

/// The folder of the matrix.toml that was named, or else of the nearest one at or above the working
/// directory. Failing that, a working directory with targets or attempts in it is a project too.
pub fn find_root(files: &[PathBuf]) -> Option<PathBuf> {
    if let Some(named) = files.iter().find(|path| is_project_file(path)) {
        return named.parent().map(Into::into);
    }
    // A target file in another project's targets/ belongs to that project.
    if let Some(folder) = files.first().and_then(|path| path.parent())
        && folder.ends_with("targets")
        && let Some(above) = folder.parent()
        && is_project(above)
    {
        return Some(above.into());
    }
    let here = source::absolute(".".as_ref());
    if let Some(nearest) = here.ancestors().find(|folder| is_project(folder)) {
        return Some(nearest.into());
    }
    let has_files = |name| !toml_files(&here.join(name), &mut Problems::default()).is_empty();
    (has_files("targets") || has_files("attempts")).then_some(here)
}

pub fn toml_files(folder: &Path, problems: &mut Problems) -> Vec<PathBuf> {
    let mut paths = problems.take(source::files_in(folder)).unwrap_or_default();
    paths.retain(|path| source::is_toml(path));
    paths
}

pub fn read_draft(path: &Path, problems: &mut Problems) -> Option<Draft> {
    let node = parse(path, problems)?;
    Some(Draft::read(&source::stem(path), &node, Vec::new(), problems))
}

/// As opposed to a file of another tool's, such as pyproject.toml.
fn is_target_file(path: &Path) -> bool {
    let is_ours =
        |name: String| keys::find(&name).is_some() || ["extends", "from"].contains(&&*name);
    let document = parse(path, &mut Problems::default());
    document.is_some_and(|it| it.members().iter().any(|entry| is_ours(entry.name())))
}

/// What the files on the command line come to.
#[derive(Default)]
pub struct Named {
    files: IndexSet<PathBuf>,
    /// They stand for the whole project: matrix.toml itself, or every file in targets/.
    everything: bool,
    /// Target files that are not the project's own.
    pub outside: Vec<Draft>,
    /// Compose files, dev containers, MCP configurations and manifests.
    pub importable: Vec<PathBuf>,
    /// Those in the folders that were named, and below them.
    pub found: Vec<Found>,
    /// The folders below those that this user cannot look into.
    pub unlisted: Vec<PathBuf>,
}

impl Named {
    /// `own_files` are those in the project's targets/.
    pub fn read(given: &[PathBuf], own_files: &[PathBuf], problems: &mut Problems) -> Self {
        let mut named = Self::default();
        for path in given {
            if path.is_dir() {
                named.add_folder(path, problems);
            } else {
                named.files.insert(path.clone());
            }
        }
        let mut seen = HashSet::new();
        named.found.retain(|it| {
            !given.contains(&it.file) && seen.insert((it.file.clone(), it.kind.clone()))
        });
        for path in named.files.iter().filter(|path| !own_files.contains(path)) {
            if path == Path::new(source::STANDARD_INPUT) {
                named.importable.push(path.clone());
            } else if !path.exists() {
                problems.add(Problem::new(format!("there is no file {}", source::shown(path))));
            } else if direct::is_importable(path) {
                named.importable.push(path.clone());
            } else if !is_project_file(path) {
                named.outside.extend(read_draft(path, problems));
            }
        }
        named.everything = named.files.iter().any(|path| is_project_file(path))
            || !own_files.is_empty() && own_files.iter().all(|path| named.files.contains(path));
        named
    }

    /// A folder stands for its own configuration and that below it, or else for its target files.
    fn add_folder(&mut self, folder: &Path, problems: &mut Problems) {
        let files = toml_files(folder, problems);
        if is_project(folder) {
            return self.files.extend(files);
        }
        let Search { mut found, unlisted } = found::search(folder);
        let has_its_own = found.iter().any(|it| !it.is_below && it.kind != Kind::Manifest);
        let is_of_targets = !has_its_own && files.iter().any(|file| is_target_file(file));
        if found.is_empty() && files.is_empty() {
            problems.add(Problem::new(format!(
                "{} holds no target file, Compose file, dev container, MCP server, manifest or \
                 agent's settings",
                folder.display()
            )));
        } else if found.is_empty() || is_of_targets {
            return self.files.extend(files);
        }
        // A folder of nothing but manifests is named for their sake.
        if found.iter().all(|it| it.kind == Kind::Manifest) {
            found.iter_mut().for_each(|it| it.is_started = true);
        }
        self.found.extend(found);
        self.unlisted.extend(unlisted);
    }

    pub fn covers(&self, target: &Target) -> bool {
        let file = target.origin.source.path.as_ref();
        self.everything || file.is_some_and(|path| self.files.contains(path))
    }
}
