//! Finds the user's own files among the words of a command that runs on the host.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;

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
    let mut files = Vec::new();
    // Whether a `cd` is still in effect is not worked out, so each one stays a candidate.
    let mut folders = vec![agent.workspace.clone()];
    let mut previous = String::new();
    for word in words_of(&command.replace(TOP, "$TOP")) {
        let paths = Vec::from_iter(folders.iter().map(|folder| place(&word, folder, agent)));
        if previous == "cd" {
            folders.extend(paths.last().cloned());
        } else {
            files.extend(scripts_among(paths, &word));
        }
        previous = word;
    }
    files.retain(|path| path.starts_with(&agent.repository) || path.starts_with(&home));
    files
}

fn place(word: &str, folder: &Path, agent: &Agent) -> PathBuf {
    let path = match word.strip_prefix('$').map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
        Some(("HOME" | "{HOME}", rest)) => Path::new(&paths::home("~")).join(rest),
        Some(("TOP", rest)) => agent.repository.join(rest),
        // Each agent has a variable of its own for the project's folder.
        Some((_, rest)) => agent.workspace.join(rest),
        None => folder.join(paths::home(word)),
    };
    source::absolute(&path)
}

/// `paths` are what the word may mean. One that is missing is run all the same once somebody makes it.
fn scripts_among(paths: Vec<PathBuf>, word: &str) -> Vec<PathBuf> {
    let existing = Vec::from_iter(paths.iter().filter(|path| path.is_file()).cloned());
    let looks_like_a_path = word.contains('/') && !word.contains([':', ' ', '>']);
    if !existing.is_empty() || !looks_like_a_path {
        return existing;
    }
    paths.into_iter().filter(|path| !path.exists() && path.extension().is_some()).collect()
}

/// With the words of the commands within it, as in `sh -c '…'` and `$(…)`.
fn words_of(command: &str) -> Vec<String> {
    static SUBSTITUTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\(([^()]*)\)|`([^`]*)`").expect("it is valid"));
    static RUNS_THE_NEXT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^(-[a-z]*c|eval)$").expect("it is valid"));

    let mut all = Vec::new();
    for found in SUBSTITUTION.captures_iter(command) {
        all.extend(found.iter().skip(1).flatten().flat_map(|inner| words_of(inner.as_str())));
    }
    let command = command.replace([';', '|', '&', '<'], " ");
    // A shell takes more than this splitter does, such as a lone quote in a here-document.
    let words = shell_words::split(&command).unwrap_or_else(|_| {
        command.replace(['"', '\''], "").split_whitespace().map(String::from).collect()
    });
    let mut is_a_command = false;
    for word in words {
        if is_a_command {
            all.extend(words_of(&word));
        }
        is_a_command = RUNS_THE_NEXT.is_match(&word);
        let word = word.trim_matches(['(', ')']);
        all.push(word.to_owned());
        if let Some((_, value)) = word.split_once('=') {
            all.push(value.to_owned());
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_script_is_found_whatever_follows_it(rest in "[ -~\n]{0,40}") {
            let words = words_of(&format!("sh lint.sh {rest}"));
            prop_assert!(words.contains(&"lint.sh".to_owned()));
        }
    }
}
