//! A target or a service that has a new name, and nothing that it did not have, is the same one.

use super::compare::gains;
use super::facts_like;
use crate::model::lock::{Facts, Kind, Lock, Reason};
use crate::model::project::Project;
use crate::model::results::Results;

/// The lock, with the names that its targets have now.
pub fn of_targets(lock: &Lock, project: &Project, results: &Results) -> Lock {
    let mut renamed = lock.clone();
    for row in &results.targets {
        let key = row.target_key();
        // An exception to a baseline is for one row by name.
        let is_locked_itself = project.own_target(key).is_some_and(|it| it.within.is_none());
        if renamed.targets.contains_key(key) || !is_locked_itself {
            continue;
        }
        let is_the_same = |locked: &Facts| {
            let Some(now) = facts_like(locked, row) else { return false };
            let is_comparable =
                locked.knows(Kind::Write) && locked.is_unstarted() == now.is_unstarted();
            is_comparable && gains(&of_services(locked, &now), &now).is_empty()
        };
        let mut gone = renamed.targets.iter().filter(|(key, _)| project.own.has_lost(key));
        let Some((old, _)) = gone.find(|(_, locked)| is_the_same(locked)) else { continue };
        let old = old.clone();
        let facts = renamed.targets.remove(&old).unwrap_or_default();
        renamed.targets.insert(key.into(), facts);
        let moved = |reason: Reason| match reason.target == old {
            true => Reason { target: key.into(), ..reason },
            false => reason,
        };
        renamed.reasons = std::mem::take(&mut renamed.reasons).into_iter().map(moved).collect();
    }
    renamed
}

/// What the lock holds of one of the other services.
fn grants_of(facts: &Facts, service: &str) -> Vec<String> {
    let start = format!("service {service}: ");
    let entries = facts.starting_with(Kind::Privileges, &start);
    entries.map(|entry| entry[start.len()..].to_owned()).collect()
}

/// The locked facts, with the names that the services have now.
pub fn of_services(locked: &Facts, now: &Facts) -> Facts {
    let mut renamed = locked.clone();
    // Version 1 does not say what a service has.
    if locked.is_of_version_1() {
        return renamed;
    }
    let mut gone = Vec::from_iter(locked.list(Kind::Services));
    gone.retain(|name| !now.has(Kind::Services, name));
    for new in now.list(Kind::Services).filter(|name| !locked.has(Kind::Services, name)) {
        let grants = grants_of(now, new);
        let had =
            |old: &str, grant| locked.has(Kind::Privileges, &format!("service {old}: {grant}"));
        let Some(index) = gone.iter().position(|old| grants.iter().all(|it| had(old, it))) else {
            continue;
        };
        let old = gone.remove(index);
        renamed.remove(Kind::Services, old);
        renamed.insert(Kind::Services, new);
        for grant in grants_of(locked, old) {
            renamed.remove(Kind::Privileges, &format!("service {old}: {grant}"));
            renamed.insert(Kind::Privileges, format!("service {new}: {grant}"));
        }
    }
    renamed
}
