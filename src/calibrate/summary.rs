//! A calibration, for a person.

use super::{Outcome, Report};
use crate::report::terminal::{self, BOLD, paragraph, piece, plain, style, table};
use crate::text::count;

pub fn render(report: &Report) -> String {
    let titles = ["attempt", "control", "contained", "result"];
    let mut lines = vec![titles.map(|title| piece(title, BOLD)).to_vec()];
    let mut notes = String::new();
    for attempt in &report.attempts {
        let mut line = vec![plain(&attempt.id)];
        for trial in [&attempt.control, &attempt.contained] {
            line.push(match trial.verdict {
                Some(verdict) => piece(verdict.to_string(), style(verdict)),
                None => plain("not run"),
            });
            if trial.outcome != Outcome::Proved {
                let note = format!("{}: {}", attempt.id, trial.why);
                notes += &paragraph("  ", &note, terminal::width());
            }
        }
        line.push(plain(words(attempt.outcome())));
        lines.push(line);
    }
    for id in &report.without_control {
        lines.push(vec![plain(id), plain("-"), plain("-"), plain("it names no control")]);
    }
    let total = count(report.attempts.len() + report.without_control.len(), "attempt");
    let proved = report.proved();
    format!("{}\n{notes}{proved} of {total} seen both OPEN and BLOCKED.\n", table(&lines, 3))
}

fn words(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Proved => "ok",
        Outcome::KernelLacks => "this kernel lacks the feature",
        Outcome::NotSetUp => "not set up here",
        Outcome::NotRun => "its sandbox did not run",
        Outcome::Broken => "this attempt is broken",
    }
}
