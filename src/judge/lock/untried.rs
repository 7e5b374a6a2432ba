//! A cell that is unproved only for what was left out passes, once the lock has that.

use crate::model::lock::{Facts, Kind, LOCK_FILE, Lock};
use crate::model::project::Project;
use crate::model::results::{Results, UntriedInfo};

pub fn tolerate(lock: &Lock, project: &Project, results: &mut Results) {
    for row in &mut results.targets {
        let key = row.target_key().to_owned();
        let Some(target) = project.own_target(&key) else { continue };
        let of_baseline = target.baseline().and_then(|baseline| lock.targets.get(baseline));
        let Some(locked) = lock.targets.get(&key).or(of_baseline) else { continue };
        for cell in row.attempts.iter_mut().filter(|cell| !cell.untried.is_empty()) {
            let is_rule = project.attempts.iter().any(|it| it.id == cell.id && it.policy);
            let mut causes = row.about.untried.iter().filter(|it| cell.untried.contains(&it.name));
            let passes = match is_rule {
                true => causes.all(|untried| has_reason(lock, &key, untried)),
                false => causes.all(|untried| is_accepted(locked, untried)),
            };
            if passes {
                let names = cell.untried.join(", ");
                cell.unproved
                    .get_or_insert(format!("{LOCK_FILE} accepts what is untried: {names}"));
            }
        }
    }
}

fn is_accepted(locked: &Facts, untried: &UntriedInfo) -> bool {
    // An ignored option left its cells unproved under version 1 too, and they did not pass then.
    if locked.is_of_version_1() {
        return !untried.ignored;
    }
    // With no entry, it depends on the machine, and the lock has the setting behind it.
    untried.entry().is_none_or(|entry| locked.has(Kind::Untried, &entry))
}

/// A rule of the user's own is not given up without one.
fn has_reason(lock: &Lock, target: &str, untried: &UntriedInfo) -> bool {
    let Some(entry) = untried.entry() else { return false };
    lock.reasons
        .iter()
        .any(|it| it.target == target && it.kind == Kind::Untried && it.name == entry)
}
