//! Names that pick attempts or targets: an id, a glob or a tag.

mod spellings;

use super::attempt::Attempt;
pub use crate::protocol::is_glob;
use crate::protocol::path_glob_matches;

/// The tag of the attempts that came after the first release.
pub const EXTENDED: &str = "extended";

/// The tag of those that are made by default on the row of a coding agent, and on no other.
pub const AGENT_TAG: &str = "agent";

/// The tag of the later ones for such a row, which a project has to adopt.
pub const AGENT_RULES_TAG: &str = "agent-rules";

/// A malformed glob matches nothing.
pub fn matches(pattern: &str, name: &str) -> bool {
    if !is_glob(pattern) {
        return pattern == name;
    }
    // Nearly all are a prefix and a star, and such a prefix is taken as it is written.
    if let Some(prefix) = pattern.strip_suffix('*')
        && !is_glob(prefix)
    {
        return name.starts_with(prefix);
    }
    let globs = spellings::plain_globs(pattern).unwrap_or_default();
    globs.iter().any(|glob| path_glob_matches(glob, name))
}

/// With no patterns given, every name is allowed.
pub fn allows(patterns: Option<&[String]>, name: &str) -> bool {
    patterns.is_none_or(|patterns| patterns.iter().any(|pattern| matches(pattern, name)))
}

/// Whether `key` is `whole`, or one of the rows that a target or a folder of that name has.
pub fn is_row_of(whole: &str, key: &str) -> bool {
    let rest = key.strip_prefix(whole.trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn picks_target(pattern: &str, key: &str) -> bool {
    matches(pattern, key) || is_row_of(pattern, key)
}

/// With no patterns given, every target is allowed.
pub fn allows_target(patterns: Option<&[String]>, key: &str) -> bool {
    patterns.is_none_or(|patterns| patterns.iter().any(|pattern| picks_target(pattern, key)))
}

pub fn picks(selector: &str, attempt: &Attempt) -> bool {
    // A family that came with a tag of its own name has no older attempt, so a glob that names it
    // means the new ones.
    let names_new_family = attempt.tags.iter().any(|tag| tag == attempt.family())
        && selector.split_once('.').is_some_and(|(family, _)| family == attempt.family());
    let is_meant = !attempt.unadopted || selector == attempt.id || names_new_family;
    let by_id = is_meant && matches(selector, &attempt.id);
    by_id || attempt.tags.iter().any(|tag| tag == selector)
}

pub fn any_picks(selectors: &[String], attempt: &Attempt) -> bool {
    selectors.iter().any(|selector| picks(selector, attempt))
}
