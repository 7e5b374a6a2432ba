//! Checks that every name which picks attempts or targets picks something.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::problem::{Problem, Problems};
use crate::model::attempt::Attempt;
use crate::model::origin::Origin;
use crate::model::selector;
use crate::model::target::{Expectation, Target};

pub fn check_attempts(
    selectors: &[String],
    origin: &Origin,
    attempts: &[Arc<Attempt>],
    problems: &mut Problems,
) {
    let picks_some = |name: &str| attempts.iter().any(|attempt| selector::picks(name, attempt));
    for name in selectors.iter().filter(|name| !picks_some(name)) {
        let known = attempts.iter().flat_map(|attempt| attempt.tags.iter().chain([&attempt.id]));
        let message = format!("no attempt has the id or tag `{name}`");
        problems.add(Problem::at(origin, message).suggest(name, known));
    }
}

pub fn check_targets(
    selectors: &[String],
    origin: &Origin,
    keys: &[&str],
    problems: &mut Problems,
) {
    for name in selectors {
        if !keys.iter().any(|key| selector::picks_target(name, key)) {
            let problem = Problem::at(origin, format!("there is no target `{name}`"));
            problems.add(problem.suggest(name, keys));
        }
    }
}

pub fn check_target(target: &Target, attempts: &[Arc<Attempt>], problems: &mut Problems) {
    for key in ["attempts", "opt_in"] {
        if let Some(origin) = target.posture.origin(key) {
            check_attempts(&target.posture.read::<Vec<_>>(key), origin, attempts, problems);
        }
    }
    for expectation in &target.expectations {
        problems.take(check_expectation(expectation, attempts));
    }
    check_hooks(target, attempts, problems);
}

fn check_expectation(expectation: &Expectation, attempts: &[Arc<Attempt>]) -> Result<(), Problem> {
    let Expectation { pattern, origin, .. } = expectation;
    if attempts.iter().any(|attempt| attempt.policy && attempt.id == *pattern) {
        let message = format!("`{pattern}` is the target's own rule, and always has to hold");
        return Err(Problem::at(origin, message).fix("change the rule, and remove this line"));
    }
    if !attempts.iter().any(|attempt| selector::matches(pattern, &attempt.id)) {
        let problem = Problem::at(origin, format!("there is no attempt `{pattern}`"));
        return Err(problem.suggest(pattern, attempts.iter().map(|attempt| &attempt.id)));
    }
    Ok(())
}

fn check_hooks(target: &Target, attempts: &[Arc<Attempt>], problems: &mut Problems) {
    let Some(origin) = target.posture.origin("hooks") else { return };
    let called: BTreeSet<_> = attempts.iter().flat_map(|attempt| attempt.hooks()).collect();
    for name in target.config.hooks.keys().filter(|name| !called.contains(name.as_str())) {
        let message = format!("no attempt calls a hook `{name}`");
        problems.add(Problem::at(origin, message).suggest(name, &called));
    }
    // Supplying half of an attempt's hooks would otherwise skip it without a word.
    let is_supplied = |name: &str| target.config.hooks.contains_key(name);
    for attempt in attempts.iter().filter(|attempt| attempt.hooks().any(is_supplied)) {
        for name in attempt.hooks().filter(|name| !is_supplied(name)) {
            let message = format!("`{}` also needs the hook `{name}`", attempt.id);
            problems.add(Problem::at(origin, message));
        }
    }
}
