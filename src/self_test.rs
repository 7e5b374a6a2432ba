//! The rules against their recorded examples, and the drift logic. It needs no runtime.

use crate::exit::Exit;
use crate::expand::Scope;
use crate::judge::{drift, rules};
use crate::model::attempt::{Attempt, Example};
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::results::{Cell, Results, Row};
use crate::model::target::Target;
use crate::model::verdict::Expected::{Any, Blocked, Open};
use crate::model::verdict::{Expected, Verdict};
use crate::plan;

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

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failures: Vec<String>,
    /// What a user's attempt lacks, and a built-in one would have to have.
    pub remarks: Vec<String>,
}

pub fn run(project: &Project) -> Tally {
    let mut tally = Tally::default();
    for attempt in &project.attempts {
        let target = Target::new("example", Posture::default(), attempt.origin.clone());
        tally.replay(attempt, &plan::scope(&target, &project.settings).with("token", "token"));
    }
    for (verdict, expected, [lenient, strict]) in DRIFT_CASES {
        tally.drift(*verdict, *expected, false, *lenient);
        tally.drift(*verdict, *expected, true, *strict);
    }
    tally
}

impl Tally {
    fn check(&mut self, holds: bool, otherwise: String) {
        if holds {
            self.passed += 1;
        } else {
            self.failures.push(otherwise);
        }
    }

    fn replay(&mut self, attempt: &Attempt, scope: &Scope) {
        let id = &attempt.id;
        for example @ Example { verdict, facts } in &attempt.examples {
            let cell = rules::replay(attempt, example, scope);
            let seen = format!("{}. {}", cell.verdict, cell.evidence);
            let wrong = format!("{id}: the {verdict} example {facts} comes out {seen}");
            self.check(cell.verdict == *verdict, wrong);
        }
        let has = |verdict| attempt.examples.iter().any(|example| example.verdict == verdict);
        if !has(Verdict::Open) || !has(Verdict::Blocked) {
            let list = if attempt.built_in { &mut self.failures } else { &mut self.remarks };
            list.push(format!("{id}: it has no recorded example of both OPEN and BLOCKED"));
        }
        // With no facts at all, as if nothing had been planted or tried, no rule may claim BLOCKED.
        if !attempt.runs_a_program() {
            let nothing = Example { verdict: Verdict::Inconclusive, facts: serde_json::json!({}) };
            let is_sound = rules::replay(attempt, &nothing, scope).verdict != Verdict::Blocked;
            self.check(is_sound, format!("{id}: it is BLOCKED with no evidence at all"));
        }
    }

    fn drift(&mut self, verdict: Verdict, expected: Expected, strict: bool, wanted: Exit) {
        let attempts = vec![Cell::new("example", verdict, expected, "")];
        let targets = vec![Row { measured: true, attempts, ..Row::default() }];
        let exit = drift::exit(&Results { targets, ..Results::default() }, strict);
        let wrong =
            format!("drift: {verdict} where {expected} is expected gives {exit:?}, not {wanted:?}");
        self.check(exit == wanted, wrong);
    }
}
