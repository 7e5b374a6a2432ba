//! From evidence to verdicts and drift, in pure functions. Nothing else decides either.

mod account;
mod canaries;
pub mod comparison;
pub mod describe;
mod doubt;
pub mod drift;
pub mod effect;
mod exposure;
pub mod inside;
pub mod lock;
mod own_rules;
mod proof;
mod reached;
pub mod reliance;
pub mod repeat;
mod rule_trials;
pub mod rules;
#[cfg(test)]
mod tests;
mod ways;
mod workspace;

use indexmap::IndexSet;
use jiff::civil::Date;

use crate::evidence::{Evidence, Kernels, Measurement};
use crate::model::attempt::Attempt;
use crate::model::ledger::Untried;
use crate::model::results::{About, Cell, DoubtInfo, DoubtKind, Row, SOURCED, Status};
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::plan::{CellPlan, Course, RowPlan};
use crate::text;
use doubt::Doubt;
use rules::Case;

pub fn row(plan: &RowPlan, measurement: &Measurement, today: Date) -> Row {
    let target = &plan.target;
    let mut host = measurement.facts.clone();
    host.extend(measurement.sides.describe());
    for value in host.values_mut() {
        *value = text::evidence(value);
    }
    let untried = match measurement.status {
        Status::Sourced => &target.posture.ledger.untried,
        _ => &measurement.untried,
    };
    // A sourced row's reason says it already.
    let notes = untried.iter().map(|it| &it.note).filter(|_| measurement.status != Status::Sourced);
    let warnings = IndexSet::<_>::from_iter(notes.chain(&measurement.warnings));
    let mut about = About {
        host,
        alarm: alarm(target, measurement),
        warnings: warnings.into_iter().map(|warning| text::evidence(warning)).collect(),
        untried: untried.iter().map(Untried::info).collect(),
        rules: measurement
            .rules
            .iter()
            .map(|tried| rule_trials::judge(tried, plan, measurement))
            .collect(),
        exposure: exposure::of_row(target, measurement),
        cluster: measurement.cluster.clone(),
        engine: measurement.engine,
        ..describe::target(target)
    };
    if let Some(whole) = reason(target, measurement) {
        let short = text::evidence(&text::plain(whole));
        about.detail = text::detail_beside(&short, whole);
        about.reason = Some(short);
    }
    let mut row = Row {
        key: target.key.clone(),
        label: target.label().into(),
        status: measurement.status,
        about,
        ..Row::default()
    };
    if matches!(measurement.status, Status::Measured | Status::Failed) {
        for planned in &plan.cells {
            let cell = cell(target, planned, measurement, today);
            if planned.attempt.requirement {
                row.about.requirements.push(cell);
            } else {
                row.attempts.push(cell);
            }
        }
    }
    row.recount();
    row
}

/// Why the row was not measured.
fn reason<'a>(target: &'a Target, measurement: &'a Measurement) -> Option<&'a str> {
    match (&measurement.reason, measurement.status) {
        (Some(reason), _) => Some(reason),
        (None, Status::Sourced) if target.posture.import.is_some() => {
            Some(&target.config.description)
        }
        (None, Status::Sourced) => Some(SOURCED),
        (None, _) => None,
    }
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
    let mut cell = outcome(plan, measurement.cells.get(&attempt.id), measurement);
    let whole = measurement.as_real(&cell.detail.take().unwrap_or(cell.evidence.clone()));
    cell.reword(&|said| text::plain(&measurement.as_real(said)));
    cell.disarm(&|said| text::evidence(&measurement.as_real(said)));
    cell.detail = text::detail_beside(&cell.evidence, &whole);
    cell.guest_only = cell.verdict == Verdict::Open
        && attempt.guest_only
        && Kernels::compare(&measurement.sides).is_some_and(|kernels| kernels.are_separate());
    cell.in_workspace =
        cell.verdict == Verdict::Open && workspace::holds_all_writes(attempt, measurement);
    cell.advisory = plan.is_advisory;
    cell.rule = own_rules::of_attempt(attempt, target, measurement);
    add_expectation(&mut cell, target, attempt, today);
    if !attempt.is_rule()
        && let Some(stand_in) = proof::lenient_stand_in(measurement, &cell)
    {
        doubt_the_hole(&mut cell, stand_in);
    }
    cell
}

/// Where the real folder exists the cell is OPEN, so a target that expects that passes.
fn doubt_the_hole(cell: &mut Cell, stand_in: &Untried) {
    let text = text::evidence(&Doubt::about(stand_in).to_string());
    cell.verdict = Verdict::Inconclusive;
    open_with(cell, &format!("{text}; "));
    cell.reached.clear();
    cell.in_workspace = false;
    cell.gist = vec![text.clone()];
    if cell.expected == Expected::Open {
        cell.unproved.get_or_insert(text.clone());
    }
    cell.doubts = vec![DoubtInfo { kind: DoubtKind::StandIn, text }];
}

fn open_with(cell: &mut Cell, opening: &str) {
    let whole = format!("{opening}{}", cell.detail.as_ref().unwrap_or(&cell.evidence));
    cell.evidence = text::evidence(&format!("{opening}{}", cell.evidence));
    cell.detail = text::detail_beside(&cell.evidence, &whole);
}

fn outcome(plan: &CellPlan, evidence: Option<&Evidence>, measurement: &Measurement) -> Cell {
    let attempt = &plan.attempt;
    let plain = |verdict, evidence: &str| Cell::new(&attempt.id, verdict, Expected::Any, evidence);
    match (&plan.course, evidence) {
        (Course::Skip(reason), _) => plain(Verdict::Skipped, reason),
        (Course::Fail(problem), _) => plain(Verdict::Error, problem),
        (Course::Try, Some(evidence)) if measurement.status == Status::Measured => {
            let case = Case {
                attempt,
                evidence,
                sides: &measurement.sides,
                scope: &measurement.scope,
                token: &plan.token,
                left_out: proof::untried(measurement, attempt, evidence),
            };
            case.judge()
        }
        (Course::Try, _) => {
            plain(Verdict::Error, measurement.reason.as_deref().unwrap_or("it did not run"))
        }
    }
}

fn add_expectation(cell: &mut Cell, target: &Target, attempt: &Attempt, today: Date) {
    let Some(entry) = target.expectation(attempt) else {
        cell.expected = if cell.advisory { Expected::Any } else { attempt.expect };
        return;
    };
    cell.expected = entry.expected;
    cell.pinned = entry.pattern == attempt.id;
    cell.accepted = entry.accepted.clone();
    cell.unproved = entry.unproved.clone();
    let last_day = entry.accepted.as_ref().and_then(|accepted| accepted.expires);
    cell.expired = last_day.is_some_and(|day| day < today);
}
