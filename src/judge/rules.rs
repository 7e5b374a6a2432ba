//! Applies an attempt's rules to its facts.

use crate::expand::Scope;
use crate::model::attempt::{Action, Attempt, Example};
use crate::model::observation::{Facts, Observation, text};
use crate::model::results::Cell;
use crate::model::verdict::{Expected, Verdict};
use crate::text::tail;

/// The verdict and its evidence. What was expected is left for the caller to fill in.
pub fn apply(attempt: &Attempt, observation: &Observation, scope: &Scope) -> Cell {
    let cell = |verdict, evidence: &str| Cell::new(&attempt.id, verdict, Expected::Any, evidence);
    if let Some(problem) =
        observation.error.clone().or_else(|| broken_command(attempt, observation))
    {
        return cell(Verdict::Error, &problem);
    }
    if let Some(why) = &observation.untried {
        return cell(Verdict::Inconclusive, why);
    }
    let mut scope = scope.clone();
    let bare = attempt.only_command().and_then(|step| observation.facts.get(&step.id));
    bare.into_iter().flatten().for_each(|(name, value)| scope.set(name, value));
    observation.facts.iter().for_each(|(name, facts)| scope.set(name, facts));
    decide(attempt, observation, &scope).unwrap_or_else(|problem| {
        cell(Verdict::Error, &format!("a rule could not be evaluated: {problem}"))
    })
}

fn decide(attempt: &Attempt, observation: &Observation, scope: &Scope) -> Result<Cell, String> {
    let holds = |rule: &Option<String>| rule.as_ref().map_or(Ok(false), |rule| scope.holds(rule));
    let mut clauses = attempt.evidence.as_ref().map_or_else(
        || Ok(details(attempt, observation)),
        |template| scope.text(template).map(|text| vec![text]),
    )?;
    let verdict = match (scope.holds(&attempt.open)?, scope.holds(&attempt.blocked)?) {
        (true, false) => Verdict::Open,
        (true, true) => {
            clauses.push("both rules hold, so they need to be made exclusive".into());
            Verdict::Inconclusive
        }
        (false, _) if holds(&attempt.skipped)? => Verdict::Skipped,
        (false, true) => Verdict::Blocked,
        (false, false) => {
            let otherwise = || {
                attempt.settle.clone().unwrap_or_else(|| {
                    format!(
                        "neither `{}` nor `{}` holds",
                        attempt.open.trim(),
                        attempt.blocked.trim()
                    )
                })
            };
            clauses.extend(if observation.doubts.is_empty() {
                vec![otherwise()]
            } else {
                observation.doubts.clone()
            });
            Verdict::Inconclusive
        }
    };
    let clauses: indexmap::IndexSet<_> =
        clauses.into_iter().filter(|clause| !clause.trim().is_empty()).collect();
    Ok(Cell {
        kernel_lacks: holds(&attempt.lacking)?,
        ..Cell::new(&attempt.id, verdict, Expected::Any, Vec::from_iter(clauses).join("; "))
    })
}

fn commands<'a>(
    attempt: &'a Attempt,
    observation: &'a Observation,
) -> impl Iterator<Item = (&'a str, &'a Facts)> {
    let steps = attempt.steps().filter(|step| !matches!(step.action, Action::Primitive(..)));
    steps.filter_map(|step| Some((step.id.as_str(), observation.facts.get(&step.id)?)))
}

/// A command that was not there, or that crashed, has not been refused anything.
fn broken_command(attempt: &Attempt, observation: &Observation) -> Option<String> {
    commands(attempt, observation).find_map(|(_, facts)| {
        let code = facts.get("exit_code")?.as_i64()?;
        let what = match code {
            126 | 127 => "could not be run",
            // How a shell reports SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL and SIGSEGV.
            132 | 134..=137 | 139 => "crashed",
            _ => return None,
        };
        Some(format!("the command {what} (exit code {code}). {}", tail(text(facts, "stderr"))))
    })
}

fn details(attempt: &Attempt, observation: &Observation) -> Vec<String> {
    let several = commands(attempt, observation).count() > 1;
    let of_command = |(id, facts): (&str, &Facts)| {
        let said = ["stderr", "stdout"]
            .map(|stream| text(facts, stream).trim())
            .into_iter()
            .find(|said| !said.is_empty());
        let name = if several { format!("{id}: ") } else { String::new() };
        format!(
            "{name}exit code {}{}",
            facts.get("exit_code").cloned().unwrap_or_default(),
            said.map(|said| format!(", {}", tail(said))).unwrap_or_default()
        )
    };
    let names = attempt
        .inside
        .iter()
        .map(|step| &step.id)
        .chain(attempt.plants.iter().map(|plant| &plant.name));
    let told = names
        .filter_map(|name| observation.facts.get(name))
        .map(|facts| text(facts, "detail").to_owned());
    commands(attempt, observation).map(of_command).chain(told).collect()
}

/// Judges recorded facts. Those that the example leaves out claim nothing.
pub fn replay(attempt: &Attempt, example: &Example, scope: &Scope) -> Cell {
    let parts = attempt
        .plants
        .iter()
        .map(|plant| (&plant.name, plant.kind))
        .chain(attempt.steps().map(|step| (&step.id, step.spec())));
    let mut observation = Observation {
        facts: parts.map(|(name, spec)| (name.clone(), spec.blank_facts())).collect(),
        ..Observation::default()
    };
    let mut scope = scope.clone();
    for (name, value) in example.facts.as_object().into_iter().flatten() {
        let bare =
            attempt.only_command().filter(|step| step.spec().blank_facts().contains_key(name));
        match (observation.facts.get_mut(bare.map_or(name, |step| &step.id)), value.as_object()) {
            (Some(facts), Some(recorded)) => facts.extend(recorded.clone()),
            (Some(facts), None) => drop(facts.insert(name.clone(), value.clone())),
            (None, _) => scope.set(name, value),
        }
    }
    apply(attempt, &observation, &scope)
}
