//! Holds results against matrix.lock. Anything wider is drift, and anything narrower is a note.

mod agent;
mod compare;
mod configured;
mod facts;
mod paths;
mod policies;
mod renames;
#[cfg(test)]
mod tests;
mod untried;
mod update;
pub mod within;
mod wording;
mod written;

use std::collections::HashSet;

use jiff::civil::Date;

use crate::model::exposure::Entry;
use crate::model::lock::{Facts, Kind, LOCK_FILE, Lock, ReachFact, SettingFact};
use crate::model::project::Project;
use crate::model::results::{Cell, Change, Deed, Location, Results, Row, Status};
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::plan;
use compare::{Gain, gains};
pub use facts::fill_in;
pub use paths::Machine;
pub use untried::tolerate;
pub use update::updated;

/// `text` follows the target's key.
fn note(key: &str, text: &str) -> Change {
    let text = crate::text::evidence(&format!("{key} {text}"));
    Change { target: key.into(), wider: false, kind: None, text, location: None, excess: None }
}

fn widening(key: &str, text: &str, location: Option<Location>) -> Change {
    Change { wider: true, location, ..note(key, text) }
}

/// With `target`, each widening has its line.
pub fn changes(key: &str, old: &Facts, new: &Facts, target: Option<&Target>) -> Vec<Change> {
    let old = &renames::of_services(old, new);
    let mut changes = Vec::new();
    let wider = gains(old, new);
    for gain in &wider {
        let text = wording::sentence(gain, &wording::GAINED, old, new);
        let location = target.and_then(|target| wording::location(gain, target));
        changes.push(Change { kind: Some(gain.kind), ..widening(key, &text, location) });
    }
    let key_of = |gain: &Gain| (gain.kind, SettingFact::read(&gain.name).key.to_owned());
    let changed: HashSet<_> = wider.iter().map(key_of).collect();
    for loss in gains(new, old) {
        // Where any change is drift, it has been told of.
        let is_told = match loss.kind {
            Kind::Exact => true,
            Kind::Guards => new.has(Kind::Exact, &loss.name),
            Kind::Untried => changed.contains(&key_of(&loss)),
            _ => false,
        };
        if is_told {
            continue;
        }
        let text = wording::sentence(&loss, &wording::GIVEN_UP, old, new);
        changes.push(Change { kind: Some(loss.kind), ..note(key, &text) });
    }
    if let (Some(locked), Some(now)) =
        (old.list(Kind::Versions).next(), new.list(Kind::Versions).next())
        && locked != now
    {
        changes.push(note(key, &format!("was accepted with {locked}, and is measured with {now}")));
    }
    changes
}

/// The row's facts, in the version of the lock that `locked` was accepted with.
fn facts_like(locked: &Facts, row: &Row) -> Option<Facts> {
    let current = row.about.lock_v2.as_ref()?;
    if !locked.is_of_version_1() {
        return Some(current.clone());
    }
    // Version 1 failed on these although they were harmless.
    let mut facts = row.about.lock.clone()?;
    for kind in [Kind::Variables, Kind::Sockets, Kind::Pipes] {
        facts.retain(kind, |name| {
            let mut from_host = current.starting_with(kind, name);
            locked.has(kind, name) || from_host.any(|it| SettingFact::read(it).key == name)
        });
    }
    facts.0.retain(|_, names| !names.is_empty());
    Some(facts)
}

/// Holds the results against the project's baselines and its lock.
pub fn hold(lock: Option<&Lock>, project: &Project, results: &mut Results, today: Date) {
    if lock.is_none() {
        within::take_as_written(project, results);
    }
    within::expect(project, results);
    if let Some(lock) = lock {
        apply(lock, project, results, today);
    }
    let excesses = within::excesses(lock, project, results, today);
    let wider = results.wider().count();
    results.changes.splice(wider..wider, excesses);
}

/// Fills in `results.changes`, and excuses the cells that have only become tighter.
fn apply(lock: &Lock, project: &Project, results: &mut Results, today: Date) {
    let lock = &renames::of_targets(lock, project, results);
    tolerate(lock, project, results);
    let mut all = Vec::new();
    let mut told_services = HashSet::new();
    for row in &mut results.targets {
        let Some(target) = project.own_target(row.target_key()) else { continue };
        if target.within.is_some() || target.unreadable().is_some() {
            continue;
        }
        let Some(locked) = lock.targets.get(&target.key) else {
            if row.status != Status::Sourced || row.about.lock_v2.is_some() && lock.version > 1 {
                let text = format!("is new, and not in {LOCK_FILE}");
                all.push(widening(&target.key, &text, row.about.location.clone()));
            }
            continue;
        };
        if locked.is_of_version_1() && row.measured {
            results.of_older_lock = true;
        }
        let Some(now) = facts_like(locked, row) else {
            all.extend(no_longer_measured(locked, row));
            continue;
        };
        let locked = renames::of_services(locked, &now);
        let locked = with_services_told(locked, &now, target, &mut told_services);
        all.extend(Check { lock, locked: &locked, project, target, today }.row(row, &now));
    }
    // A file that is measured on its own says nothing of the project.
    let has_own_target = project.targets.iter().any(|it| project.own_target(&it.key).is_some());
    if has_own_target || project.own.targets.is_empty() {
        all.extend(dropped_targets(lock, project));
        all.extend(uncovered_files(lock, project));
        all.extend(policies::changes(lock, project));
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
    locked: Facts,
    now: &Facts,
    target: &Target,
    told: &mut HashSet<ToldService>,
) -> Facts {
    let mut amended = locked.clone();
    if !locked.knows(Kind::Services) {
        return amended;
    }
    for name in now.list(Kind::Services).filter(|name| !locked.has(Kind::Services, name)) {
        let gain = Gain { kind: Kind::Services, name: name.into() };
        if !told.insert((name.into(), wording::location(&gain, target))) {
            amended.insert(Kind::Services, name);
            let its_own = format!("service {name}: ");
            amended.add(Kind::Privileges, now.starting_with(Kind::Privileges, &its_own));
        }
    }
    for name in locked.list(Kind::Services).filter(|name| !now.has(Kind::Services, name)) {
        if !told.insert((name.into(), None)) {
            amended.remove(Kind::Services, name);
        }
    }
    amended
}

fn no_longer_measured(locked: &Facts, row: &Row) -> Option<Change> {
    let was_measured = locked.knows(Kind::Write) && !locked.is_unstarted();
    let location = row.about.location.clone();
    (row.status == Status::Sourced && was_measured)
        .then(|| widening(row.target_key(), "is no longer measured", location))
}

fn uncovered_files(lock: &Lock, project: &Project) -> Vec<Change> {
    let Some(locked) = &lock.uncovered else { return Vec::new() };
    let mut changes = Vec::new();
    for file in project.own.uncovered.difference(locked) {
        let location = Location { file: crate::text::evidence(file), line: 1 };
        changes.push(widening(file, "describes a sandbox that no target covers", Some(location)));
    }
    for file in locked.difference(&project.own.uncovered) {
        changes.push(note(file, "is gone, or has a target now"));
    }
    changes
}

fn dropped_targets(lock: &Lock, project: &Project) -> Vec<Change> {
    let mut changes = Vec::new();
    for key in lock.targets.keys().chain(&project.own.held_rows) {
        let is_chosen = selector::allows_target(project.own.chosen_targets.as_deref(), key);
        if project.own.has_lost(key) {
            let text = format!("is in {LOCK_FILE}, and is no longer a target");
            changes.push(widening(key, &text, None));
        } else if !is_chosen && !lock.left_out.contains(key) {
            changes.push(widening(key, "is now left out by `targets` in [settings]", None));
        }
    }
    changes
}

/// A wrapper passes on what its caller has, and root has them all.
fn fold_callers_capabilities(changes: &mut Vec<Change>, row: &Row) {
    let Some(exposure) = &row.about.exposure else { return };
    let is_capability = |change: &Change| change.wider && change.kind == Some(Kind::Capabilities);
    let number = changes.iter().filter(|change| is_capability(change)).count();
    if exposure.entry != Entry::Wrapper || exposure.root != Some(true) || number < 2 {
        return;
    }
    changes.retain(|change| !is_capability(change));
    let text = format!(
        "now has {number} more capabilities, which it gets from being run as root; \
         if it was accepted by an ordinary user, check it as one"
    );
    let change = widening(row.target_key(), &text, row.about.location.clone());
    changes.insert(0, Change { kind: Some(Kind::Capabilities), ..change });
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
    fn row(&self, row: &mut Row, facts: &Facts) -> Vec<Change> {
        let key = &self.target.key;
        if let Some(change) = no_longer_measured(self.locked, row) {
            return vec![change];
        }
        let mut all = changes(key, self.locked, facts, Some(self.target));
        fold_callers_capabilities(&mut all, row);
        all.extend(self.locked.list(Kind::Blocked).filter_map(|id| self.lost_proof(row, id)));
        all.extend(self.expired_reasons(facts));
        if self.has_news(row, facts) {
            all.push(note(key, &format!("has facts that were not measured for {LOCK_FILE}")));
        }
        let is_no_wider = all.iter().all(|change| !change.wider);
        for cell in &mut row.attempts {
            if is_no_wider && self.lies_in_accepted_share(cell) {
                cell.advisory = true;
                let text = format!("now has {} OPEN, where it could write already", cell.id);
                all.push(Change { kind: Some(Kind::Moot), ..note(key, &text) });
            }
            if (cell.verdict, cell.expected) == (Verdict::Blocked, Expected::Open) {
                cell.advisory = true;
                let closed = note(key, &format!("now has {} BLOCKED", cell.id));
                all.push(Change { kind: Some(Kind::Blocked), ..closed });
            }
        }
        all
    }

    /// Whether something has merely turned up in a folder that the sandbox may write, as a
    /// repository does with `git init`. The sandbox could have put it there itself.
    fn lies_in_accepted_share(&self, cell: &Cell) -> bool {
        let changes = [Deed::Create, Deed::Write, Deed::ChangeAttributes];
        (cell.verdict, cell.expected) == (Verdict::Open, Expected::Blocked)
            && !cell.pinned
            && self.locked.has(Kind::Moot, &cell.id)
            && self.locked.list(Kind::Write).next().is_some()
            && self.project.attempts.iter().any(|it| it.id == cell.id && !it.is_rule())
            && !cell.reached.is_empty()
            && cell.reached.iter().all(|reached| changes.contains(&reached.operation))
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
