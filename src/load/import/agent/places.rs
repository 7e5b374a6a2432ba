//! Where an agent looks for its files, and which of those places a named file takes.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::load::problem::Problem;
use crate::load::{paths, repository, source};
use crate::model::config::Agent;
use crate::model::origin::Origin;

pub fn is_personal(name: &str) -> bool {
    name.starts_with('~')
}

/// The place of a name that starts with `~`.
pub fn in_home(agent: &Agent, name: &str) -> PathBuf {
    if let Some(own) = &agent.definition.settings.own_folder
        && let Some(moved) = &agent.moved_folder
        && let Ok(rest) = Path::new(name).strip_prefix(&own.path)
    {
        return moved.join(rest).components().collect();
    }
    paths::home(name).into()
}

/// From `folder` or else from the home folder, as people write it.
pub fn short_name(path: &Path, folder: &Path) -> String {
    match (path.strip_prefix(folder), path.strip_prefix(paths::home("~"))) {
        (Ok(rest), _) if path != folder => rest.display().to_string(),
        (_, Ok(rest)) => format!("~/{}", rest.display()),
        _ => path.display().to_string(),
    }
}

/// The main work tree, if `repository` is a linked one.
pub fn main_checkout(repository: &Path) -> PathBuf {
    if !repository.join(".git").is_file() {
        return repository.into();
    }
    let common = repository::git_folders(repository).into_iter().next();
    let main = common.as_deref().filter(|git| git.ends_with(".git")).and_then(Path::parent);
    main.unwrap_or(repository).into()
}

/// From the top of the repository down to the workspace, after any other checkout.
pub fn project_folders(agent: &Agent) -> Vec<PathBuf> {
    let upwards = agent.workspace.ancestors().take_while(|it| it.starts_with(&agent.repository));
    let mut folders = Vec::from_iter(upwards.map(PathBuf::from));
    if agent.checkout != agent.repository {
        folders.push(agent.checkout.clone());
    }
    folders.reverse();
    folders
}

pub fn is_the_repositorys(agent: &Agent, file: &Path) -> bool {
    file.starts_with(&agent.repository) && !is_ignored(file)
}

/// Whether git would leave the file out of a commit.
pub fn is_ignored(file: &Path) -> bool {
    source::repository_of(file).is_some() && !repository::is_committed(file)
}

/// What the files that the user named come to.
#[derive(Debug, Default)]
pub struct Assignment<'a> {
    /// The project that one of them lies in.
    pub workspace: Option<PathBuf>,
    /// By layer.
    pub files: IndexMap<&'a str, PathBuf>,
}

/// A file that has none of the layers' names counts as the project's.
pub fn assign<'a>(
    named: &[PathBuf],
    layers: &'a [String],
    origin: &Origin,
) -> Result<Assignment<'a>, Problem> {
    let is_in_place = |layer: &str, file: &Path| file.ends_with(paths::home(layer));
    // Those that are in their places choose first.
    let mut named = named.to_vec();
    named.sort_by_key(|file| !layers.iter().any(|layer| is_in_place(layer, file)));

    let mut assignment = Assignment::default();
    for file in named {
        let mut free = layers.iter().filter(|layer| !assignment.files.contains_key(layer.as_str()));
        let own = free.clone().find(|layer| is_in_place(layer, &file));
        let Some(layer) = own.or_else(|| free.find(|layer| !is_personal(layer))) else {
            let message = format!("the agent has no layer left for {}", source::shown(&file));
            return Err(Problem::at(origin, message).fix(format!("it reads {}", layers.join(", "))));
        };
        if own.is_some() && !is_personal(layer) && assignment.workspace.is_none() {
            let depth = Path::new(layer).components().count();
            assignment.workspace = file.ancestors().nth(depth).map(Into::into);
        }
        assignment.files.insert(layer, file);
    }
    Ok(assignment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_its_place_keeps_its_layer_and_names_the_workspace() {
        let layers = ["~/.a/all.json", ".a/all.json", ".a/own.json"].map(String::from);
        let assigned = |files: &[&str]| {
            assign(
                &Vec::from_iter(files.iter().map(PathBuf::from)),
                &layers,
                &Origin::named("test"),
            )
        };
        let both = assigned(&["/other.json", "/app/.a/all.json"]).unwrap();
        assert_eq!(both.workspace, Some("/app".into()));
        assert_eq!(both.files[".a/own.json"], Path::new("/other.json"));
        assert_eq!(assigned(&["/other.json"]).unwrap().workspace, None);
        assert!(assigned(&["/1", "/2", "/3"]).unwrap_err().message.contains("no layer left"));
    }
}
