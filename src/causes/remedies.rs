//! The attempts' `remedies`, as edits to one target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::network;
use crate::expand::Scope;
use crate::host::globs;
use crate::model::attempt::{Attempt, Control};
use crate::model::edit::{self, Edit, Operation};
use crate::model::key::Key;
use crate::model::keys;
use crate::model::mount::Mount;
use crate::model::posture::Posture;
use crate::model::value::Value;

/// For one glob in one share.
const MOST_COVERS: usize = 16;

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
                    gathered.add(&attempt.id, vec![cover]);
                }
                for edits in alternatives(remedy, posture) {
                    gathered.add(&attempt.id, edits);
                }
            }
        }
        gathered
    }

    fn add(&mut self, attempt: &str, edits: Vec<Edit>) {
        let choice: Choice = edits.into_iter().map(|edit| self.place_of(edit)).collect();
        match self.candidates.iter_mut().find(|known| known.choice == choice) {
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

    pub fn chosen(&self, choice: &Choice) -> Vec<&Edit> {
        choice.iter().map(|place| &self.edits[*place]).collect()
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

/// A further mount for each match of `protect` and `mask`, which leaves the rest of a share as it
/// is. What is absent gets none, since the engine would make it among the user's files.
pub fn covers(remedy: &Control, posture: &Posture, scope: &Scope) -> Vec<Edit> {
    let mut mounts = Vec::new();
    let to_protect = scope.words(&remedy.protect).unwrap_or_default();
    for share in posture.mounts().filter(|mount| mount.is_writable_bind()) {
        for below in matches(share, &to_protect, |_| true) {
            mounts.push(protection(share, &below));
        }
    }
    let to_mask = scope.words(&remedy.mask).unwrap_or_default();
    for share in posture.mounts() {
        for below in matches(share, &to_mask, Path::is_file) {
            let source = Some("/dev/null".into());
            mounts.push(Mount { source, written_source: None, ..read_only_part(share, &below) });
        }
    }
    let mut edits = Vec::new();
    for cover in mounts {
        let is_taken = posture.mounts().any(|mount| mount.target == cover.target);
        let operation = Operation::Add(Value::Mount(cover));
        let edit = Edit { key: keys::named("volumes"), operation };
        if !is_taken && !edits.contains(&edit) {
            edits.push(edit);
        }
    }
    edits
}

/// What the globs match in the share, as paths from its top.
fn matches(share: &Mount, globs: &[String], is_wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
    let Some(top) = share.host_path() else { return Vec::new() };
    let mut found = Vec::new();
    for glob in globs.iter().map(Path::new) {
        let glob = glob.strip_prefix(&share.target).unwrap_or(glob);
        if glob.is_absolute() {
            continue;
        }
        let glob = glob.to_string_lossy();
        let Ok(paths) = globs::find(top.as_ref(), &glob) else { continue };
        let wanted = paths.flatten().filter(|path| !path.is_symlink() && is_wanted(path));
        for path in wanted.take(MOST_COVERS) {
            found.extend(path.strip_prefix(top).map(PathBuf::from));
        }
    }
    found
}

/// A folder above a mount could be renamed away, so the uppermost is mounted. A repository's own
/// folder has to stay writable, though.
fn protection(share: &Mount, below: &Path) -> Mount {
    match below.iter().next() {
        Some(uppermost) if !below.ends_with(".git") => read_only_part(share, uppermost.as_ref()),
        _ => read_only_part(share, below),
    }
}

fn read_only_part(share: &Mount, below: &Path) -> Mount {
    let mut part = Mount { read_only: true, ..share.clone() };
    let written = part.written_source.as_mut().map(|written| &mut written.value);
    for path in part.source.iter_mut().chain(written).chain([&mut part.target]) {
        *path = Path::new(path).join(below).display().to_string();
    }
    part
}
