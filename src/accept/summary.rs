//! What `accept` is accepting, the worst first.

use std::cmp::Reverse;

use super::cells::{Record, Records};
use crate::model::attempt::Severity;
use crate::model::lock::Kind;
use crate::model::results::{Cell, Change, Results};
use crate::model::verdict::Verdict;
use crate::report::terminal::{self, paragraph, section};
use crate::text::unbraced;

/// None unless the cell is a hole. One that reaches only a guest's kernel counts least.
fn severity(results: &Results, cell: &Cell) -> Option<Severity> {
    if cell.verdict != Verdict::Open {
        return None;
    }
    let attempt = results.attempt(&cell.id)?;
    Some(if cell.guest_only { Severity::Low } else { attempt.severity })
}

pub fn is_critical(results: &Results, cell: &Cell) -> bool {
    severity(results, cell) == Some(Severity::Critical)
}

pub fn render(results: &Results, records: &Records, changes: &[Change]) -> String {
    let mut records = Vec::from_iter(records.values());
    records.sort_by_key(|it| (Reverse(severity(results, &it.cell)), it.cell.verdict.is_proved()));
    let (holes, others): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| record.cell.verdict == Verdict::Open);
    // A cell that has closed has its own line.
    let changes = changes.iter().filter(|change| change.kind != Some(Kind::Blocked));
    let (wider, narrower): (Vec<_>, Vec<_>) = changes.partition(|change| change.wider);

    let mut lines = String::new();
    lines.extend(holes.into_iter().map(|record| of_record(results, record)));
    lines.extend(wider.iter().map(|change| of_change("wider", change)));
    lines.extend(others.into_iter().map(|record| of_record(results, record)));
    lines.extend(narrower.iter().map(|change| of_change("narrower", change)));
    if lines.is_empty() { lines } else { section("Accepting, the worst first:", &(lines + "\n")) }
}

fn of_record(results: &Results, Record { key, cell, .. }: &Record) -> String {
    let said = format!("{} on {key} is {}", cell.id, cell.verdict);
    if let Some(severity) = severity(results, cell) {
        return line(
            &format!("{severity:?}").to_lowercase(),
            &format!("{said}: {}", cell.evidence),
        );
    }
    if cell.verdict == Verdict::Inconclusive {
        return line(
            "unproved",
            &format!("{said}: {}", cell.unproved.as_deref().unwrap_or_default()),
        );
    }
    line("narrower", &said)
}

fn of_change(word: &str, change: &Change) -> String {
    line(word, &unbraced(&change.to_string()))
}

fn line(word: &str, text: &str) -> String {
    paragraph(&format!("  {word:<9} "), text, terminal::width())
}
