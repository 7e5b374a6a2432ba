//! The configuration that a folder already has.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::{agent, compose, mcp};
use crate::load::problem::Problem;

pub fn compose_file(folder: &Path) -> Option<PathBuf> {
    compose::FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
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

pub fn services(file: &Path) -> Result<Vec<String>, Problem> {
    let request =
        compose::Request { files: compose::with_overrides(file), ..compose::Request::default() };
    Ok(compose::Project::resolve(&request)?.services())
}

/// Each with the names of its servers.
pub fn mcp_files(folder: &Path) -> Result<Vec<(PathBuf, Vec<String>)>, Problem> {
    let mut found = Vec::new();
    for file in mcp::FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()) {
        let names = mcp::Servers::read(&file)?.map(|servers| servers.names()).unwrap_or_default();
        if !names.is_empty() {
            found.push((file, names));
        }
    }
    Ok(found)
}

/// Each agent that has settings there which git would commit, with the first of its files.
pub fn agents(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for (name, layers) in agent::known() {
        let mut files = layers.iter().map(|it| folder.join(it));
        if let Some(file) = files.find(|file| file.is_file() && !agent::is_ignored(file)) {
            found.push((name, file));
        }
    }
    found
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

pub fn devcontainer_key(file: &Path) -> String {
    match variant_folder(file).or(variant_name(file)) {
        Some(name) => format!("devcontainer-{name}"),
        None => "devcontainer".into(),
    }
}

/// A target's key that is like `name`, and that is not yet `taken`.
pub fn key(name: &str, taken: &[&str]) -> String {
    let is_foreign = |letter: char| !letter.is_alphanumeric() && !"._".contains(letter);
    let replaced = name.replace(is_foreign, "-");
    let plain = match replaced.trim_start_matches(['.', '_', '-']) {
        "" => "target",
        rest => rest,
    };
    let mut key = plain.to_owned();
    let mut number = 1;
    while taken.contains(&key.as_str()) {
        number += 1;
        key = format!("{plain}-{number}");
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_plain_and_new() {
        assert_eq!(key("@a/b c", &[]), "a-b-c");
        assert_eq!(key("…", &["target", "target-2"]), "target-3");
        for file in [".devcontainer/gpu/devcontainer.json", ".devcontainer/devcontainer.gpu.json"] {
            assert_eq!(devcontainer_key(file.as_ref()), "devcontainer-gpu");
        }
    }
}
