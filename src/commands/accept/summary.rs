//! What `accept` is accepting, the worst first.

use std::cmp::Reverse;

use crate::model::attempt::Severity;
use crate::model::lock::Kind;
use crate::model::results::{Cell, Change, Results};
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::report::terminal::{self, paragraph, section};

/// None unless the cell is a hole. One that reaches only a guest's kernel counts least.
fn severity(results: &Results, cell: &Cell) -> Option<Severity> {
    let attempt = results.attempt(&cell.id).filter(|_| cell.verdict == Verdict::Open)?;
    Some(if cell.guest_only { Severity::Low } else { attempt.severity })
}

pub fn is_critical(results: &Results, cell: &Cell) -> bool {
    severity(results, cell) == Some(Severity::Critical)
}

pub fn render<'a>(
    results: &Results,
    cells: impl Iterator<Item = (&'a Target, &'a Cell)>,
    changes: &[Change],
) -> String {
    let (width, mut cells) = (terminal::width(), Vec::from_iter(cells));
    cells.sort_by_key(|(_, cell)| (Reverse(severity(results, cell)), cell.verdict.is_proved()));
    let line = |word: &str, text: &str| paragraph(&format!("  {word:<9} "), text, width);
    let of_cell = |(target, cell): &(&Target, &Cell)| {
        let said = format!("{} on {} is {}", cell.id, target.key, cell.verdict);
        match severity(results, cell) {
            Some(rank) => {
                line(&format!("{rank:?}").to_lowercase(), &format!("{said}: {}", cell.evidence))
            }
            None if cell.verdict == Verdict::Inconclusive => line(
                "unproved",
                &format!("{said}: {}", cell.unproved.as_deref().unwrap_or_default()),
            ),
            None => line("narrower", &said),
        }
    };
    let of_changes = |wider: bool, word| {
        let picked = changes.iter().filter(move |it| it.wider == wider);
        // A cell that has closed has its own line.
        picked
            .filter(|it| it.kind != Some(Kind::Blocked))
            .map(move |it| line(word, &it.to_string()))
    };
    let (holes, closed) = cells.split_at(cells.partition_point(|it| it.1.verdict == Verdict::Open));
    let lines = holes.iter().map(of_cell).chain(of_changes(true, "wider"));
    let lines: String =
        lines.chain(closed.iter().map(of_cell)).chain(of_changes(false, "narrower")).collect();
    if lines.is_empty() { lines } else { section("Accepting, the worst first:", &(lines + "\n")) }
}
