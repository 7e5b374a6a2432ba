//! From evidence to verdicts and drift, in pure functions. Nothing else decides either.

mod canaries;
pub mod comparison;
pub mod describe;
pub mod drift;
pub mod effect;
mod exposure;
pub mod lock;
mod proof;
pub mod reliance;
pub mod repeat;
pub mod rules;
#[cfg(test)]
mod tests;

use jiff::civil::Date;

use crate::evidence::{Kernels, Measurement};
use crate::model::results::{About, Cell, Row, SOURCED, Status};
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::plan::{CellPlan, Course, RowPlan};
use crate::text;

/// It follows an option's name, at the start of a cell's evidence.
pub const IGNORED: &str = "was ignored, and could open this";

pub fn row(plan: &RowPlan, measurement: &Measurement, today: Date) -> Row {
    let target = &plan.target;
    let has_cells = matches!(measurement.status, Status::Measured | Status::Failed);
    let cells = |requirement: bool| {
        let planned =
            plan.cells.iter().filter(|cell| has_cells && cell.attempt.requirement == requirement);
        planned.map(|planned| cell(target, planned, measurement, today)).collect()
    };
    let mut host = measurement.facts.clone();
    host.extend(measurement.sides.describe());
    host.values_mut().for_each(|value| *value = text::evidence(value));
    let sourced =
        (measurement.status == Status::Sourced).then_some(if target.posture.import.is_some() {
            &target.config.description
        } else {
            SOURCED
        });
    let about = About {
        reason: measurement.reason.as_deref().or(sourced).map(text::evidence),
        host,
        alarm: alarm(target, measurement),
        warnings: measurement.warnings.iter().map(|warning| text::evidence(warning)).collect(),
        exposure: exposure::of_row(target, measurement),
        requirements: cells(true),
        ..describe::target(target)
    };
    let mut row = Row {
        key: target.key.clone(),
        label: target.label().into(),
        status: measurement.status,
        attempts: cells(false),
        about,
        ..Row::default()
    };
    row.recount();
    row
}

fn alarm(target: &Target, measurement: &Measurement) -> Option<String> {
    let label = &target.config.agent().filter(|agent| agent.asks_for_sandbox)?.definition.label;
    let cause = match measurement.unconfined.as_deref()? {
        "" => "It gave no warning. One invalid value in a settings file is enough for that.".into(),
        said => format!("It said: {said}"),
    };
    Some(text::evidence(&format!(
        "The settings ask for a sandbox, but {label} runs its commands with none. {cause}"
    )))
}

fn cell(target: &Target, plan: &CellPlan, measurement: &Measurement, today: Date) -> Cell {
    let attempt = &plan.attempt;
    let plain = |verdict, evidence: &str| Cell::new(&attempt.id, verdict, Expected::Any, evidence);
    let mut cell = match (&plan.course, measurement.cells.get(&attempt.id)) {
        (Course::Skip(reason), _) => plain(Verdict::Skipped, reason),
        (Course::Fail(problem), _) => plain(Verdict::Error, problem),
        (Course::Try, Some(evidence)) if measurement.status == Status::Measured => {
            rules::apply(attempt, evidence, &measurement.sides, &measurement.scope, &plan.token)
        }
        (Course::Try, _) => {
            plain(Verdict::Error, measurement.reason.as_deref().unwrap_or("it did not run"))
        }
    };
    let is_claim = cell.verdict == Verdict::Blocked && !attempt.requirement;
    if let Some(option) = proof::ignored(measurement, attempt).filter(|_| is_claim) {
        cell.verdict = Verdict::Inconclusive;
        cell.evidence.insert_str(0, &format!("`{option}` {IGNORED}; "));
    }
    let expectation = target.expectation(attempt);
    cell.evidence = text::evidence(&measurement.as_real(&cell.evidence));
    cell.advisory = plan.is_advisory;
    let usual = if plan.is_advisory { Expected::Any } else { attempt.expect };
    cell.expected = expectation.map_or(usual, |entry| entry.expected);
    cell.pinned = expectation.is_some_and(|entry| entry.pattern == attempt.id);
    cell.accepted = expectation.and_then(|entry| entry.accepted.clone());
    cell.unproved = expectation.and_then(|entry| entry.unproved.clone());
    cell.expired = cell
        .accepted
        .as_ref()
        .and_then(|accepted| accepted.expires)
        .is_some_and(|last_day| last_day < today);
    cell.guest_only = cell.verdict == Verdict::Open
        && attempt.guest_only
        && Kernels::compare(&measurement.sides).is_some_and(|kernels| kernels.are_separate());
    cell
}
