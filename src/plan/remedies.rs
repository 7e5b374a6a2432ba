//! The attempts' `remedies`, as edits to one target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::edit::{self, Edit, Operation};
use crate::expand::Scope;
use crate::model::attempt::{Attempt, Control};
use crate::model::config::{Volume, VolumeType};
use crate::model::posture::{Posture, value};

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
                let covers = covers(remedy, posture, scope).into_iter().map(|edit| vec![edit]);
                covers
                    .chain(alternatives(remedy, posture))
                    .for_each(|edits| gathered.add(&attempt.id, edits));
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
    let set = settings(remedy, posture);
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

/// What the remedy sets, and the posture lacks.
pub fn settings(remedy: &Control, posture: &Posture) -> Vec<Edit> {
    remedy
        .posture
        .iter()
        .flat_map(|(key, setting)| additions(key, &setting.value, posture))
        .collect()
}

/// A further mount for each match of `protect` and `mask`, which leaves the rest of a share as it
/// is. What is absent gets none, since the engine would make it among the user's files.
pub fn covers(remedy: &Control, posture: &Posture, scope: &Scope) -> Vec<Edit> {
    const MOST: usize = 16;
    let (volumes, mut all): (Vec<Volume>, _) = (value(posture, "volumes"), Vec::new());
    for (globs, is_mask) in [(&remedy.protect, false), (&remedy.mask, true)] {
        let globs = scope.words(globs).unwrap_or_default();
        let shares =
            volumes.iter().filter(|it| it.kind == VolumeType::Bind && (is_mask || !it.read_only));
        for (share, glob) in
            shares.flat_map(|share| globs.iter().map(move |glob| (share, Path::new(glob))))
        {
            let (top, glob) = (
                share.source.as_deref().unwrap_or_default(),
                glob.strip_prefix(&share.target).unwrap_or(glob),
            );
            let whole = format!("{}/{}", glob::Pattern::escape(top), glob.display());
            let found = glob::glob(&whole).into_iter().flatten().flatten();
            for path in found
                .filter(|it| glob.is_relative() && !it.is_symlink() && (!is_mask || it.is_file()))
                .take(MOST)
            {
                // A folder above a mount could be renamed away, so the uppermost is mounted.
                let parts = path.strip_prefix(top).unwrap_or(&path).iter();
                let rest = PathBuf::from_iter(parts.take(if is_mask || path.ends_with(".git") {
                    usize::MAX
                } else {
                    1
                }));
                let below = |top: &str| Path::new(top).join(&rest).display().to_string();
                let source = Some(if is_mask { "/dev/null".into() } else { below(top) });
                let cover = Volume {
                    source,
                    target: below(&share.target),
                    read_only: true,
                    ..share.clone()
                };
                let edit =
                    Edit { key: "volumes", operation: Operation::Add(serde_json::json!(cover)) };
                if !all.contains(&edit) && volumes.iter().all(|it| it.target != cover.target) {
                    all.push(edit);
                }
            }
        }
    }
    all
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
pub fn read_only(removal: &Edit) -> Option<Edit> {
    let Operation::Remove(old) = &removal.operation else { return None };
    (removal.key == "volumes" && old["type"] == "bind" && old["read_only"] == false).then(|| {
        let mut new = old.clone();
        new["read_only"] = true.into();
        Edit { key: removal.key, operation: Operation::Replace { old: old.clone(), new } }
    })
}
