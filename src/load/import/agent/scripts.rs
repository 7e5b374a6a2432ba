//! Finds the user's own files among the words of a command that runs on the host.

use std::path::{Path, PathBuf};

use crate::load::document::{Content, Node};
use crate::load::{paths, source};
use crate::model::config::Agent;

/// How a command names the top of the repository.
const TOP: &str = "$(git rev-parse --show-toplevel)";

/// In any text of the value, however deep.
pub fn named_in(node: &Node, agent: &Agent) -> Vec<PathBuf> {
    match &node.content {
        Content::Text(command) => in_command(command, agent),
        Content::List(items) => items.iter().flat_map(|item| named_in(item, agent)).collect(),
        Content::Table(entries) => {
            entries.iter().flat_map(|it| named_in(&it.node, agent)).collect()
        }
        _ => Vec::new(),
    }
}

fn in_command(command: &str, agent: &Agent) -> Vec<PathBuf> {
    let home = paths::home("~");
    let command = command.replace(TOP, "$TOP").replace([';', '|', '&'], " ");
    let mut files = Vec::new();
    for word in shell_words::split(&command).unwrap_or_default() {
        let path = match word.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            Some(("HOME" | "{HOME}", rest)) => Path::new(&home).join(rest),
            Some(("TOP", rest)) => agent.repository.join(rest),
            // Each agent has a variable of its own for the project's folder.
            Some((_, rest)) => agent.workspace.join(rest),
            None => agent.workspace.join(paths::home(&word)),
        };
        let path = source::absolute(&path);
        let is_the_users = path.starts_with(&agent.repository) || path.starts_with(&home);
        // One that is missing is run all the same once somebody makes it.
        let is_missing = word.contains('/') && !word.contains([':', ' ', '>']) && !path.exists();
        if is_the_users && (path.is_file() || is_missing && path.extension().is_some()) {
            files.push(path);
        }
    }
    files
}
