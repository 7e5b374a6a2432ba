//! `~`, variables and relative paths.

use std::path::Path;

use super::problem::Problem;
use super::source;
use crate::model::origin::Origin;

/// Replaces `$NAME`, `${NAME}` and `${NAME:-default}`. `$$` is a dollar sign.
pub fn variables(text: &str, origin: &Origin) -> Result<String, Problem> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let length = after
            .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
            .unwrap_or(after.len());
        let (reference, tail) =
            match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
                Some(braced) => braced,
                None if length == 0
                    || after.starts_with(|character: char| character.is_ascii_digit()) =>
                {
                    expanded.push('$');
                    rest = after.strip_prefix('$').unwrap_or(after);
                    continue;
                }
                None => after.split_at(length),
            };
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let value = lookup(name)
            .filter(|value| !value.is_empty() || default.is_none())
            .map(|value| crate::expand::literal(&value));
        let unset = || {
            Problem::at(origin, format!("the variable {name} is not set"))
                .fix(format!("set it, or write ${{{name}:-default}}; $$ is a plain dollar sign"))
        };
        expanded += &value.or(default.map(str::to_owned)).ok_or_else(unset)?;
        rest = tail;
    }
    Ok(expanded + rest)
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
pub fn resolve(text: &str, origin: &Origin) -> String {
    if text.starts_with("{{") {
        return text.to_owned();
    }
    source::absolute(&origin.folder().join(Path::new(&home(text)))).display().to_string()
}

pub fn looks_like_path(text: &str) -> bool {
    text.starts_with(['.', '~']) || text.starts_with("{{") || text.contains('/')
}
