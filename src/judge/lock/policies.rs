//! What the lock holds of the tables that have `within`, in place of their rows.

use std::collections::BTreeMap;

use super::{widening, written};
use crate::model::lock::{Facts, LOCK_FILE, Lock};
use crate::model::project::Project;
use crate::model::results::Change;

pub fn of(project: &Project) -> BTreeMap<String, Facts> {
    let mut all = BTreeMap::new();
    for (key, within) in &project.own.policies {
        let mut facts = Facts::default();
        written::add_ledger(&mut facts, &within.terms, &[]);
        all.insert(key.clone(), facts);
    }
    all
}

pub fn changes(lock: &Lock, project: &Project) -> Vec<Change> {
    let own = &project.own;
    let mut changes = Vec::new();
    for (key, now) in of(project) {
        let location = own.policies[&key].baseline.origin.location();
        let Some(locked) = lock.policies.get(&key) else {
            let text = format!("has a `within` that is not in {LOCK_FILE}");
            changes.push(widening(&key, &text, location));
            continue;
        };
        for change in super::changes(&key, locked, &now, None) {
            changes.push(Change { location: location.clone(), ..change });
        }
    }
    for key in lock.policies.keys().filter(|key| !own.policies.contains_key(*key)) {
        changes.push(widening(key, "is no longer held within a baseline", None));
    }
    changes
}
