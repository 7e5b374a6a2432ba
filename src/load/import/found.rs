//! The configuration that a folder already has.

use std::path::{Path, PathBuf};

use super::{agent, compose, mcp};
use crate::load::problem::Problem;

pub fn compose_file(folder: &Path) -> Option<PathBuf> {
    compose::FILES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// `folder` is a workspace, or its `.devcontainer`.
pub fn devcontainers(folder: &Path) -> Vec<PathBuf> {
    let settings = if folder.ends_with(".devcontainer") {
        folder.to_owned()
    } else {
        folder.join(".devcontainer")
    };
    let entries = std::fs::read_dir(&settings).into_iter().flatten().flatten();
    let variant = |path: PathBuf| {
        if variant_name(&path).is_some() { path } else { path.join("devcontainer.json") }
    };
    let mut variants: Vec<_> = entries.map(|entry| variant(entry.path())).collect();
    variants.sort();
    let usual = [
        settings.join("devcontainer.json"),
        folder.join(".devcontainer.json"),
        folder.join("devcontainer.json"),
    ];
    let files = usual.into_iter().chain(variants).filter(|path| path.is_file());
    files.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

pub fn services(file: &Path) -> Result<Vec<String>, Problem> {
    let request =
        compose::Request { files: compose::with_overrides(file), ..compose::Request::default() };
    Ok(compose::Project::resolve(&request)?.services())
}

/// Each with the names of its servers.
pub fn mcp_files(folder: &Path) -> Result<Vec<(PathBuf, Vec<String>)>, Problem> {
    let files = mcp::FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
    let read = |file: PathBuf| Ok((mcp::Servers::read(&file)?.map(|all| all.names()), file));
    let all = files.map(read).collect::<Result<Vec<_>, Problem>>()?.into_iter();
    Ok(all.filter_map(|(names, file)| Some((file, names.filter(|all| !all.is_empty())?))).collect())
}

/// Each agent that has settings there, with the first of its files.
pub fn agents(folder: &Path) -> Vec<(String, PathBuf)> {
    let first = |(name, layers): (String, Vec<String>)| {
        Some((name, layers.iter().map(|layer| folder.join(layer)).find(|file| file.is_file())?))
    };
    agent::known().filter_map(first).collect()
}

/// Of a file that is called devcontainer.NAME.json.
fn variant_name(file: &Path) -> Option<&str> {
    file.file_name()?.to_str()?.strip_prefix("devcontainer.")?.strip_suffix(".json")
}

pub fn devcontainer_key(file: &Path) -> String {
    let variant = file
        .parent()
        .filter(|folder| folder.parent().is_some_and(|above| above.ends_with(".devcontainer")));
    variant
        .and_then(|folder| folder.file_name()?.to_str())
        .or(variant_name(file))
        .map_or("devcontainer".into(), |name| format!("devcontainer-{name}"))
}

/// A target's key that is like `name`, and that is not yet `taken`.
pub fn key(name: &str, taken: &[&str]) -> String {
    let plain: String = name
        .chars()
        .map(|letter| if letter.is_alphanumeric() || "._".contains(letter) { letter } else { '-' })
        .collect();
    let plain = Some(plain.trim_start_matches(['.', '_', '-']))
        .filter(|rest| !rest.is_empty())
        .unwrap_or("target");
    let numbered = (2..).map(|number| format!("{plain}-{number}"));
    let mut keys = [plain.to_owned()].into_iter().chain(numbered);
    keys.find(|key| !taken.contains(&key.as_str())).unwrap_or_default()
}
