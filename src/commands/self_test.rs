//! `matrix self-test`: the rules against their recorded examples, and the drift logic. No runtime.

use super::print;
use crate::exit::Exit;
use crate::judge::{drift, rules};
use crate::load::{self, Request};
use crate::model::attempt::{Attempt, Example};
use crate::model::results::{Cell, Results, Row};
use crate::model::target::{Posture, Target};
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
        let scope = plan::scope(
            &Target::new("example", Posture::new(), attempt.origin.clone()),
            &project.settings,
        )
        .with("token", "token");
        checks.extend(replay(attempt, &scope));
    }
    checks.extend(DRIFT_CASES.iter().flat_map(|(verdict, expected, exits)| {
        [false, true]
            .into_iter()
            .zip(exits)
            .map(|(strict, exit)| drift_case(*verdict, *expected, strict, *exit))
    }));
    let failures: String = checks
        .iter()
        .filter_map(|check| check.as_ref().err())
        .map(|failure| format!("FAILED {}\n", printable(failure)))
        .collect();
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
        let wrong = || {
            format!(
                "{}: the {} example {} comes out {}: {}",
                attempt.id, example.verdict, example.facts, cell.verdict, cell.evidence
            )
        };
        if cell.verdict == example.verdict { Ok(()) } else { Err(wrong()) }
    };
    let mut checks: Vec<_> = attempt.examples.iter().map(judge).collect();
    if ![Verdict::Open, Verdict::Blocked]
        .iter()
        .all(|verdict| attempt.examples.iter().any(|example| example.verdict == *verdict))
    {
        let lack = format!("{}: it has no recorded example of both OPEN and BLOCKED", attempt.id);
        if attempt.built_in { checks.push(Err(lack)) } else { print::say(lack) }
    }
    // With no facts at all, as if nothing had been planted or tried, no rule may claim BLOCKED.
    if !attempt.runs_a_program() {
        let silence = rules::replay(
            attempt,
            &Example { verdict: Verdict::Inconclusive, facts: serde_json::json!({}) },
            scope,
        );
        checks.push(if silence.verdict == Verdict::Blocked {
            Err(format!("{}: it is BLOCKED with no evidence at all", attempt.id))
        } else {
            Ok(())
        });
    }
    checks
}

fn drift_case(
    verdict: Verdict,
    expected: Expected,
    strict: bool,
    wanted: Exit,
) -> Result<(), String> {
    let row = Row {
        measured: true,
        attempts: vec![Cell::new("example", verdict, expected, "")],
        ..Row::default()
    };
    let exit = drift::exit(&Results { targets: vec![row], ..Results::default() }, strict);
    if exit == wanted {
        Ok(())
    } else {
        Err(format!("drift: {verdict} where {expected} is expected gives {exit:?}, not {wanted:?}"))
    }
}
