//! What each of an agent's settings was seen to let out, or to keep in.

use super::own_rules;
use crate::evidence::{Measurement, RuleTrial, ToolTries, wording};
use crate::model::results::RuleInfo;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::text::evidence;

pub fn judge(trial: &RuleTrial, target: &Target, measurement: &Measurement) -> RuleInfo {
    let ToolTries { report, left_to } = &trial.tries;
    let verdict = if report.succeeded() {
        Verdict::Open
    } else if report.is_complete() && left_to.is_empty() {
        Verdict::Blocked
    } else {
        Verdict::Inconclusive
    };
    let mut said = match verdict {
        Verdict::Open => wording::successes(report),
        _ => wording::failures(report),
    };
    if verdict == Verdict::Inconclusive {
        let deciders = measurement.untried.iter().filter(|it| left_to.contains(&it.name));
        said.extend(deciders.map(|untried| untried.note.clone()));
    }
    let rule = match (&trial.denied, target.config.agent()) {
        (Some(denial), Some(agent)) => Some(own_rules::of_denial(denial, agent, measurement)),
        _ => None,
    };
    RuleInfo {
        rule,
        setting: evidence(&trial.setting.text()),
        location: trial.setting.origin.location(),
        kind: trial.kind,
        verdict,
        evidence: evidence(&measurement.as_real(&said.join("; "))),
    }
}
