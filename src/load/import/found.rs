//! The configuration that a folder already has.

use std::path::{Path, PathBuf};

use super::compose;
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
    let mut variants: Vec<_> =
        entries.map(|entry| entry.path().join("devcontainer.json")).collect();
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

pub fn devcontainer_key(file: &Path) -> String {
    let variant = file
        .parent()
        .filter(|folder| folder.parent().is_some_and(|above| above.ends_with(".devcontainer")));
    variant
        .and_then(Path::file_name)
        .map_or("devcontainer".into(), |name| format!("devcontainer-{}", name.display()))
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
