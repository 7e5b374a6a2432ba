//! Reads matrix.lock. One that cannot be read whole is an error, since it would let anything pass.

use std::path::Path;

use super::document::Node;
use super::problem::Problem;
use super::source;
use crate::model::lock::{Kind, LOCK_FILE, Lock, VERSION};
use crate::model::origin::Origin;

const LIMIT: u64 = 16 << 20;
const FIX: &str = "restore it from version control, or delete it and run `matrix accept`";

/// None if the project has no lock.
pub fn read(root: &Path) -> Result<Option<Lock>, Problem> {
    let path = root.join(LOCK_FILE);
    if path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
        return Ok(None);
    }
    let file = source::read_up_to(&path, LIMIT)?;
    let at = |span| Origin { source: file.clone(), span };
    let damaged = |span, why: &str| {
        Problem::at(&at(span), format!("{LOCK_FILE} is damaged: {}", why.trim())).fix(FIX)
    };
    let mut markers = file.text.match_indices("<<<<<<<").map(|(start, _)| start);
    if let Some(start) = markers.find(|start| *start == 0 || file.text[..*start].ends_with('\n')) {
        let problem =
            Problem::at(&at(start..start + 7), format!("{LOCK_FILE} has a merge conflict"));
        return Err(problem.fix("keep either side, run `matrix accept`, and review what it adds"));
    }
    let lock: Result<Lock, _> = toml::from_str(&file.text);
    let version = || Node::parse(&file).ok()?.field("version")?.integer().ok();
    let version = lock.as_ref().map_or_else(|_| version(), |lock| Some(lock.version.into()));
    if let Some(version) = version.filter(|version| *version > VERSION.into()) {
        let why = format!("has version {version}, and this matrix reads up to {VERSION}");
        return Err(Problem::new(format!("{LOCK_FILE} {why}")).fix("upgrade matrix"));
    }
    let lock = lock.map_err(|error| damaged(error.span().unwrap_or_default(), error.message()))?;
    let end = file.text.trim_end().len().saturating_sub(1);
    for (key, facts) in &lock.targets {
        if !facts.0.contains_key(&Kind::Blocked) {
            return Err(damaged(end..end, &format!("`{key}` lacks its last list, `blocked`")));
        }
        let is_limit = |text: &&str| {
            text.rsplit(" = ").next().is_some_and(|it| it.parse::<f64>().is_ok_and(|it| it >= 0.0))
        };
        if let Some(text) = facts.list(Kind::Limits).find(|text| !is_limit(text)) {
            let start = file.text.find(text).unwrap_or_default();
            return Err(damaged(start..start + text.len(), "a limit is written as NAME = NUMBER"));
        }
    }
    Ok(Some(lock))
}
