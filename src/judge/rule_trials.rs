//! What each of an agent's settings was seen to let out, or to keep in.

use super::own_rules;
use crate::evidence::wording::{self, Length};
use crate::evidence::{Measurement, RuleTrial, ToolTries};
use crate::model::results::RuleInfo;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::text;

pub fn judge(trial: &RuleTrial, target: &Target, measurement: &Measurement) -> RuleInfo {
    let ToolTries { report, left_to } = &trial.tries;
    let verdict = if report.succeeded() {
        Verdict::Open
    } else if report.is_complete() && left_to.is_empty() {
        Verdict::Blocked
    } else {
        Verdict::Inconclusive
    };
    let said = |length| {
        let mut said = match verdict {
            Verdict::Open => wording::successes(report, length),
            _ => wording::failures(report, length),
        };
        if verdict == Verdict::Inconclusive {
            let deciders = measurement.untried.iter().filter(|it| left_to.contains(&it.name));
            said.extend(deciders.map(|untried| untried.note.clone()));
        }
        measurement.as_real(&said.join("; "))
    };
    let evidence = text::evidence(&text::plain(&said(Length::Short)));
    let rule = match (&trial.denied, target.config.agent()) {
        (Some(denial), Some(agent)) => Some(own_rules::of_denial(denial, agent, measurement)),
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
