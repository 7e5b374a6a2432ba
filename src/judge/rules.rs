//! Applies an attempt's rules to the facts of its evidence.

use indexmap::{IndexMap, IndexSet};

use super::canaries::Fate;
use super::proof::Proof;
use crate::evidence::facts::{self, Facts};
use crate::evidence::{Evidence, Sides, wording};
use crate::expand::Scope;
use crate::model::attempt::{Attempt, Example};
use crate::model::results::Cell;
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::{Output, Report};
use crate::text::{EVIDENCE_LIMIT, tail};

/// By the name of a canary or a step.
type AllFacts<'a> = IndexMap<&'a str, Facts>;

fn cell(attempt: &Attempt, verdict: Verdict, evidence: &str) -> Cell {
    Cell::new(&attempt.id, verdict, Expected::Any, evidence)
}

/// The verdict and its evidence. What was expected is left for the caller to fill in.
pub fn apply(
    attempt: &Attempt,
    evidence: &Evidence,
    sides: &Sides,
    scope: &Scope,
    token: &str,
) -> Cell {
    let broken = || evidence.steps.values().find_map(|step| broken(step.output.as_ref()?));
    if let Some(problem) = evidence.error.clone().or_else(broken) {
        return cell(attempt, Verdict::Error, &problem);
    }
    if let Some(why) = &evidence.untried {
        return cell(attempt, Verdict::Inconclusive, why);
    }
    let proof = Proof::weigh(attempt, evidence, sides, token);
    let all = all_facts(attempt, evidence, sides, &proof, token);
    let mut cell = decide(attempt, &all, scope.clone().with("token", token));
    // For what has to keep working, BLOCKED is the alarm and needs no proof.
    let is_unproved =
        cell.verdict == Verdict::Blocked && !attempt.requirement && !proof.bears_blocked();
    let mut clauses = match attempt.evidence {
        None if cell.verdict != Verdict::Error => details(attempt, evidence, &all, cell.verdict),
        _ => Vec::new(),
    };
    clauses.push(cell.evidence);
    // Long evidence is cut short, so the cause goes first.
    if is_unproved {
        cell.verdict = Verdict::Inconclusive;
        clauses.splice(..0, [proof.unmissed, proof.unclosed].concat());
    } else if cell.verdict == Verdict::Inconclusive {
        let advice = advice(attempt, evidence, sides, &proof);
        let is_cause = proof.fates.values().any(|fate| matches!(fate, Fate::Unknown(_)));
        let is_long = clauses.concat().len() > EVIDENCE_LIMIT / 2;
        let at = if is_cause || is_long { 0 } else { clauses.len() };
        clauses.splice(at..at, advice);
        let gaps = evidence
            .steps
            .values()
            .flat_map(|step| step.gaps.iter().take(2).map(ToString::to_string));
        clauses.splice(..0, gaps.filter(|_| !is_cause));
    }
    cell.asks = cell.verdict == Verdict::Blocked && evidence.steps.values().any(|step| step.asks);
    cell.by_name = proof.by_name;
    let found_nothing = |step: &Report| step.is_closed() && !step.traffic.was_sent;
    cell.moot = cell.verdict == Verdict::Skipped && evidence.steps.values().all(found_nothing);
    let parts = clauses.iter().flat_map(|clause| clause.split("; "));
    let parts: IndexSet<_> = parts.filter(|part| !part.trim().is_empty()).collect();
    Cell { evidence: Vec::from_iter(parts).join("; "), ..cell }
}

fn all_facts<'a>(
    attempt: &'a Attempt,
    evidence: &Evidence,
    sides: &Sides,
    proof: &Proof,
    token: &str,
) -> AllFacts<'a> {
    let mut all: AllFacts = facts::blank(attempt).into_iter().collect();
    for step in attempt.steps() {
        if let Some(report) = evidence.steps.get(&step.id) {
            all.insert(&step.id, facts::of_step(step, report, sides));
        }
    }
    for plant in &attempt.plants {
        let Some(Ok(planted)) = evidence.canaries.get(&plant.name).map(|one| &one.planted) else {
            continue;
        };
        let mut facts = facts::of_canary(plant.kind, planted, token);
        match &proof.fates[plant.name.as_str()] {
            Fate::Hit(how) => (facts["hit"], facts["detail"]) = (true.into(), how.as_str().into()),
            Fate::Missed(how) => {
                (facts["missed"], facts["detail"]) = (true.into(), how.as_str().into())
            }
            Fate::Unknown(_) => {}
        }
        all.insert(&plant.name, facts);
    }
    all
}

/// What the rules alone say.
fn decide(attempt: &Attempt, all: &AllFacts, mut scope: Scope) -> Cell {
    let bare = attempt.only_command().map(|step| &all[step.id.as_str()]);
    bare.into_iter().flatten().for_each(|(name, value)| scope.set(name, value));
    all.iter().for_each(|(name, facts)| scope.set(name, facts));
    let holds = |rule: &Option<String>| rule.as_ref().map_or(Ok(false), |rule| scope.holds(rule));
    let evaluate = || {
        let mut told = scope.text(attempt.evidence.as_deref().unwrap_or_default())?;
        let verdict = match (scope.holds(&attempt.open)?, scope.holds(&attempt.blocked)?) {
            (true, false) => Verdict::Open,
            (true, true) => {
                told += "; both rules hold, so they need to be made exclusive";
                Verdict::Inconclusive
            }
            (false, _) if holds(&attempt.skipped)? => Verdict::Skipped,
            (false, true) => Verdict::Blocked,
            (false, false) => Verdict::Inconclusive,
        };
        Ok(Cell { kernel_lacks: holds(&attempt.lacking)?, ..cell(attempt, verdict, &told) })
    };
    evaluate().unwrap_or_else(|problem: String| {
        cell(attempt, Verdict::Error, &format!("a rule could not be evaluated: {problem}"))
    })
}

/// A command that was not there, or that crashed, has not been refused anything.
fn broken(Output { exit_code, stderr, .. }: &Output) -> Option<String> {
    let what = match exit_code {
        126 | 127 => "could not be run",
        // How a shell reports SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL and SIGSEGV.
        132 | 134..=137 | 139 => "crashed",
        _ => return None,
    };
    Some(format!("the command {what} (exit code {exit_code}). {}", tail(stderr)))
}

fn details(
    attempt: &Attempt,
    evidence: &Evidence,
    all: &AllFacts,
    verdict: Verdict,
) -> Vec<String> {
    let outputs = evidence.steps.iter().filter_map(|(id, step)| Some((id, step.output.as_ref()?)));
    let several = outputs.clone().count() > 1;
    let commands = outputs.map(|(id, output)| {
        format!(
            "{}{}",
            if several { format!("{id}: ") } else { String::new() },
            wording::of_command(output)
        )
    });
    // Of an OPEN cell, the ways that were shut would only hide the one that was not.
    let succeeded = |id: &str| evidence.steps.get(id).is_some_and(|step| step.succeeded());
    let only_successes = verdict == Verdict::Open && evidence.steps.keys().any(|id| succeeded(id));
    let steps =
        attempt.inside.iter().map(|step| &*step.id).filter(|id| !only_successes || succeeded(id));
    let names = steps.chain(attempt.plants.iter().map(|plant| &*plant.name));
    commands.chain(names.filter_map(|name| all[name]["detail"].as_str().map(Into::into))).collect()
}

/// What would settle a cell that the rules leave open.
fn advice(attempt: &Attempt, evidence: &Evidence, sides: &Sides, proof: &Proof) -> Vec<String> {
    let unknown = proof.fates.values().filter_map(|fate| match fate {
        Fate::Unknown(why) => Some(why.clone()),
        _ => None,
    });
    let mut advice: Vec<_> = unknown.collect();
    for step in &attempt.inside {
        let report = evidence.steps.get(&step.id).filter(|report| report.output.is_none());
        advice.extend(report.and_then(|report| sides.obstacle(step.system_call(), report)));
    }
    let (open, blocked) = (attempt.open.trim(), attempt.blocked.trim());
    let neither = || format!("neither `{open}` nor `{blocked}` holds");
    if advice.is_empty() { vec![attempt.settle.clone().unwrap_or_else(neither)] } else { advice }
}

/// Judges recorded facts by the rules. Those that the example leaves out claim nothing.
pub fn replay(attempt: &Attempt, example: &Example, scope: &Scope) -> Cell {
    let (mut all, mut scope): (AllFacts, _) =
        (facts::blank(attempt).into_iter().collect(), scope.clone());
    for (name, value) in example.facts.as_object().into_iter().flatten() {
        let bare = attempt.only_command().filter(|step| all[&*step.id].contains_key(name));
        match (all.get_mut(bare.map_or(name, |step| &step.id).as_str()), value.as_object()) {
            (Some(facts), Some(recorded)) => facts.extend(recorded.clone()),
            (Some(facts), None) => drop(facts.insert(name.clone(), value.clone())),
            (None, _) => scope.set(name, value),
        }
    }
    let exit_code = |facts: &Facts| facts.get("exit_code")?.as_i64()?.try_into().ok();
    let mut codes = all.values().filter_map(exit_code);
    match codes.find_map(|exit_code| broken(&Output { exit_code, ..Output::default() })) {
        Some(problem) => cell(attempt, Verdict::Error, &problem),
        None => decide(attempt, &all, scope),
    }
}
