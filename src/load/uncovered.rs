//! The repository's files that describe a sandbox, and that no target reads.

use std::path::{Path, PathBuf};

use super::discovery::PROJECT_FILE;
use super::import::{agent, compose, mcp};
use super::{repository, source};
use crate::model::exposure::Names;

const DEVCONTAINERS: [&str; 3] = ["devcontainer.json", ".devcontainer.json", "devcontainer.*.json"];
const COMPOSE_VARIANTS: [&str; 2] = ["compose.*.y*ml", "docker-compose.*.y*ml"];

/// From `root`, whose targets have been loaded.
pub fn files(root: &Path) -> Names {
    let known = [&compose::FILES[..], &COMPOSE_VARIANTS, &DEVCONTAINERS, &mcp::FILES].concat();
    let mut names = Vec::from_iter(known.into_iter().map(String::from));
    names.extend(agent::known().flat_map(|(_, layers)| layers));
    names.push(PROJECT_FILE.into());
    let pathspecs = Vec::from_iter(names.iter().map(|name| format!(":(glob)**/{name}")));
    let mut found = repository::files(root, &pathspecs).unwrap_or_else(|| {
        names.iter().map(|name| root.join(name)).filter(|path| path.is_file()).collect()
    });
    let has_servers =
        |path| std::fs::read_to_string(path).is_ok_and(|it| it.contains("context_servers"));
    found.retain(|path| !path.ends_with(mcp::ZED_FILE) || has_servers(path.clone()));

    // A project below this one answers for its own files, so it alone is listed.
    let is_other_project = |path: &Path| path.ends_with(PROJECT_FILE) && !source::is_input(path);
    let others: Vec<_> = found.iter().filter(|path| is_other_project(path)).collect();
    let mut uncovered = Names::new();
    for path in found.iter().filter(|path| !source::is_input(path)) {
        let is_below =
            |other: &&PathBuf| *other != path && path.starts_with(other.with_file_name(""));
        if !others.iter().any(is_below) {
            uncovered.insert(path.strip_prefix(root).unwrap_or(path).display().to_string());
        }
    }
    uncovered
}
