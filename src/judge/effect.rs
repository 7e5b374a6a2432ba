//! What a change to a target did, from its row before and its row after.

use crate::model::results::{Cell, Row};
use crate::model::verdict::Verdict;

fn reaches_host(cell: &Cell) -> bool {
    cell.verdict == Verdict::Open && !cell.guest_only
}

/// Each attempt's cell before and after.
pub fn pairs<'a>(before: &'a Row, after: &'a Row) -> impl Iterator<Item = (&'a Cell, &'a Cell)> {
    before.attempts.iter().filter_map(|old| Some((old, after.cell(&old.id)?)))
}

/// A hole that is proved shut, is gone with what it reached for, or now ends in a guest's kernel.
/// One that merely became unproved is not closed.
pub fn is_closed(old: &Cell, new: &Cell) -> bool {
    old.verdict == Verdict::Open
        && (matches!(new.verdict, Verdict::Blocked | Verdict::Skipped)
            || new.guest_only && !old.guest_only)
}

/// The first thing that has to keep working, and is not seen to.
pub fn broken_requirement(row: &Row) -> Option<&Cell> {
    row.about.requirements.iter().find(|cell| cell.verdict != Verdict::Open)
}

/// Why the change cannot be proposed, whatever it closes.
pub fn objection(before: &Row, after: &Row) -> Option<String> {
    if !after.measured {
        return Some(format!(
            "the sandbox does not run: {}",
            after.about.reason.as_deref().unwrap_or_default()
        ));
    }
    if let Some(cell) = broken_requirement(after) {
        return Some(format!("{} breaks: {}", cell.id, cell.evidence));
    }
    let opened = |(old, new): &(&Cell, &Cell)| {
        (old.verdict == Verdict::Blocked || old.guest_only) && reaches_host(new)
    };
    pairs(before, after).find(opened).map(|(_, new)| format!("{} opens: {}", new.id, new.evidence))
}
