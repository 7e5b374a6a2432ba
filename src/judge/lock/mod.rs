//! Holds results against matrix.lock. Anything wider is drift, and anything narrower is a note.

mod compare;
mod configured;
mod facts;
mod paths;
#[cfg(test)]
mod tests;
mod update;
mod wording;

use std::collections::HashSet;

use jiff::civil::Date;

use crate::model::lock::{Facts, Kind, LOCK_FILE, Lock, ReachFact};
use crate::model::project::Project;
use crate::model::results::{Change, Location, Results, Row, Status};
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::plan;
use compare::{Gain, gains};
pub use facts::of_row as facts;
pub use paths::Machine;
pub use update::updated;

/// `text` follows the target's key.
fn note(key: &str, text: &str) -> Change {
    let text = crate::text::evidence(&format!("{key} {text}"));
    Change { target: key.into(), wider: false, kind: None, text, location: None }
}

fn widening(key: &str, text: &str, location: Option<Location>) -> Change {
    Change { wider: true, location, ..note(key, text) }
}

/// With `target`, each widening has its line.
pub fn changes(key: &str, old: &Facts, new: &Facts, target: Option<&Target>) -> Vec<Change> {
    let mut changes = Vec::new();
    for gain in gains(old, new) {
        let text = wording::sentence(&gain, &wording::GAINED, old, new);
        let location = target.and_then(|target| wording::location(&gain, target));
        changes.push(Change { kind: Some(gain.kind), ..widening(key, &text, location) });
    }
    for loss in gains(new, old) {
        let text = wording::sentence(&loss, &wording::GIVEN_UP, old, new);
        changes.push(Change { kind: Some(loss.kind), ..note(key, &text) });
    }
    changes
}

/// Fills in `results.changes`, and excuses the cells that have only become tighter.
pub fn apply(lock: &Lock, project: &Project, results: &mut Results, today: Date) {
    let mut all = Vec::new();
    let mut told_services = HashSet::new();
    for row in &mut results.targets {
        let Some(target) = project.own_target(row.target_key()) else { continue };
        let Some(locked) = lock.targets.get(&target.key) else {
            if row.status != Status::Sourced {
                let text = format!("is new, and not in {LOCK_FILE}");
                all.push(widening(&target.key, &text, row.about.location.clone()));
            }
            continue;
        };
        let locked = with_services_told(locked, target, row, &mut told_services);
        all.extend(Check { lock, locked: &locked, project, target, today }.row(row));
    }
    // A file that is measured on its own says nothing of the project.
    let has_own_target = project.targets.iter().any(|it| project.own_target(&it.key).is_some());
    if has_own_target || project.own.targets.is_empty() {
        all.extend(dropped_targets(lock, project));
    }
    all.sort_by_key(|change| !change.wider);
    // The nodes of a fleet would each say the same.
    let mut seen = HashSet::new();
    all.retain(|change| seen.insert((change.text.clone(), change.location.clone())));

    let has_own_row =
        results.targets.iter().any(|it| project.own_target(it.target_key()).is_some());
    results.locked = has_own_row || !all.is_empty();
    results.reasons = lock.reasons.iter().cloned().collect();
    results.changes = all;
}

/// A service that came or went, and where it stands if it came.
type ToldService = (String, Option<Location>);

/// The locked facts, as if they had the changes to services that an earlier row has reported. All
/// the targets of one Compose file would otherwise report each.
fn with_services_told(
    locked: &Facts,
    target: &Target,
    row: &Row,
    told: &mut HashSet<ToldService>,
) -> Facts {
    let mut amended = locked.clone();
    let Some(now) = &row.about.lock else { return amended };
    if !locked.knows(Kind::Services) {
        return amended;
    }
    for name in now.list(Kind::Services).filter(|name| !locked.has(Kind::Services, name)) {
        let gain = Gain { kind: Kind::Services, name: name.into() };
        if !told.insert((name.into(), wording::location(&gain, target))) {
            amended.insert(Kind::Services, name);
        }
    }
    for name in locked.list(Kind::Services).filter(|name| !now.has(Kind::Services, name)) {
        if !told.insert((name.into(), None)) {
            amended.retain(Kind::Services, |other| other != name);
        }
    }
    amended
}

fn dropped_targets(lock: &Lock, project: &Project) -> Vec<Change> {
    let mut changes = Vec::new();
    for key in lock.targets.keys() {
        let is_chosen = selector::allows(project.own.chosen_targets.as_deref(), key);
        if !project.own.targets.contains(key) {
            let text = format!("is in {LOCK_FILE}, and is no longer a target");
            changes.push(widening(key, &text, None));
        } else if !is_chosen && !lock.left_out.contains(key) {
            changes.push(widening(key, "is now left out by `targets` in [settings]", None));
        }
    }
    changes
}

/// Holds the rows of one target against its part of the lock.
struct Check<'a> {
    lock: &'a Lock,
    locked: &'a Facts,
    project: &'a Project,
    target: &'a Target,
    today: Date,
}

impl Check<'_> {
    fn row(&self, row: &mut Row) -> Vec<Change> {
        let key = &self.target.key;
        let Some(facts) = &row.about.lock else {
            if row.status == Status::Sourced && self.locked.knows(Kind::Write) {
                return vec![widening(key, "is no longer measured", row.about.location.clone())];
            }
            return Vec::new();
        };
        let mut all = changes(key, self.locked, facts, Some(self.target));
        all.extend(self.locked.list(Kind::Blocked).filter_map(|id| self.lost_proof(row, id)));
        all.extend(self.expired_reasons(facts));
        if self.has_news(row, facts) {
            all.push(note(key, &format!("has facts that were not measured for {LOCK_FILE}")));
        }
        for cell in &mut row.attempts {
            if (cell.verdict, cell.expected) == (Verdict::Blocked, Expected::Open) {
                cell.advisory = true;
                let closed = note(key, &format!("now has {} BLOCKED", cell.id));
                all.push(Change { kind: Some(Kind::Blocked), ..closed });
            }
        }
        all
    }

    /// `id` is an attempt that was BLOCKED, and that may no longer be tried.
    fn lost_proof(&self, row: &Row, id: &str) -> Option<Change> {
        let key = &self.target.key;
        let location = row.about.location.clone();
        let Some(cell) = row.cell(id) else {
            // A flag may have left it out of this one run.
            let attempt = self.project.attempts.iter().find(|attempt| attempt.id == id);
            if attempt.is_some_and(|attempt| plan::is_usual(self.project, self.target, attempt)) {
                return None;
            }
            let text = format!("had {id} BLOCKED, and the project no longer tries it");
            return Some(widening(key, &text, location));
        };
        if cell.verdict != Verdict::Skipped || cell.expected == Expected::Any {
            return None;
        }
        let text = format!("had {id} BLOCKED, and now it is SKIPPED: {}", cell.evidence);
        Some(Change { wider: !cell.moot, ..widening(key, &text, location) })
    }

    fn expired_reasons(&self, facts: &Facts) -> Vec<Change> {
        let key = &self.target.key;
        let mut changes = Vec::new();
        for reason in self.lock.reasons.iter().filter(|reason| reason.target == *key) {
            if let Some(day) = reason.expires
                && day < self.today
                && update::lasts(reason, facts)
            {
                let gain = Gain::of_reason(reason);
                let what = wording::sentence(&gain, &wording::KEPT, facts, facts);
                let text = format!("{what}, and its acceptance expired on {day}");
                changes.push(widening(key, &text, wording::location(&gain, self.target)));
            }
        }
        changes
    }

    /// Whether this run knows something that the accepted one did not.
    fn has_news(&self, row: &Row, facts: &Facts) -> bool {
        if facts.0.keys().any(|kind| *kind != Kind::Unknown && !self.locked.knows(*kind)) {
            return true;
        }
        facts.list(Kind::Reach).map(ReachFact::read).any(|ReachFact { attempt, .. }| {
            let is_steady = row.cell(attempt).is_some_and(|cell| cell.expected != Expected::Any);
            is_steady && !compare::was_tried(self.locked, attempt)
        })
    }
}
