//! The attempts' `remedies`, as edits to one target.

use std::collections::BTreeSet;

use serde_json::Value;

use super::edit::{self, Edit, Operation};
use crate::model::attempt::{Attempt, Control};
use crate::model::target::Posture;

/// Some of the edits, by their places in `Remedies::edits`.
pub type Choice = BTreeSet<usize>;

#[derive(Default)]
pub struct Remedies {
    /// In the order in which they are applied.
    pub edits: Vec<Edit>,
    pub candidates: Vec<Candidate>,
}

/// Edits that a remedy makes together.
pub struct Candidate {
    pub choice: Choice,
    /// The ids of the attempts that name it.
    pub attempts: Vec<String>,
}

impl Remedies {
    pub fn gather(attempts: &[&Attempt], posture: &Posture) -> Self {
        let mut gathered = Self::default();
        for attempt in attempts {
            for edits in attempt.remedies.iter().flat_map(|remedy| alternatives(remedy, posture)) {
                gathered.add(&attempt.id, edits);
            }
        }
        gathered
    }

    fn add(&mut self, attempt: &str, edits: Vec<Edit>) {
        let place = |edit: Edit| {
            self.edits.iter().position(|known| *known == edit).unwrap_or_else(|| {
                self.edits.push(edit);
                self.edits.len() - 1
            })
        };
        let choice: Choice = edits.into_iter().map(place).collect();
        match self.candidates.iter_mut().find(|known| known.choice == choice) {
            Some(known) => known.attempts.push(attempt.into()),
            None => self.candidates.push(Candidate { choice, attempts: vec![attempt.into()] }),
        }
    }

    pub fn chosen(&self, choice: &Choice) -> Vec<&Edit> {
        choice.iter().map(|place| &self.edits[*place]).collect()
    }
}

/// What a remedy sets goes together. What it unsets is tried a piece at a time, so that one bad
/// mount does not cost the others.
fn alternatives(remedy: &Control, posture: &Posture) -> Vec<Vec<Edit>> {
    let each = remedy.posture.iter().map(|(key, setting)| additions(key, &setting.value, posture));
    let set: Vec<_> = each.flatten().collect();
    let removals = remedy.unset.iter().flat_map(|key| edit::removals(posture, key));
    // The removal comes first: once it is applied, the milder edit finds nothing to replace.
    let pieces =
        removals.flat_map(|removal| [Some(removal.clone()), read_only(&removal)]).flatten();
    let mut alternatives: Vec<_> =
        pieces.map(|piece| [vec![piece], set.clone()].concat()).collect();
    if alternatives.is_empty() && !set.is_empty() {
        alternatives.push(set);
    }
    alternatives
}

fn additions(key: &'static str, value: &Value, posture: &Posture) -> Vec<Edit> {
    let operations = match value {
        Value::Array(items) if key != "entrypoint" => {
            let is_new = |item: &&Value| {
                !edit::items(posture, key).iter().any(|old| is_same(key, old, item))
            };
            items.iter().filter(is_new).cloned().map(Operation::Add).collect()
        }
        _ if posture.get(key).is_some_and(|setting| setting.value == *value) => Vec::new(),
        _ => vec![Operation::Set(value.clone())],
    };
    operations.into_iter().map(|operation| Edit { key, operation }).collect()
}

/// A tmpfs is known by its path, whatever its options.
fn is_same(key: &str, one: &Value, other: &Value) -> bool {
    let path = |item: &Value| item.as_str()?.split(':').next().map(str::to_owned);
    one == other || key == "tmpfs" && path(one) == path(other)
}

/// The milder way to take a mount away.
fn read_only(removal: &Edit) -> Option<Edit> {
    let Operation::Remove(old) = &removal.operation else { return None };
    (removal.key == "volumes" && old["type"] == "bind" && old["read_only"] == false).then(|| {
        let mut new = old.clone();
        new["read_only"] = true.into();
        Edit { key: removal.key, operation: Operation::Replace { old: old.clone(), new } }
    })
}
