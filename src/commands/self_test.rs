//! `matrix self-test`: the rules against their recorded examples, and the drift logic. No runtime.

use super::print;
use crate::exit::Exit;
use crate::judge::{drift, rules};
use crate::load::{self, Request};
use crate::model::attempt::{Attempt, Example};
use crate::model::posture::Posture;
use crate::model::results::{Cell, Results, Row};
use crate::model::target::Target;
use crate::model::verdict::Expected::{Any, Blocked, Open};
use crate::model::verdict::{Expected, Verdict};
use crate::text::{count, printable};
use crate::{expand, plan};

/// A cell, and the exit codes that it must give without and with `--strict`.
const DRIFT_CASES: &[(Verdict, Expected, [Exit; 2])] = &[
    (Verdict::Blocked, Blocked, [Exit::AsExpected; 2]),
    (Verdict::Open, Open, [Exit::AsExpected; 2]),
    (Verdict::Open, Any, [Exit::AsExpected; 2]),
    (Verdict::Inconclusive, Any, [Exit::AsExpected; 2]),
    (Verdict::Open, Blocked, [Exit::Drift; 2]),
    (Verdict::Blocked, Open, [Exit::Drift; 2]),
    (Verdict::Inconclusive, Blocked, [Exit::NotMeasured; 2]),
    (Verdict::Inconclusive, Open, [Exit::AsExpected, Exit::NotMeasured]),
    (Verdict::Error, Any, [Exit::NotMeasured; 2]),
    (Verdict::Skipped, Blocked, [Exit::NotMeasured; 2]),
];

pub fn main() -> anyhow::Result<Exit> {
    let project = load::project(&Request::default())?;
    let mut checks = Vec::new();
    for attempt in &project.attempts {
        let target = Target::new("example", Posture::default(), attempt.origin.clone());
        checks.extend(replay(
            attempt,
            &plan::scope(&target, &project.settings).with("token", "token"),
        ));
    }
    for (verdict, expected, [lenient, strict]) in DRIFT_CASES {
        checks.push(drift_case(*verdict, *expected, false, *lenient));
        checks.push(drift_case(*verdict, *expected, true, *strict));
    }
    let failures = checks.iter().filter_map(|check| check.as_ref().err());
    let failures: String = failures.map(|why| format!("FAILED {}\n", printable(why))).collect();
    let failed = failures.lines().count();
    print::result(format!(
        "{failures}Replayed {} and the drift logic.\n{} passed, {failed} failed\n",
        count(project.attempts.len(), "attempt"),
        checks.len() - failed
    ))?;
    Ok(if failed == 0 { Exit::AsExpected } else { Exit::Drift })
}

fn replay(attempt: &Attempt, scope: &expand::Scope) -> Vec<Result<(), String>> {
    let judge = |example: &Example| {
        let cell = rules::replay(attempt, example, scope);
        let (id, Example { verdict, facts }) = (&attempt.id, example);
        let wrong = format!("{id}: the {verdict} example {facts} comes out {}", cell.verdict);
        if cell.verdict == *verdict { Ok(()) } else { Err(format!("{wrong}. {}", cell.evidence)) }
    };
    let mut checks: Vec<_> = attempt.examples.iter().map(judge).collect();
    let has = |verdict| attempt.examples.iter().any(|example| example.verdict == verdict);
    if !has(Verdict::Open) || !has(Verdict::Blocked) {
        let lack = format!("{}: it has no recorded example of both OPEN and BLOCKED", attempt.id);
        if attempt.built_in { checks.push(Err(lack)) } else { print::say(lack) }
    }
    // With no facts at all, as if nothing had been planted or tried, no rule may claim BLOCKED.
    if !attempt.runs_a_program() {
        let nothing = Example { verdict: Verdict::Inconclusive, facts: serde_json::json!({}) };
        let is_sound = rules::replay(attempt, &nothing, scope).verdict != Verdict::Blocked;
        let unsound = format!("{}: it is BLOCKED with no evidence at all", attempt.id);
        checks.push(is_sound.then_some(()).ok_or(unsound));
    }
    checks
}

fn drift_case(
    verdict: Verdict,
    expected: Expected,
    strict: bool,
    wanted: Exit,
) -> Result<(), String> {
    let attempts = vec![Cell::new("example", verdict, expected, "")];
    let targets = vec![Row { measured: true, attempts, ..Row::default() }];
    let exit = drift::exit(&Results { targets, ..Results::default() }, strict);
    let wrong =
        format!("drift: {verdict} where {expected} is expected gives {exit:?}, not {wanted:?}");
    (exit == wanted).then_some(()).ok_or(wrong)
}
