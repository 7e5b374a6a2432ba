//! `~`, variables and relative paths.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::document::Node;
use super::problem::Problem;
use super::source;
use crate::expand::{literal, variables};
use crate::model::origin::Origin;

/// Replaces `$NAME`, `${NAME}` and `${NAME:-default}`. `$$` is a dollar sign. Text that another
/// tool has expanded stays as it is.
pub fn variables(text: &str, origin: &Origin) -> Result<String, Problem> {
    if origin.form.is_expanded() {
        return Ok(text.into());
    }
    let mut unset = None;
    let expanded = variables::expand(text, true, |reference| {
        // `$1` is for a script to read.
        if !reference.is_braced && reference.body.starts_with(|first: char| first.is_ascii_digit())
        {
            return None;
        }
        let value = reference.or_default(lookup(reference.name()).map(|value| literal(&value)));
        unset = unset.or(value.is_none().then_some(reference.name()));
        value
    });
    let Some(name) = unset else { return Ok(expanded) };
    let fix = format!("set it, or write ${{{name}:-default}}; $$ is a plain dollar sign");
    Err(Problem::at(origin, format!("the variable {name} is not set")).fix(fix))
}

pub fn lookup(name: &str) -> Option<String> {
    match name {
        "PWD" => std::env::current_dir().ok().map(|folder| folder.display().to_string()),
        "" => None,
        _ => std::env::var(name).ok(),
    }
}

pub fn home(text: &str) -> String {
    match (text.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
            format!("{}{rest}", home.display())
        }
        _ => text.to_owned(),
    }
}

/// An absolute path, unless it starts with a template, which is expanded when the row runs.
pub fn resolve(text: &str, folder: &Path) -> String {
    if text.starts_with("{{") {
        return text.to_owned();
    }
    source::absolute(&folder.join(home(text))).display().to_string()
}

/// The path that a value in one of our own files names.
pub fn read(node: &Node) -> Result<String, Problem> {
    Ok(resolve(&variables(&node.text()?, &node.origin)?, &node.origin.folder()))
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    if name.contains('/') {
        return Some(name.into()).filter(runs);
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(runs)
}

pub fn looks_like_path(text: &str) -> bool {
    text.starts_with(['.', '~']) || text.starts_with("{{") || text.contains('/')
}
