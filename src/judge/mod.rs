//! Rules and drift, as pure functions: from what was seen to the results.

pub mod comparison;
pub mod drift;
pub mod effect;
pub mod reliance;
pub mod repeat;
pub mod rules;
mod sides;

use jiff::civil::Date;
use serde_json::Value;

use crate::model::attempt::Attempt;
use crate::model::keys;
use crate::model::observation::Measurement;
use crate::model::origin::Origin;
use crate::model::results::{About, AttemptInfo, Cell, Location, Row, SettingInfo, Status};
use crate::model::target::{Posture, Target};
use crate::model::verdict::{Expected, Verdict};
use crate::plan::{CellPlan, Course, RowPlan};
use crate::text;

pub fn row(plan: &RowPlan, measurement: &Measurement, today: Date) -> Row {
    let (target, config) = (&plan.target, &plan.target.config);
    let has_cells = matches!(measurement.status, Status::Measured | Status::Failed);
    let cells = |requirement: bool| {
        let planned =
            plan.cells.iter().filter(|cell| has_cells && cell.attempt.requirement == requirement);
        planned.map(|planned| cell(target, planned, measurement, today)).collect()
    };
    let mut host = measurement.facts.clone();
    host.extend(sides::describe(&measurement.sides));
    host.values_mut().for_each(|value| *value = text::evidence(value));
    let sourced = (measurement.status == Status::Sourced)
        .then_some("described from documents, and not measured");
    let about = About {
        reason: measurement.reason.as_deref().or(sourced).map(text::evidence),
        install: config.install.clone(),
        optional: config.optional,
        notes: config.notes.clone(),
        backend: config.backend.name(),
        technology: config.technology.clone(),
        description: config.description.clone(),
        sources: config.source.clone(),
        location: location(&target.origin),
        settings: settings(&target.posture),
        host,
        warnings: measurement.warnings.iter().map(|warning| text::evidence(warning)).collect(),
        requirements: cells(true),
        ..About::default()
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

fn cell(target: &Target, plan: &CellPlan, measurement: &Measurement, today: Date) -> Cell {
    let attempt = &plan.attempt;
    let plain = |verdict, evidence: &str| Cell::new(&attempt.id, verdict, Expected::Any, evidence);
    let mut cell = match (&plan.course, measurement.observations.get(&attempt.id)) {
        (Course::Skip(reason), _) => plain(Verdict::Skipped, reason),
        (Course::Fail(problem), _) => plain(Verdict::Error, problem),
        (Course::Try, Some((observation, scope))) if measurement.status == Status::Measured => {
            rules::apply(attempt, &sides::compare(attempt, observation, &measurement.sides), scope)
        }
        (Course::Try, _) => {
            plain(Verdict::Error, measurement.reason.as_deref().unwrap_or("it did not run"))
        }
    };
    let expectation = target.expectation(attempt);
    cell.evidence = text::evidence(&cell.evidence);
    cell.expected = expectation.map_or(attempt.expect, |entry| entry.expected);
    cell.pinned = expectation.is_some_and(|entry| entry.pattern == attempt.id);
    cell.accepted = expectation.and_then(|entry| entry.accepted.clone());
    cell.expired = cell
        .accepted
        .as_ref()
        .and_then(|accepted| accepted.expires)
        .is_some_and(|last_day| last_day < today);
    cell.guest_only = cell.verdict == Verdict::Open
        && attempt.guest_only
        && sides::Kernels::compare(&measurement.sides)
            .is_some_and(|kernels| kernels.are_separate());
    cell
}

fn location(origin: &Origin) -> Option<Location> {
    origin
        .source
        .path
        .as_ref()
        .map(|_| Location { file: origin.source.name.clone(), line: origin.line() })
}

pub fn settings(posture: &Posture) -> indexmap::IndexMap<String, SettingInfo> {
    let shaping = posture.iter().filter(|(name, _)| {
        !keys::DESCRIPTIVE.iter().any(|key| key.name == **name)
            && keys::find(name).is_some_and(|key| key.kind != keys::Kind::Raw)
    });
    // Results get published, and variables are where secrets live.
    let shown = |name: &str, value: &Value| {
        value
            .as_object()
            .filter(|_| name == "environment")
            .map_or_else(|| value.clone(), |variables| variables.keys().cloned().collect())
    };
    shaping
        .map(|(name, setting)| {
            (
                (*name).to_owned(),
                SettingInfo {
                    value: shown(name, &setting.value),
                    location: location(&setting.origin),
                },
            )
        })
        .collect()
}

pub fn describe(attempt: &Attempt) -> AttemptInfo {
    let as_written = |(name, setting): (&&str, &crate::model::target::Setting)| {
        let written =
            setting.origin.source.text.get(setting.origin.span.clone()).unwrap_or_default();
        format!("{name} = {}", written.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let control = attempt.control.iter().flat_map(|control| {
        control
            .extends
            .iter()
            .map(|name| format!("extends = \"{name}\""))
            .chain(control.posture.iter().map(as_written))
    });
    let taken_away = attempt.remedies.iter().flat_map(|remedy| &remedy.unset);
    let set = attempt.remedies.iter().flat_map(|remedy| remedy.posture.keys());
    let depends_on: indexmap::IndexSet<_> = taken_away.chain(set).collect();
    AttemptInfo {
        depends_on: depends_on.into_iter().map(|key| (*key).to_owned()).collect(),
        id: attempt.id.clone(),
        family: attempt.family().into(),
        proves: attempt.proves.clone(),
        method: attempt.method.trim().into(),
        severity: attempt.severity,
        fix: attempt.fix.trim().into(),
        tags: attempt.tags.clone(),
        requirement: attempt.requirement,
        open: attempt.open.trim().into(),
        blocked: attempt.blocked.trim().into(),
        control: control.collect(),
        control_needs: attempt.control.as_ref().and_then(|control| control.needs.clone()),
    }
}
