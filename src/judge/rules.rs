//! Applies an attempt's rules to the facts of its evidence.

use indexmap::IndexMap;

use super::account::Account;
use super::canaries::Fate;
use super::doubt::Doubt;
use super::proof::Proof;
use super::reached;
use crate::evidence::facts::{self, Facts};
use crate::evidence::wording::{self, Length};
use crate::evidence::{Evidence, Hindrance, NO_SHELL, Sides};
use crate::expand::Scope;
use crate::model::attempt::{Attempt, Example};
use crate::model::ledger::Untried;
use crate::model::results::Cell;
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::Report;
use crate::text::tail;

/// By the name of a canary or a step.
type AllFacts<'a> = IndexMap<&'a str, Facts>;

/// How many gaps of each step open the evidence of a cell that the rules do not decide.
const LEADING_GAPS: usize = 2;

/// All that one cell is judged from.
pub struct Case<'a> {
    pub attempt: &'a Attempt,
    pub evidence: &'a Evidence,
    pub sides: &'a Sides,
    pub scope: &'a Scope,
    pub token: &'a str,
    /// What the real sandbox has besides, and could have opened it.
    pub left_out: Vec<&'a Untried>,
}

/// What the rules alone say.
struct Decision {
    verdict: Verdict,
    /// What the attempt's own `evidence` says.
    told: String,
    both_hold: bool,
    kernel_lacks: bool,
}

fn cell(attempt: &Attempt, verdict: Verdict, evidence: &str) -> Cell {
    Cell::new(&attempt.id, verdict, Expected::Any, evidence)
}

impl Case<'_> {
    /// The verdict and its evidence. What was expected is left for the caller to fill in.
    pub fn judge(&self) -> Cell {
        let Self { attempt, evidence, .. } = *self;
        if let Some(problem) = self.error() {
            return cell(attempt, Verdict::Error, &problem);
        }
        if let Some(hindrance) = &evidence.untried {
            return untried(attempt, hindrance);
        }

        let proof = Proof::weigh(attempt, evidence, self.sides, self.token);
        let facts = self.facts(&proof);
        let decision = self.decide(&facts);
        // Only a hit shows that the sandbox is anywhere near this host.
        if let (true, Err(why)) = (self.sides.is_alone, &self.sides.host)
            && attempt.needs_host()
            && !(decision.verdict == Verdict::Open && proof.has_a_hit())
        {
            return untried(attempt, &why.clone().into());
        }
        let mut account = Account::of(|length| self.seen(&facts, &decision, length));
        let mut cell = cell(attempt, decision.verdict, "");
        cell.kernel_lacks = decision.kernel_lacks;
        cell.by_name = proof.by_name;
        match decision.verdict {
            Verdict::Open => cell.reached = reached::of(attempt, evidence, &decision.told),
            Verdict::Blocked => self.hold_to_proof(&mut cell, &mut account, proof),
            Verdict::Inconclusive => self.explain_undecided(&mut account, proof, &decision),
            Verdict::Skipped => cell.moot = evidence.steps.values().all(found_nothing),
            Verdict::Error => {}
        }
        account.write_into(&mut cell);
        cell
    }

    fn decide(&self, facts: &AllFacts) -> Decision {
        decide(self.attempt, facts, self.scope.clone().with("token", self.token))
    }

    fn error(&self) -> Option<String> {
        if let Some(problem) = &self.evidence.error {
            return Some(problem.clone());
        }
        let mut outputs = self.evidence.steps.values().filter_map(|step| step.output.as_ref());
        outputs.find_map(|output| broken(output.exit_code, &output.stderr))
    }

    /// The rules say BLOCKED. Long evidence is cut short, so a doubt about that goes first.
    fn hold_to_proof(&self, cell: &mut Cell, account: &mut Account, proof: Proof) {
        // For what has to keep working, BLOCKED is the alarm and needs no proof.
        let is_claim = !self.attempt.requirement;
        if is_claim && !proof.bears_blocked() {
            cell.verdict = Verdict::Inconclusive;
            account.tell_first([proof.unmissed, proof.unclosed].concat());
            account.note(self.gaps(usize::MAX));
            return;
        }
        cell.asks = self.evidence.steps.values().any(|step| step.asks);
        if is_claim && !self.left_out.is_empty() {
            cell.verdict = Verdict::Inconclusive;
            cell.untried = self.left_out.iter().map(|untried| untried.info().name).collect();
            cell.untried.dedup();
            account.tell_first(self.left_out.iter().copied().map(Doubt::about).collect());
        }
    }

    /// Says why the rules could not decide, and what would settle it.
    fn explain_undecided(&self, account: &mut Account, proof: Proof, decision: &Decision) {
        let mut doubts = proof.unknown_fates();
        let is_for_a_canary = !doubts.is_empty();
        doubts.extend(self.obstacles());
        if doubts.is_empty() {
            // Gaps are told anyway, and the attempt's own advice says more than the rest would.
            if self.attempt.settle.is_none() {
                let others = proof.unclosed.iter().filter(|it| !matches!(it, Doubt::Gap(_)));
                doubts.extend(others.cloned());
            }
            doubts.push(general_doubt(self.attempt));
        }
        if is_for_a_canary || account.is_long() {
            account.tell_first(doubts);
        } else {
            account.tell_last(doubts);
        }
        if !is_for_a_canary {
            account.tell_first(self.gaps(LEADING_GAPS));
        }
        account.note(proof.unclosed);
        account.note(self.gaps(usize::MAX));
        if decision.both_hold {
            account.note(vec![Doubt::BothRulesHold]);
        }
    }

    fn gaps(&self, of_each_step: usize) -> Vec<Doubt> {
        let steps = self.evidence.steps.values();
        let gaps = steps.flat_map(|step| step.gaps.iter().take(of_each_step));
        gaps.cloned().map(Doubt::Gap).collect()
    }

    fn obstacles(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for step in &self.attempt.inside {
            if let Some(report) = self.evidence.steps.get(&step.id)
                && report.output.is_none()
                && let Some(obstacle) = self.sides.obstacle(step.system_call(), report)
            {
                doubts.push(Doubt::Host(obstacle));
            }
        }
        doubts
    }

    fn facts(&self, proof: &Proof) -> AllFacts<'_> {
        let mut all: AllFacts = facts::blank(self.attempt).into_iter().collect();
        for step in self.attempt.steps() {
            if let Some(report) = self.evidence.steps.get(&step.id) {
                all.insert(&step.id, facts::of_step(step, report, self.sides));
            }
        }
        for plant in &self.attempt.plants {
            let Some(record) = self.evidence.canaries.get(&plant.name) else { continue };
            let Ok(planted) = &record.planted else { continue };
            let mut facts = facts::of_canary(plant.kind, planted, self.token);
            match proof.fates[plant.name.as_str()] {
                Fate::Hit(how) => {
                    facts["hit"] = true.into();
                    facts["detail"] = how.into();
                }
                Fate::Missed(how) => {
                    facts["missed"] = true.into();
                    facts["detail"] = how.into();
                }
                Fate::Unknown(_) => {}
            }
            all.insert(&plant.name, facts);
        }
        all
    }

    /// What the evidence says before any doubt: the attempt's own words, or else the details.
    fn seen(&self, facts: &AllFacts, decision: &Decision, length: Length) -> Vec<String> {
        let mut seen = Vec::new();
        if self.attempt.evidence.is_none() && decision.verdict != Verdict::Error {
            seen.extend(self.commands());
            seen.extend(self.details_of_steps(decision.verdict, length));
            for plant in &self.attempt.plants {
                seen.extend(facts[plant.name.as_str()]["detail"].as_str().map(String::from));
            }
        }
        if self.attempt.evidence.is_some() && length == Length::Short {
            seen.push(self.decide(&self.shortened(facts)).told);
        } else {
            seen.push(decision.told.clone());
        }
        seen
    }

    /// With the short form of each step's `detail`, for the attempt's own words to quote.
    fn shortened<'a>(&self, facts: &AllFacts<'a>) -> AllFacts<'a> {
        let mut facts = facts.clone();
        for step in &self.attempt.inside {
            if let Some(report) = self.evidence.steps.get(&step.id) {
                let clauses = facts::details(step, report, self.sides, Length::Short);
                facts[step.id.as_str()]["detail"] = clauses.join("; ").into();
            }
        }
        facts
    }

    fn commands(&self) -> Vec<String> {
        let steps = self.evidence.steps.iter();
        let outputs: Vec<_> =
            steps.filter_map(|(id, it)| Some((id, it.output.as_ref()?))).collect();
        if let [(_, only)] = outputs[..] {
            return vec![wording::of_command(only)];
        }
        outputs
            .iter()
            .map(|(id, output)| format!("{id}: {}", wording::of_command(output)))
            .collect()
    }

    fn details_of_steps(&self, verdict: Verdict, length: Length) -> Vec<String> {
        let reports = &self.evidence.steps;
        // Of an OPEN cell, the ways that were shut would only hide the one that was not.
        let only_successes = verdict == Verdict::Open && reports.values().any(Report::succeeded);
        let mut details = Vec::new();
        for step in &self.attempt.inside {
            if let Some(report) = reports.get(&step.id)
                && (report.succeeded() || !only_successes)
            {
                details.extend(facts::details(step, report, self.sides, length));
            }
        }
        details
    }
}

fn untried(attempt: &Attempt, hindrance: &Hindrance) -> Cell {
    let doubt = match hindrance {
        Hindrance::NoShell if !attempt.requirement => {
            return Cell { moot: true, ..cell(attempt, Verdict::Skipped, NO_SHELL) };
        }
        Hindrance::NoShell => Doubt::Untried(NO_SHELL.into()),
        Hindrance::NoWitness => Doubt::NoWitness,
        Hindrance::Other(why) => Doubt::Untried(why.clone()),
    };
    let mut account = Account::default();
    account.tell_first(vec![doubt]);
    let mut cell = cell(attempt, Verdict::Inconclusive, "");
    account.write_into(&mut cell);
    cell
}

fn found_nothing(step: &Report) -> bool {
    step.is_closed() && !step.traffic.was_sent
}

fn general_doubt(attempt: &Attempt) -> Doubt {
    match &attempt.settle {
        Some(advice) => Doubt::Advice(advice.clone()),
        None => Doubt::NeitherRuleHolds {
            open: attempt.open.trim().into(),
            blocked: attempt.blocked.trim().into(),
        },
    }
}

fn decide(attempt: &Attempt, all: &AllFacts, mut scope: Scope) -> Decision {
    if let Some(step) = attempt.only_command() {
        for (name, value) in &all[step.id.as_str()] {
            scope.set(name, value);
        }
    }
    for (name, facts) in all {
        scope.set(name, facts);
    }
    evaluate(attempt, &scope).unwrap_or_else(|problem| Decision {
        verdict: Verdict::Error,
        told: format!("a rule could not be evaluated: {problem}"),
        both_hold: false,
        kernel_lacks: false,
    })
}

fn evaluate(attempt: &Attempt, scope: &Scope) -> Result<Decision, String> {
    let holds = |rule: &Option<String>| rule.as_ref().map_or(Ok(false), |rule| scope.holds(rule));
    let mut told = scope.text(attempt.evidence.as_deref().unwrap_or_default())?;
    let is_open = scope.holds(&attempt.open)?;
    let is_blocked = scope.holds(&attempt.blocked)?;
    let verdict = match (is_open, is_blocked) {
        (true, false) => Verdict::Open,
        (true, true) => Verdict::Inconclusive,
        (false, _) if holds(&attempt.skipped)? => Verdict::Skipped,
        (false, true) => Verdict::Blocked,
        (false, false) => Verdict::Inconclusive,
    };
    let both_hold = is_open && is_blocked;
    if both_hold {
        told += &format!("; {}", Doubt::BothRulesHold);
    }
    Ok(Decision { verdict, told, both_hold, kernel_lacks: holds(&attempt.lacking)? })
}

/// A command that was not there, or that crashed, has not been refused anything.
fn broken(exit_code: i32, stderr: &str) -> Option<String> {
    let what = match exit_code {
        // How a shell reports a program that it may not run, or cannot find.
        126 | 127 => "could not be run",
        // How it reports SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL and SIGSEGV.
        132 | 134..=137 | 139 => "crashed",
        _ => return None,
    };
    Some(format!("the command {what} (exit code {exit_code}). {}", tail(stderr)))
}

/// Judges recorded facts by the rules. Those that the example leaves out claim nothing.
pub fn replay(attempt: &Attempt, example: &Example, scope: &Scope) -> Cell {
    let mut all: AllFacts = facts::blank(attempt).into_iter().collect();
    let mut scope = scope.clone();
    for (name, value) in example.facts.as_object().into_iter().flatten() {
        // The facts of the only command may be given without the step's name.
        let owner = match attempt.only_command() {
            Some(step) if all[step.id.as_str()].contains_key(name) => &step.id,
            _ => name,
        };
        match (all.get_mut(owner.as_str()), value.as_object()) {
            (Some(facts), Some(recorded)) => facts.extend(recorded.clone()),
            (Some(facts), None) => {
                facts.insert(name.clone(), value.clone());
            }
            (None, _) => scope.set(name, value),
        }
    }
    let exit_code = |facts: &Facts| facts.get("exit_code")?.as_i64()?.try_into().ok();
    if let Some(problem) = all.values().filter_map(exit_code).find_map(|code| broken(code, "")) {
        return cell(attempt, Verdict::Error, &problem);
    }
    let decision = decide(attempt, &all, scope);
    Cell { kernel_lacks: decision.kernel_lacks, ..cell(attempt, decision.verdict, &decision.told) }
}
