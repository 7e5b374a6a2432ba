//! Finds the project's folder and files, and what the files on the command line stand for.

use std::path::{Path, PathBuf};

use super::document::Node;
use super::problem::{Problem, Problems};
use super::targets::Draft;
use super::{direct, import, source};
use crate::model::target::Target;

pub const PROJECT_FILE: &str = "matrix.toml";

pub fn parse(path: &Path, problems: &mut Problems) -> Option<Node> {
    problems.take(source::read(path).and_then(|file| Node::parse(&file)))
}

fn is_project_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == PROJECT_FILE)
}

/// The folder of the matrix.toml that was named, or else of the nearest one at or above the working
/// directory. Failing that, a working directory with targets or attempts in it is a project too.
pub fn find_root(files: &[PathBuf]) -> Option<PathBuf> {
    let here = source::absolute(".".as_ref());
    let named = files.iter().find(|path| is_project_file(path)).and_then(|path| path.parent());
    // A target file in another project's targets/ belongs to that project.
    let beside = files
        .first()
        .and_then(|path| path.parent())
        .filter(|folder| folder.ends_with("targets"))
        .and_then(Path::parent);
    let has_toml = |name: &str| {
        source::files_in(&here.join(name))
            .is_ok_and(|paths| paths.iter().any(|path| source::is_toml(path)))
    };
    let found = named.or_else(|| {
        beside
            .into_iter()
            .chain(here.ancestors())
            .find(|folder| folder.join(PROJECT_FILE).is_file())
    });
    found
        .map(Path::to_owned)
        .or_else(|| (has_toml("targets") || has_toml("attempts")).then(|| here.clone()))
}

pub fn toml_files(root: Option<&Path>, folder: &str, problems: &mut Problems) -> Vec<PathBuf> {
    let mut paths = root
        .and_then(|root| problems.take(source::files_in(&root.join(folder))))
        .unwrap_or_default();
    paths.retain(|path| source::is_toml(path));
    paths
}

/// What the files on the command line come to.
pub struct Named {
    files: Vec<PathBuf>,
    /// They stand for the whole project: matrix.toml itself, or every file in targets/.
    everything: bool,
    /// Those that are not the project's own.
    pub outside: Vec<Draft>,
    /// Compose files, dev containers, MCP configurations and manifests.
    pub importable: Vec<PathBuf>,
    /// Agents' settings in the folders that were named.
    pub agents: Vec<(String, PathBuf)>,
}

impl Named {
    pub fn covers(&self, target: &Target) -> bool {
        self.everything
            || target.origin.source.path.as_ref().is_some_and(|path| self.files.contains(path))
    }
}

/// What a folder on the command line stands for: its own configuration, or else its target files.
fn files_of(folder: &Path, has_agents: bool, problems: &mut Problems) -> Vec<PathBuf> {
    let is_project = folder.join(PROJECT_FILE).is_file();
    let servers = (!is_project).then(|| problems.take(import::found::mcp_files(folder))).flatten();
    let own: Vec<_> = import::found::compose_file(folder)
        .into_iter()
        .chain(import::found::devcontainers(folder))
        .chain(servers.into_iter().flatten().map(|(file, _)| file))
        .collect();
    let files = if is_project || own.is_empty() && !has_agents {
        toml_files(Some(folder), "", problems)
    } else {
        own
    };
    if files.is_empty() && !has_agents {
        problems.add(Problem::new(format!(
            "{} holds no target file, Compose file, dev container, MCP server or agent's settings",
            folder.display()
        )));
    }
    files
}

pub fn read_drafts(
    root: Option<&Path>,
    in_place: Option<&Node>,
    files: &[PathBuf],
    problems: &mut Problems,
) -> (Vec<Draft>, Named) {
    let from_file = |path: &PathBuf, problems: &mut Problems| {
        parse(path, problems)
            .map(|node| Draft::read(&source::stem(path), &node, Vec::new(), problems))
    };
    let own_files = toml_files(root, "targets", problems);
    let mut own: Vec<_> = own_files.iter().filter_map(|path| from_file(path, problems)).collect();
    for entry in in_place.and_then(|node| problems.take(node.entries())).unwrap_or_default() {
        let table = vec!["targets".into(), entry.key.clone()];
        own.push(Draft::read(&entry.key, &entry.node, table, problems));
    }
    let (mut named, mut agents) = (indexmap::IndexSet::new(), Vec::new());
    for path in files {
        let is_plain = path.is_dir() && !path.join(PROJECT_FILE).is_file();
        let its = if is_plain { import::found::agents(path) } else { Vec::new() };
        named.extend(if path.is_dir() {
            files_of(path, !its.is_empty(), problems)
        } else {
            vec![path.clone()]
        });
        agents.extend(its.into_iter().filter(|(_, file)| !files.contains(file)));
    }
    let (mut outside, mut importable) = (Vec::new(), Vec::new());
    for path in named.iter().filter(|path| !own_files.contains(path)) {
        if !path.exists() {
            problems.add(Problem::new(format!("there is no file {}", source::shown(path))));
        } else if direct::is_importable(path) {
            importable.push(path.clone());
        } else if !is_project_file(path) {
            outside.extend(from_file(path, problems));
        }
    }
    let everything = named.iter().any(|path| is_project_file(path))
        || !own_files.is_empty() && own_files.iter().all(|path| named.contains(path));
    (own, Named { files: named.into_iter().collect(), everything, outside, importable, agents })
}
