//! Names that pick attempts or targets: an id, a glob or a tag.

use globset::Glob;

use super::attempt::Attempt;

/// The tag of the attempts that came after the first release.
pub const EXTENDED: &str = "extended";

/// The tag of those that are made by default on the row of a coding agent, and on no other.
pub const AGENT_TAG: &str = "agent";

pub fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

pub fn matches(pattern: &str, name: &str) -> bool {
    // Compiling a glob is slow, and nearly all are a prefix and a star.
    match pattern.strip_suffix('*') {
        _ if !is_glob(pattern) => pattern == name,
        Some(prefix) if !is_glob(prefix) => name.starts_with(prefix),
        _ => Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name)),
    }
}

/// With no patterns given, every name is allowed.
pub fn allows(patterns: Option<&[String]>, name: &str) -> bool {
    patterns.is_none_or(|patterns| patterns.iter().any(|pattern| matches(pattern, name)))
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
