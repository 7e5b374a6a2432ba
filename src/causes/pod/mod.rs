//! The cause of a pod's hole, and the change to its manifest or its keys that closes it.

mod baseline;
pub mod described;
pub mod field;
mod mounts;
mod policy;
pub mod rules;
mod settings;
mod spelling;

use crate::model::attempt::{Attempt, Effect};
use crate::model::project::Project;
use crate::model::results::{Cause, Cell, Deed, Reached, Row};
use crate::model::target::Target;
pub use baseline::{Excess, mend};
use described::{Change, Pod};
use rules::Rule;
pub use spelling::template_edit;

/// No change to the pod closes the hole and leaves it what it needs.
pub struct Unfixable;

/// Gives each hole its cause, or marks it as unfixable. A row that is no pod's stays as it is.
pub fn fill_in(row: &mut Row, target: &Target, project: &Project) {
    if !row.attempts.iter().any(Cell::is_hole) {
        return;
    }
    let measured = row.clone();
    let Some(pod) = Pod::of(target, Some(&measured), project) else { return };
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        if let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) {
            advise(cell, attempt, &pod);
        }
    }
}

fn advise(cell: &mut Cell, attempt: &Attempt, pod: &Pod) {
    for rule in rules_for(attempt, cell, pod) {
        let outcome = changes(pod, &rule, &cell.reached);
        cell.unfixable = outcome.is_err();
        cell.cause = outcome.ok().and_then(|changes| cause(pod, &changes));
        if cell.cause.is_some() {
            return;
        }
        if rule.policy.is_some() && !cell.unfixable {
            cell.cause = cause(pod, policy::unenforced(pod).as_slice());
            cell.unfixable = true;
        }
    }
    // The pod has all that the rule asks, so the hole is in its image or in its cluster.
    if rules::built_in(&attempt.id).is_some() {
        cell.unfixable = true;
    }
}

pub fn rules_for(attempt: &Attempt, cell: &Cell, pod: &Pod) -> Vec<Rule> {
    let needs_writing = attempt.effects.contains(&Effect::Writes)
        || cell.reached.first().is_some_and(|reached| reached.operation == Deed::Write);
    rules::of(attempt, &pod.settings, needs_writing)
}

/// All that the rule asks and the pod lacks. The first change has what is most to blame.
pub fn changes(pod: &Pod, rule: &Rule, reached: &[Reached]) -> Result<Vec<Change>, Unfixable> {
    if rule.unfixable {
        return Err(Unfixable);
    }
    let mut all = mounts::changes(pod, rule, reached)?;
    all.extend(settings::grants(pod, rule));
    all.extend(settings::filter(pod, rule, !all.is_empty()));
    if rule.writable == Some(rules::Writable::Mounts) && !mounts::needed_in_root(pod).is_empty() {
        return Err(Unfixable);
    }
    all.extend(settings::guards(pod, rule)?);
    if rule.variables {
        let names = Vec::from_iter(reached.iter().filter_map(|reached| reached.name.as_deref()));
        all.extend(settings::variables(pod, &names));
    }
    if let Some(closes) = rule.policy {
        let changes = policy::changes(pod, closes)?;
        let cuts_off_proxies = !changes.is_empty() && pod.must_reach.is_empty();
        all.extend(changes);
        // A proxy that is named and never answers would leave the cell unproved.
        if cuts_off_proxies {
            all.extend(settings::variables(pod, &Vec::from_iter(policy::proxies(pod).into_keys())));
        }
    }
    let mut unique = Vec::<Change>::new();
    for change in all {
        if !unique.iter().any(|known| known.steps == change.steps) {
            unique.push(change);
        }
    }
    Ok(unique)
}

fn cause(pod: &Pod, changes: &[Change]) -> Option<Cause> {
    let Change { cause, origin, .. } = changes.first()?;
    let steps = Vec::from_iter(changes.iter().flat_map(|change| change.steps.clone()));
    let location = origin.location();
    let text = match described::line_of(origin) {
        Some(line) if location.is_none() => format!("{cause}, {line}"),
        _ => cause.clone(),
    };
    Some(Cause { text, location, fix: pod.words(&steps, origin) })
}
