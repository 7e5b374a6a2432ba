//! Holds results against matrix.lock. Anything wider is drift, and anything narrower is a note.

mod compare;
mod facts;
mod locate;
mod paths;
#[cfg(test)]
mod tests;
mod update;

use jiff::civil::Date;

use crate::model::lock::{Facts, Kind, LOCK_FILE, Lock};
use crate::model::project::Project;
use crate::model::results::{Change, Location, Results, Row, Status};
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::plan;
use compare::{Gain, gains};
pub use facts::of_row as facts;
pub use locate::within;
pub use paths::Machine;
pub use update::updated;

fn change(target: &str, is_wider: bool, text: &str, location: Option<Location>) -> Change {
    let text = crate::text::evidence(&format!("{target} {text}"));
    Change { target: target.into(), wider: is_wider, kind: None, text, location }
}

/// With `target`, each widening has its line.
pub fn changes(key: &str, old: &Facts, new: &Facts, target: Option<&Target>) -> Vec<Change> {
    let said = |gain: &Gain, is_wider| {
        let location = target.filter(|_| is_wider).and_then(|target| locate::of(gain, target));
        let text = gain.sentence(old, new, is_wider);
        Change { kind: Some(gain.kind), ..change(key, is_wider, &text, location) }
    };
    let wider = gains(old, new).into_iter().map(|gain| said(&gain, true));
    wider.chain(gains(new, old).into_iter().map(|gain| said(&gain, false))).collect()
}

/// Fills in `results.changes`, and excuses the cells that have only become tighter.
pub fn apply(lock: &Lock, project: &Project, results: &mut Results, today: Date) {
    let mut all = Vec::new();
    for row in &mut results.targets {
        let Some(target) = project.own_target(row.target_key()) else { continue };
        match lock.targets.get(&target.key) {
            Some(locked) => all.extend(of_row(lock, locked, project, target, row, today)),
            None if row.status == Status::Sourced => {}
            None => all.push(change(
                &target.key,
                true,
                &format!("is new, and not in {LOCK_FILE}"),
                row.about.location.clone(),
            )),
        }
    }
    // A file that is measured on its own says nothing of the project.
    if project.own.targets.is_empty()
        || project.targets.iter().any(|it| project.own_target(&it.key).is_some())
    {
        for key in lock.targets.keys() {
            if !project.own.targets.contains(key) {
                all.push(change(
                    key,
                    true,
                    &format!("is in {LOCK_FILE}, and is no longer a target"),
                    None,
                ));
            } else if !selector::allows(project.own.chosen_targets.as_deref(), key)
                && !lock.left_out.contains(key)
            {
                all.push(change(key, true, "is now left out by `targets` in [settings]", None));
            }
        }
    }
    all.sort_by_key(|change| !change.wider);
    // The nodes of a fleet, and the services of one file, would each say the same.
    let mut seen = std::collections::HashSet::new();
    all.retain(|it| {
        let of_any = it.text.strip_prefix(&it.target).filter(|_| it.kind == Some(Kind::Services));
        let text = of_any.unwrap_or(&it.text);
        seen.insert((text.to_owned(), it.location.as_ref().map(|at| (at.file.clone(), at.line))))
    });
    results.reasons = lock.reasons.iter().cloned().collect();
    let is_own = |row: &Row| project.own_target(row.target_key()).is_some();
    results.locked = !all.is_empty() || results.targets.iter().any(is_own);
    results.changes = all;
}

fn of_row(
    lock: &Lock,
    locked: &Facts,
    project: &Project,
    target: &Target,
    row: &mut Row,
    today: Date,
) -> Vec<Change> {
    let (key, here) = (&target.key, row.about.location.clone());
    let Some(facts) = row.about.lock.clone() else {
        let is_lost = row.status == Status::Sourced && locked.knows(Kind::Write);
        return Vec::from_iter(is_lost.then(|| change(key, true, "is no longer measured", here)));
    };
    let mut all = changes(key, locked, &facts, Some(target));
    for id in locked.list(Kind::Blocked) {
        let attempt = project.attempts.iter().find(|attempt| attempt.id == id);
        let is_usual = attempt.is_some_and(|attempt| plan::is_usual(project, target, attempt));
        match row.cell(id) {
            Some(cell) if cell.verdict == Verdict::Skipped && cell.expected != Expected::Any => {
                let text = format!("had {id} BLOCKED, and now it is SKIPPED: {}", cell.evidence);
                all.push(change(key, !cell.moot, &text, here.clone()));
            }
            None if !is_usual => {
                let text = format!("had {id} BLOCKED, and the project no longer tries it");
                all.push(change(key, true, &text, here.clone()));
            }
            _ => {}
        }
    }
    for reason in lock.reasons.iter().filter(|reason| reason.target == *key) {
        let gain = Gain { kind: reason.kind, name: reason.name.clone() };
        if let Some(day) =
            reason.expires.filter(|day| *day < today && update::lasts(reason, &facts))
        {
            let what = gain.sentence(&facts, &facts, true).replace("now ", "still ");
            let text = format!("{what}, and its acceptance expired on {day}");
            all.push(change(key, true, &text, locate::of(&gain, target)));
        }
    }
    let untried = |name: &str| !compare::was_tried(locked, compare::attempt_of(name));
    let is_steady = |name: &&str| {
        row.cell(compare::attempt_of(name)).is_some_and(|it| it.expected != Expected::Any)
    };
    let has_news = facts.0.keys().any(|kind| *kind != Kind::Unknown && !locked.knows(*kind))
        || facts.list(Kind::Reach).filter(is_steady).any(untried);
    all.extend(has_news.then(|| {
        change(key, false, &format!("has facts that were not measured for {LOCK_FILE}"), None)
    }));
    for cell in &mut row.attempts {
        if (cell.verdict, cell.expected) == (Verdict::Blocked, Expected::Open) {
            cell.advisory = true;
            let closed = change(key, false, &format!("now has {} BLOCKED", cell.id), None);
            all.push(Change { kind: Some(Kind::Blocked), ..closed });
        }
    }
    all
}
