//! The lock that `accept` writes. What a run did not measure stays as it was.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::compare::{Gain, gains};
use super::paths::{Access, access_at};
use super::within::Comparison;
use super::{facts_like, policies, renames};
use crate::model::lock::{EVERYTHING, Facts, Kind, Lock, ReachFact, Reason, SettingFact, VERSION};
use crate::model::project::Project;
use crate::model::results::{Results, Row, Status};
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::{Acceptance, Verdict};
use crate::plan;

/// Whether the target still has what the reason was given for.
pub fn lasts(Reason { kind, name, .. }: &Reason, facts: &Facts) -> bool {
    match kind {
        Kind::Write => access_at(facts, name) >= Access::Write,
        Kind::Read => access_at(facts, name) >= Access::Read,
        Kind::Guards => !facts.has(*kind, name) && !facts.has(Kind::Exact, name),
        // Version 1 has the name alone.
        Kind::Variables => facts
            .starting_with(*kind, name)
            .any(|entry| entry == name || SettingFact::read(entry).key == name),
        // Its earlier value is not kept, so only a person can end the acceptance.
        Kind::Limits => true,
        _ => facts.has(*kind, name),
    }
}

/// `why` is the reason for whatever has become wider.
pub fn updated(
    old: Option<&Lock>,
    project: &Project,
    results: &Results,
    why: Option<&Acceptance>,
    today: Date,
) -> Lock {
    let renamed = old.map(|old| renames::of_targets(old, project, results));
    let old = renamed.as_ref();
    let uncovered = Some(project.own.uncovered.clone());
    let policies = policies::of(project);
    let mut lock = Lock { version: VERSION, uncovered, policies, ..Lock::default() };
    for key in old.iter().flat_map(|old| old.targets.keys()) {
        if project.own.is_unreadable(key) {
            keep(&mut lock, old, key);
        }
    }
    for key in project.own.targets.iter().filter(|key| !project.own.is_unreadable(key)) {
        if !selector::allows_target(project.own.chosen_targets.as_deref(), key) {
            lock.left_out.insert(key.clone());
        }
        let target = project.own_target(key);
        let is_its_row = |row: &&Row| target.is_some() && row.target_key() == key;
        let rows = results.targets.iter().filter(is_its_row).collect();
        let update = Update { key, rows, old, before: old.and_then(|old| old.targets.get(key)) };
        let measured = target.and_then(|target| update.measured_facts(project, target));
        if project.own.held_rows.contains(key) {
            let comparison = target.zip(measured.as_ref());
            let comparison = comparison.and_then(|(it, now)| Comparison::of(it, now, old, results));
            match comparison.and_then(|it| it.reasons_after(why, today)).zip(measured) {
                None => keep(&mut lock, old, key),
                Some((reasons, _)) if reasons.is_empty() => {}
                Some((reasons, facts)) => {
                    lock.reasons.extend(reasons);
                    lock.targets.insert(key.clone(), facts);
                }
            }
            continue;
        }
        let Some(facts) = measured.or_else(|| update.unmeasured_facts()) else { continue };
        lock.reasons.extend(update.reasons(&facts, why, today));
        lock.targets.insert(key.clone(), facts);
    }
    lock
}

fn keep(lock: &mut Lock, old: Option<&Lock>, key: &str) {
    let Some(old) = old else { return };
    lock.reasons.extend(old.reasons.iter().filter(|reason| reason.target == key).cloned());
    if let Some(facts) = old.targets.get(key) {
        lock.targets.insert(key.into(), facts.clone());
    }
}

/// Of one target.
struct Update<'a> {
    key: &'a str,
    /// Several for a fleet, and none if the run left the target out.
    rows: Vec<&'a Row>,
    old: Option<&'a Lock>,
    before: Option<&'a Facts>,
}

impl Update<'_> {
    fn measured_facts(&self, project: &Project, target: &Target) -> Option<Facts> {
        let first = self.rows.iter().find(|row| row.about.lock_v2.is_some())?;
        let all = self.rows.iter().filter_map(|row| row.about.lock_v2.clone());
        let mut facts = all.reduce(widest)?;
        if let Some(before) = self.before.filter(|_| first.measured) {
            keep_unmeasured(&mut facts, before, first);
        }
        // A policy is kept among the guards, and an attempt that a flag asked for may not run again.
        facts.retain(Kind::Blocked, |id| {
            let attempt = project.attempts.iter().find(|attempt| attempt.id == *id);
            attempt.is_some_and(|it| !it.policy && plan::is_usual(project, target, it))
        });
        Some(facts)
    }

    /// None for a new target that this run did not reach, which must not pass as accepted.
    fn unmeasured_facts(&self) -> Option<Facts> {
        if self.rows.iter().any(|row| row.status == Status::Sourced) {
            return Some(Facts::unmeasured());
        }
        if let Some(before) = self.before {
            return Some(before.clone());
        }
        let is_optional = self.rows.iter().any(|row| row.about.optional);
        (self.old.is_none() || is_optional).then(Facts::unmeasured)
    }

    /// What a lock of version 1 could not hold has not become wider.
    fn widenings(&self, facts: &Facts) -> BTreeSet<Gain> {
        let Some(before) = self.before else { return BTreeSet::new() };
        if !before.is_of_version_1() {
            return gains(&renames::of_services(before, facts), facts);
        }
        let rows = self.rows.iter().filter_map(|row| facts_like(before, row));
        rows.flat_map(|now| gains(before, &now)).collect()
    }

    fn reasons(&self, facts: &Facts, why: Option<&Acceptance>, today: Date) -> Vec<Reason> {
        let mut kept: Vec<_> = self.old.iter().flat_map(|old| &old.reasons).collect();
        kept.retain(|reason| reason.target == self.key && lasts(reason, facts));
        let Some(why) = why else { return kept.into_iter().cloned().collect() };

        let mut to_explain = self.widenings(facts);
        if !self.rows.is_empty() {
            let explained = BTreeSet::from_iter(kept.iter().map(|reason| Gain::of_reason(reason)));
            let untried = facts.list(Kind::Untried);
            let untried = untried.map(|name| Gain { kind: Kind::Untried, name: name.into() });
            to_explain.extend(untried.filter(|gain| !explained.contains(gain)));
            let expired =
                kept.iter().filter(|reason| reason.expires.is_some_and(|day| day < today));
            to_explain.extend(expired.map(|reason| Gain::of_reason(reason)));
        }
        kept.retain(|reason| !to_explain.contains(&Gain::of_reason(reason)));
        let mut reasons: Vec<_> = kept.into_iter().cloned().collect();
        for Gain { kind, name } in to_explain {
            let target = self.key.into();
            let reason = why.reason.clone();
            reasons.push(Reason { target, kind, name, reason, expires: why.expires });
        }
        reasons
    }
}

/// What crossed on any node of a fleet has crossed.
pub(super) fn widest(mut all: Facts, next: Facts) -> Facts {
    for Gain { kind, name } in gains(&all, &next) {
        match kind {
            Kind::Guards => all.remove(kind, &name),
            Kind::Limits => {
                all.retain(kind, |limit| SettingFact::read(limit).key != name);
                all.add(kind, next.list(kind).filter(|limit| SettingFact::read(limit).key == name));
            }
            _ => all.insert(kind, name),
        }
    }
    all.retain(Kind::Blocked, |id| next.has(Kind::Blocked, id));
    all
}

fn keep_unmeasured(new: &mut Facts, old: &Facts, row: &Row) {
    let is_settled = |id: &str| {
        row.cell(id)
            .is_some_and(|cell| cell.verdict.is_proved() || cell.verdict == Verdict::Skipped)
    };
    for (&kind, names) in &old.0 {
        for name in names {
            let is_kept = match kind {
                Kind::Unknown => false,
                Kind::Blocked | Kind::Moot => !is_settled(name),
                Kind::Reach | Kind::Stopped => !is_settled(ReachFact::read(name).attempt),
                _ => !new.knows(kind),
            };
            if is_kept {
                new.insert(kind, name);
            }
        }
    }
    // What the old lock knew has been taken over, and so is known.
    let knew_nothing = old.has(Kind::Unknown, EVERYTHING);
    new.retain(Kind::Unknown, |list| knew_nothing || old.has(Kind::Unknown, list));
    new.0.retain(|_, names| !names.is_empty());
}
