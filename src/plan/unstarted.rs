//! What cannot be tried in a sandbox that `matrix` does not start.

use crate::expand::names_in_expression;
use crate::model::attempt::{Attempt, Plant};
use crate::model::config::SandboxKind;
use crate::protocol::{Canary, CanaryKind};

const NEEDS_HOST: &str = "it needs the host, so only `matrix run` can make it, from outside";

const NOT_STARTED: &str = "it can be made only in a sandbox that `matrix` starts";

/// None if the attempt can be made.
pub fn why_not(sandbox: &SandboxKind, attempt: &Attempt) -> Option<&'static str> {
    match sandbox {
        SandboxKind::Surrounding if is_beyond_inside(attempt) => Some(NEEDS_HOST),
        SandboxKind::Manual if has_to_start_it(attempt) => Some(NOT_STARTED),
        _ => None,
    }
}

/// It takes a second sandbox, or a hand in how this one begins or ends.
pub fn has_to_start_it(attempt: &Attempt) -> bool {
    let takes_a_start = |plant: &Plant| match plant.kind {
        CanaryKind::Survivor | CanaryKind::Terminal | CanaryKind::Variable => true,
        kind => {
            let arguments = plant.arguments.clone().into_iter().collect();
            Canary::parse(kind, &arguments).is_ok_and(|canary| canary.is_in_sibling())
        }
    };
    attempt.runs_apart() || attempt.plants.iter().any(takes_a_start)
}

/// Only the host knows the settings with which a sandbox was started.
pub fn is_beyond_inside(attempt: &Attempt) -> bool {
    let names = attempt.when.iter().flat_map(|when| names_in_expression(when));
    attempt.needs_host() || names.flatten().any(|name| name.split('.').next() == Some("target"))
}
