//! The lock that `accept` writes. What a run did not measure stays as it was.

use super::compare::{Gain, attempt_of, gains};
use super::paths::{LEVELS, level};
use crate::model::lock::{EVERYTHING, Facts, Kind, Lock, Reason, VERSION};
use crate::model::project::Project;
use crate::model::results::{Results, Row, Status};
use crate::model::selector;
use crate::model::verdict::{Acceptance, Verdict};
use crate::plan;

/// Whether the target still has what the reason was given for.
pub fn lasts(Reason { kind, name, .. }: &Reason, facts: &Facts) -> bool {
    match kind {
        Kind::Write | Kind::Read => LEVELS[..=level(facts, name)].contains(kind),
        Kind::Guards => !facts.has(*kind, name),
        // Its earlier value is not kept, so only a person can end the acceptance.
        Kind::Limits => true,
        _ => facts.has(*kind, name),
    }
}

/// What crossed on any node of a fleet has crossed.
fn widest(mut all: Facts, next: &Facts) -> Facts {
    for Gain { kind, name } in gains(&all, next) {
        let is_it = |known: &String| *known == name || known.starts_with(&format!("{name} = "));
        match kind {
            Kind::Guards | Kind::Limits => {
                all.0.entry(kind).or_default().retain(|known| !is_it(known));
                all.add(kind, next.list(kind).filter(|known| is_it(&(*known).into())));
            }
            _ => all.add(kind, [name]),
        }
    }
    all.0.entry(Kind::Blocked).or_default().retain(|id| next.has(Kind::Blocked, id));
    all
}

fn keep_unmeasured(new: &mut Facts, old: &Facts, row: &Row) {
    for (&kind, names) in &old.0 {
        let is_settled = |id: &str| {
            row.cell(id)
                .is_some_and(|cell| cell.verdict.is_proved() || cell.verdict == Verdict::Skipped)
        };
        let is_kept = |name: &&String| match kind {
            Kind::Unknown => false,
            Kind::Blocked => !is_settled(name),
            Kind::Reach | Kind::Stopped => !is_settled(attempt_of(name)),
            _ => !new.knows(kind),
        };
        new.add(kind, Vec::from_iter(names.iter().filter(is_kept)));
    }
    let was_unknown =
        |key: &String| old.has(Kind::Unknown, key) || old.has(Kind::Unknown, EVERYTHING);
    new.0.entry(Kind::Unknown).or_default().retain(was_unknown);
    new.0.retain(|_, names| !names.is_empty());
}

pub fn updated(
    old: Option<&Lock>,
    project: &Project,
    results: &Results,
    why: Option<&Acceptance>,
    today: jiff::civil::Date,
) -> Lock {
    let mut lock = Lock { version: VERSION, ..Lock::default() };
    for key in &project.own.targets {
        let before = old.and_then(|old| old.targets.get(key));
        let target = project.own_target(key);
        let rows = Vec::from_iter(
            results.targets.iter().filter(|row| target.is_some() && row.target_key() == key),
        );
        let mut measured = rows.iter().filter_map(|row| Some((*row, row.about.lock.as_ref()?)));
        let facts = match (measured.next(), target) {
            (Some((row, first)), Some(target)) => {
                let mut facts = measured.fold(first.clone(), |all, (_, next)| widest(all, next));
                before.inspect(|before| keep_unmeasured(&mut facts, before, row));
                // A policy is kept among the guards, and an attempt that a flag asked for may not
                // run again.
                let is_usual = |id: &String| {
                    let mut all = project.attempts.iter().filter(|it| it.id == *id && !it.policy);
                    all.any(|attempt| plan::is_usual(project, target, attempt))
                };
                facts.0.entry(Kind::Blocked).or_default().retain(is_usual);
                facts
            }
            _ if rows.iter().any(|row| row.status == Status::Sourced) => Facts::unmeasured(),
            // A new target that this run did not reach must not pass as accepted.
            _ if old.is_some()
                && before.is_none()
                && rows.iter().all(|row| !row.about.optional) =>
            {
                continue;
            }
            _ => before.cloned().unwrap_or_else(Facts::unmeasured),
        };
        let earlier = old.into_iter().flat_map(|old| &old.reasons);
        let (mut reasons, mut gained) =
            (Vec::new(), before.map(|it| gains(it, &facts)).unwrap_or_default());
        for reason in earlier.filter(|reason| reason.target == *key && lasts(reason, &facts)) {
            let gain = Gain { kind: reason.kind, name: reason.name.clone() };
            let is_renewed = why.is_some()
                && (gained.contains(&gain)
                    || !rows.is_empty() && reason.expires.is_some_and(|day| day < today));
            if is_renewed { _ = gained.insert(gain) } else { reasons.push(reason.clone()) }
        }
        for (Gain { kind, name }, why) in gained.into_iter().filter_map(|gain| Some((gain, why?))) {
            let (target, reason, expires) = (key.clone(), why.reason.clone(), why.expires);
            reasons.push(Reason { target, kind, name, reason, expires });
        }
        lock.reasons.extend(reasons);
        lock.targets.insert(key.clone(), facts);
        lock.left_out.extend(
            (!selector::allows(project.own.chosen_targets.as_deref(), key)).then(|| key.clone()),
        );
    }
    lock
}
