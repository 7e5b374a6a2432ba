//! The attempts' `remedies`, as edits to one target.

use std::collections::BTreeSet;
use std::path::Path;

use super::mounts::Mounts;
use super::{covers, network};
use crate::expand::Scope;
use crate::model::attempt::{Attempt, Control};
use crate::model::edit::{self, Edit, Operation};
use crate::model::key::Key;
use crate::model::posture::Posture;
use crate::model::results::Reached;
use crate::model::value::Value;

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
    pub fn gather(attempts: &[&Attempt], posture: &Posture, scope: &Scope) -> Self {
        let mut gathered = Self::default();
        for attempt in attempts {
            for remedy in &attempt.remedies {
                for cover in covers(remedy, posture, scope) {
                    gathered.add(&attempt.id, cover);
                }
                for edits in alternatives(remedy, posture) {
                    gathered.add(&attempt.id, edits);
                }
            }
        }
        gathered
    }

    /// A mask for each file that the attempt opened, wherever in a share it lies.
    pub fn add_masks(&mut self, attempt: &Attempt, reached: &[Reached], posture: &Posture) {
        if attempt.remedies.iter().all(|remedy| remedy.mask.is_empty()) {
            return;
        }
        let mounts = Mounts::new(posture, &[]);
        let mask = |path: &Path| {
            let share = mounts.holder(path)?.mount()?;
            covers::mask(share, path.strip_prefix(&share.target).ok()?)
        };
        let masks = reached.iter().filter_map(|it| mask(it.paths.first()?.as_ref())).collect();
        for edit in covers::additions(masks, posture) {
            self.add(&attempt.id, vec![edit]);
        }
    }

    fn add(&mut self, attempt: &str, edits: Vec<Edit>) {
        let choice: Choice = edits.into_iter().map(|edit| self.place_of(edit)).collect();
        match self.candidates.iter_mut().find(|known| known.choice == choice) {
            Some(known) if known.attempts.iter().any(|id| id == attempt) => {}
            Some(known) => known.attempts.push(attempt.into()),
            None => self.candidates.push(Candidate { choice, attempts: vec![attempt.into()] }),
        }
    }

    fn place_of(&mut self, edit: Edit) -> usize {
        if let Some(place) = self.edits.iter().position(|known| *known == edit) {
            return place;
        }
        self.edits.push(edit);
        self.edits.len() - 1
    }

    /// Of two values for one key, the first stands.
    pub fn chosen(&self, choice: &Choice) -> Vec<&Edit> {
        let mut edits = Vec::<&Edit>::new();
        for edit in choice.iter().map(|place| &self.edits[*place]) {
            let sets_it =
                |it: &Edit| it.key == edit.key && matches!(it.operation, Operation::Set(_));
            if !sets_it(edit) || !edits.iter().any(|earlier| sets_it(earlier)) {
                edits.push(edit);
            }
        }
        edits
    }
}

/// What a remedy sets goes together. What it unsets is tried a piece at a time, so that one bad
/// mount does not cost the others.
fn alternatives(remedy: &Control, posture: &Posture) -> Vec<Vec<Edit>> {
    let set = settings(&remedy.posture, posture);
    let mut alternatives = Vec::new();
    for removal in removals(remedy, posture) {
        // The removal comes first: once it is applied, the milder edit finds nothing to replace.
        let milder = removal.as_read_only();
        for piece in [removal].into_iter().chain(milder) {
            alternatives.push([vec![piece], set.clone()].concat());
        }
    }
    if alternatives.is_empty() && !set.is_empty() {
        alternatives.push(set);
    }
    alternatives
}

/// What the remedy unsets, and the posture has.
pub fn removals(remedy: &Control, posture: &Posture) -> Vec<Edit> {
    remedy.unset.iter().flat_map(|key| edit::removals(posture, key)).collect()
}

/// What is `wanted`, and the posture lacks.
pub fn settings(wanted: &Posture, posture: &Posture) -> Vec<Edit> {
    let mut edits = Vec::new();
    for (key, setting) in wanted.iter() {
        if !key.kind.is_list() {
            let value = match network::asked_of_each(&setting.value) {
                // A service that is alone does better with no network at all.
                Some(_) if posture.imported().is_none_or(|it| it.neighbours.is_empty()) => None,
                Some(asked) => network::changed(asked, posture),
                None => Some(setting.value.clone()),
            };
            // The rest of such a remedy is of no use alone.
            let Some(value) = value else { return Vec::new() };
            if posture.value(key.name) != Some(&value) {
                edits.push(Edit { key, operation: Operation::Set(value) });
            }
            continue;
        }
        for item in setting.value.items() {
            if !posture.items(key.name).iter().any(|old| is_same(key, &old.value, &item.value)) {
                edits.push(Edit { key, operation: Operation::Add(item.value.clone()) });
            }
        }
    }
    edits
}

/// A tmpfs is known by its path, whatever its options.
fn is_same(key: &Key, one: &Value, other: &Value) -> bool {
    fn path(item: &Value) -> Option<&str> {
        item.as_text()?.split(':').next()
    }
    one == other || key.name == "tmpfs" && path(one) == path(other)
}

/// Further mounts for each match of `protect` and `mask`. Those of one match go together.
fn covers(remedy: &Control, posture: &Posture, scope: &Scope) -> Vec<Vec<Edit>> {
    let to_protect = scope.words(&remedy.protect).unwrap_or_default();
    let to_mask = scope.words(&remedy.mask).unwrap_or_default();
    let mut groups = Vec::new();
    for share in posture.mounts() {
        groups.extend(covers::protections(share, &to_protect, &[]));
        groups.extend(covers::masks(share, &to_mask).into_iter().map(|mask| vec![mask]));
    }
    let edits = groups.into_iter().map(|mounts| covers::additions(mounts, posture));
    edits.filter(|edits| !edits.is_empty()).collect()
}
