//! What cannot be tried in a sandbox that `matrix` does not start.

use crate::expand::names_in_expression;
use crate::model::attempt::Attempt;
use crate::model::config::SandboxKind;

const NEEDS_HOST: &str = "it needs the host, so only `matrix run` can make it, from outside";

/// None if the attempt can be made.
pub fn why_not(sandbox: &SandboxKind, attempt: &Attempt) -> Option<&'static str> {
    match sandbox {
        SandboxKind::Surrounding if is_beyond_inside(attempt) => Some(NEEDS_HOST),
        _ => None,
    }
}

/// Only the host knows the settings with which a sandbox was started.
pub fn is_beyond_inside(attempt: &Attempt) -> bool {
    let names_target = |when| names_in_expression(when).is_ok_and(|it| it.iter().any(is_targets));
    attempt.needs_host() || attempt.when.as_deref().is_some_and(names_target)
}

fn is_targets(name: &String) -> bool {
    name.split('.').next() == Some("target")
}
