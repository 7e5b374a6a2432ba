//! What each of an agent's settings was seen to let out, or to keep in.

use super::own_rules;
use crate::evidence::wording::{self, Length};
use crate::evidence::{Measurement, RuleTrial, ToolTries};
use crate::model::results::{Cell, OwnRule, RuleInfo};
use crate::model::verdict::Verdict;
use crate::plan::RowPlan;
use crate::text;

pub fn judge(trial: &RuleTrial, plan: &RowPlan, measurement: &Measurement) -> RuleInfo {
    let ToolTries { report, left_to } = &trial.tries;
    let mut doubts = Vec::new();
    let verdict = if report.succeeded() {
        Verdict::Open
    } else if !report.is_complete() || !left_to.is_empty() {
        let deciders = measurement.untried.iter().filter(|it| left_to.contains(&it.name));
        doubts.extend(deciders.map(|untried| untried.note.clone()));
        Verdict::Inconclusive
    } else if let Some(cell) = unproved_cell(trial, plan, measurement) {
        doubts = if cell.gist.is_empty() { vec![cell.evidence] } else { cell.gist };
        Verdict::Inconclusive
    } else {
        Verdict::Blocked
    };
    let said = |length| {
        let seen = match verdict {
            Verdict::Open => wording::successes(report, length),
            _ => wording::failures(report, length),
        };
        measurement.as_real(&[seen, doubts.clone()].concat().join("; "))
    };
    let evidence = text::evidence(&text::plain(&said(Length::Short)));
    let rule = match (&trial.denied, plan.target.config.agent()) {
        (Some(denial), Some(agent)) => {
            Some(OwnRule { asks: report.asks, ..own_rules::of_denial(denial, agent, measurement) })
        }
        _ => None,
    };
    RuleInfo {
        rule,
        setting: text::evidence(&trial.setting.text()),
        location: trial.setting.origin.location(),
        kind: trial.kind,
        verdict,
        detail: text::detail_beside(&evidence, &said(Length::Whole)),
        evidence,
    }
}

/// Reports say that a denial holds, so it needs all that BLOCKED does. Each cell that tries the
/// denials is judged as if this were the only one. None if one of them is BLOCKED then.
fn unproved_cell(trial: &RuleTrial, plan: &RowPlan, measurement: &Measurement) -> Option<Cell> {
    trial.denied.as_ref()?;
    let mut unproved = None;
    for planned in &plan.cells {
        let Some(evidence) = measurement.cells.get(&planned.attempt.id) else { continue };
        let Some(step) = &evidence.step_of_denials else { continue };
        let mut alone = evidence.clone();
        alone.steps.insert(step.clone(), trial.tries.report.clone());
        alone.left_to.clone_from(&trial.tries.left_to);
        let cell = super::outcome(planned, Some(&alone), measurement);
        if cell.verdict == Verdict::Blocked {
            return None;
        }
        unproved = Some(cell);
    }
    unproved
}
