//! Holds a row against its baseline, with the comparison that holds a target against the lock.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::compare::{Gain, all_gains, gains};
use super::facts::{OWN_NETWORK, WAY_OUT};
use super::paths::{Access, access_at};
use super::{widening, wording};
use crate::causes;
use crate::model::lock::{Facts, Kind, Lock, Reason, SettingFact};
use crate::model::project::Project;
use crate::model::results::{Cell, Change, DoubtKind, Excess, Results, Row, Status};
use crate::model::target::Target;
use crate::model::verdict::{Acceptance, Expected, Verdict};

/// Gives each row what its baseline lets it expect. One that cannot be compared has failed.
pub fn expect(project: &Project, results: &mut Results) {
    let is_baseline = |row: &&Row| project.target(&row.key).is_some_and(|it| it.is_baseline);
    let baselines = Vec::from_iter(results.targets.iter().filter(is_baseline).cloned());
    for row in results.targets.iter_mut().filter(|row| row.measured || row.about.lock_v2.is_some())
    {
        let Some(target) = project.target(row.target_key()) else { continue };
        let Some(key) = target.baseline() else { continue };
        let baseline = baselines.iter().find(|baseline| baseline.key == *key && baseline.measured);
        let Some(baseline) = baseline else {
            fail(row, format!("its baseline {key} was not measured"));
            continue;
        };
        if row.about.lock_v2.is_none() || baseline.about.lock_v2.is_none() {
            fail(row, format!("what crosses its boundary, or that of {key}, was not found out"));
            continue;
        }
        if let Some(kind) = known_of_only_one(row, baseline) {
            fail(row, format!("its `{}` cannot be compared with those of {key}", kind.key()));
            continue;
        }
        for cell in &mut row.attempts {
            let attempt = project.attempts.iter().find(|attempt| attempt.id == cell.id);
            let Some(attempt) = attempt.filter(|attempt| !attempt.policy) else { continue };
            if target.expectation(attempt).is_none() {
                follow(cell, baseline.cell(&cell.id));
            } else if (cell.verdict, cell.expected) == (Verdict::Blocked, Expected::Open) {
                cell.advisory = true;
            }
        }
    }
}

fn fail(row: &mut Row, reason: String) {
    row.status = Status::Failed;
    row.attempts.clear();
    row.about.requirements.clear();
    row.about.lock_v2 = None;
    row.about.reason = Some(crate::text::evidence(&reason));
    row.recount();
}

/// Sockets and pipes are left out, since each is compared as a path too.
fn known_of_only_one(row: &Row, baseline: &Row) -> Option<Kind> {
    let (own, other) = (row.about.lock_v2.as_ref()?, baseline.about.lock_v2.as_ref()?);
    let kinds = [Kind::Namespaces, Kind::Capabilities, Kind::CapabilitiesInReach, Kind::Filter];
    kinds.into_iter().find(|kind| own.knows(*kind) != other.knows(*kind))
}

/// `theirs` is the same cell of the baseline. A surprise there is the baseline's to report.
fn follow(cell: &mut Cell, theirs: Option<&Cell>) {
    let is_allowed = theirs.is_some_and(|theirs| match theirs.verdict {
        Verdict::Open => theirs.is_hole(),
        // It is OPEN in any folder that has what it mounts.
        Verdict::Inconclusive if theirs.doubt(DoubtKind::StandIn).is_some() => true,
        Verdict::Inconclusive => theirs.expected == Expected::Open,
        Verdict::Blocked | Verdict::Skipped | Verdict::Error => false,
    });
    match (cell.verdict, theirs) {
        (Verdict::Open, _) if is_allowed || cell.guest_only => cell.expected = Expected::Open,
        (Verdict::Inconclusive, _) if is_allowed => cell.expected = Expected::Any,
        (Verdict::Inconclusive, Some(theirs)) if theirs.verdict == Verdict::Inconclusive => {
            cell.expected = theirs.expected;
            cell.unproved = cell.unproved.take().or(theirs.unproved.clone());
        }
        (Verdict::Open, _) if !cell.advisory => cell.expected = Expected::Blocked,
        _ => {}
    }
}

/// Before there is a lock, a baseline that is only written down is the policy, holes and all.
pub fn take_as_written(project: &Project, results: &mut Results) {
    for row in &mut results.targets {
        let Some(target) = project.target(&row.key).filter(|it| it.is_baseline) else { continue };
        let is_someones_sandbox = target.posture.import.is_some() || target.posture.agent.is_some();
        if is_someones_sandbox || !target.expectations.is_empty() {
            continue;
        }
        for cell in &mut row.attempts {
            let is_rule = project.attempts.iter().any(|it| it.id == cell.id && it.policy);
            if !is_rule && cell.verdict == Verdict::Open {
                cell.expected = Expected::Open;
            } else if !is_rule && cell.doubt(DoubtKind::StandIn).is_some() {
                cell.expected = Expected::Any;
            }
        }
    }
}

/// Whatever a row has that its baseline lacks, and that no reason in the lock covers.
pub fn excesses(
    lock: Option<&Lock>,
    project: &Project,
    results: &Results,
    today: Date,
) -> Vec<Change> {
    let mut changes = Vec::new();
    for row in &results.targets {
        let Some(target) = project.target(row.target_key()) else { continue };
        let Some(now) = &row.about.lock_v2 else { continue };
        let lock = lock.filter(|_| project.own_target(&target.key).is_some());
        let Some(comparison) = Comparison::of(target, now, lock, results) else { continue };
        let Some(baseline) = project.target(comparison.baseline_key) else { continue };
        for gain in comparison.unexcused(&comparison.reasons_on(today)) {
            changes.push(comparison.change(row, &gain, baseline, project));
        }
    }
    changes
}

/// A row and its baseline, both as they were measured in this run.
pub struct Comparison<'a> {
    target: &'a Target,
    baseline_key: &'a str,
    baseline: Facts,
    now: Facts,
    /// What the row had when its exceptions were accepted, and their reasons.
    locked: Option<Facts>,
    reasons: Vec<Reason>,
}

impl<'a> Comparison<'a> {
    /// None unless the target has a baseline that was measured.
    pub fn of(
        target: &'a Target,
        now: &Facts,
        lock: Option<&Lock>,
        results: &Results,
    ) -> Option<Self> {
        let baseline_key = target.baseline()?;
        let row = results.measured().find(|row| row.key == *baseline_key)?;
        let baseline = comparable(row.about.lock_v2.as_ref()?);
        let mut now = comparable(now);
        // A service that is not measured may have what the baseline has.
        now.retain(Kind::Privileges, |entry| {
            of_neighbour(entry).is_none_or(|grant| !allows_neighbour(&baseline, grant))
        });
        let mut reasons = Vec::from_iter(lock.iter().flat_map(|lock| &lock.reasons));
        reasons.retain(|reason| reason.target == target.key);
        Some(Self {
            target,
            baseline_key,
            baseline,
            now,
            locked: lock.and_then(|lock| lock.targets.get(&target.key)).map(comparable),
            reasons: reasons.into_iter().cloned().collect(),
        })
    }

    fn reasons_on(&self, today: Date) -> Vec<Reason> {
        let mut reasons = self.reasons.clone();
        reasons.retain(|reason| reason.expires.is_none_or(|day| day >= today));
        reasons
    }

    /// An exception holds for what was accepted, and not for a limit that has risen since.
    fn unexcused(&self, reasons: &[Reason]) -> BTreeSet<Gain> {
        let mut wider = gains(&self.baseline_with(reasons), &self.now);
        if let Some(locked) = &self.locked {
            wider.extend(gains(locked, &self.now));
        }
        let beyond = all_gains(&self.baseline, &self.now);
        wider.retain(|gain| match Access::of(gain.kind) {
            Some(access) => access > access_at(&self.baseline, &gain.name),
            None => beyond.contains(gain),
        });
        wider
    }

    fn baseline_with(&self, reasons: &[Reason]) -> Facts {
        let mut facts = self.baseline.clone();
        for Reason { kind, name, .. } in reasons {
            match kind {
                Kind::Guards => {
                    facts.remove(Kind::Guards, name);
                    facts.remove(Kind::Exact, name);
                }
                Kind::Limits => facts.retain(*kind, |limit| SettingFact::read(limit).key != name),
                _ => facts.insert(*kind, name),
            }
        }
        facts
    }

    /// The reasons that the lock is to have for the row. None if it needs one that `why` does not
    /// give, and so has to stay as it was.
    pub fn reasons_after(mut self, why: Option<&Acceptance>, today: Date) -> Option<Vec<Reason>> {
        let mut reasons = self.reasons_on(today);
        // One gain may stand for others, which come to light once it has its reason.
        loop {
            let unexcused = self.unexcused(&reasons);
            self.locked = None;
            if unexcused.is_empty() {
                break;
            }
            let Acceptance { reason, expires } = why?;
            let before = reasons.clone();
            reasons.retain(|old| !unexcused.contains(&Gain::of_reason(old)));
            for Gain { kind, name } in unexcused {
                let (target, reason) = (self.target.key.clone(), reason.clone());
                reasons.push(Reason { target, kind, name, reason, expires: *expires });
            }
            if reasons == before {
                break;
            }
        }
        for reason in reasons.clone() {
            let others = Vec::from_iter(reasons.iter().filter(|it| **it != reason).cloned());
            if self.unexcused(&others).is_empty() {
                reasons = others;
            }
        }
        Some(reasons)
    }

    fn change(&self, row: &Row, gain: &Gain, baseline: &Target, project: &Project) -> Change {
        let Self { target, baseline_key, .. } = self;
        let mut what = wording::sentence(gain, &wording::BEYOND, &self.baseline, &self.now);
        let reason = self.reasons.iter().find(|reason| Gain::of_reason(reason) == *gain);
        match reason.map(|reason| reason.expires) {
            Some(Some(day)) => what += &format!(", beyond what was accepted until {day}"),
            Some(None) => what += ", beyond what was accepted",
            None => {}
        }
        let suspects = &wording::suspects(gain);
        let of_a_pod = causes::pod::Excess { kind: gain.kind, name: &gain.name, suspects };
        let mend = causes::baseline::mend(target, baseline, row.about.engine, suspects, project)
            .or_else(|| causes::pod::mend(row, target, baseline, &of_a_pod, project));
        let of_an_agent = causes::agent::baseline::mend(target, baseline, gain.kind, &gain.name);
        let location = mend.as_ref().and_then(|mend| mend.location.clone());
        let location = location.or_else(|| of_an_agent.as_ref()?.location.clone());
        let location = location.or_else(|| wording::location(gain, target));
        let otherwise = match of_an_agent {
            Some(mend) => mend.fix,
            None if wording::has_a_line_of_its_own(gain, target) => "remove it".into(),
            None => String::new(),
        };
        let excess = Excess {
            what: crate::text::evidence(&what),
            key: mend.as_ref().map(|mend| mend.key.into()),
            fix: mend.map_or(otherwise, |mend| mend.fix),
        };
        let text = format!("is not within {baseline_key}: it {what}");
        Change {
            kind: Some(gain.kind),
            excess: Some(excess),
            ..widening(&target.key, &text, location)
        }
    }
}

/// Without the names that a file gives its own services and networks.
fn comparable(facts: &Facts) -> Facts {
    let mut plain = facts.clone();
    plain.clear(Kind::Services);
    for kind in [Kind::Privileges, Kind::Exact, Kind::Parts] {
        plain.clear(kind);
        plain.add(kind, facts.list(kind).filter_map(without_networks_name));
    }
    if plain.has(Kind::Privileges, WAY_OUT) {
        plain.insert(Kind::Privileges, OWN_NETWORK);
    }
    plain
}

/// None for an entry that another says as well.
fn without_networks_name(entry: &str) -> Option<String> {
    if let Some(grant) = of_neighbour(entry) {
        let owner = entry.strip_suffix(grant)?;
        return Some(owner.to_owned() + &without_networks_name(grant)?);
    }
    let SettingFact { key, value } = SettingFact::read(entry);
    if key == "networks" {
        return Some(OWN_NETWORK.into());
    }
    let Some(rest) = key.strip_prefix("network ") else { return Some(entry.into()) };
    match rest.split_once(": ") {
        None => Some("a network".into()),
        Some((_, "not internal")) => None,
        // These make it a network that others are on.
        Some((_, "external" | "name")) => Some(entry.into()),
        Some((_, what)) if value.is_empty() => Some(format!("a network: {what}")),
        Some((_, what)) => Some(format!("a network: {what} = {value}")),
    }
}

/// What the entry grants, if it is about another service of the file.
fn of_neighbour(entry: &str) -> Option<&str> {
    Some(entry.strip_prefix("service ")?.split_once(": ")?.1)
}

fn allows_neighbour(baseline: &Facts, grant: &str) -> bool {
    let mut allowed = baseline.list(Kind::Privileges);
    allowed.any(|entry| entry == grant || of_neighbour(entry) == Some(grant))
}
