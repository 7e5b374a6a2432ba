//! What a change to a target did, from its row before and its row after.

use crate::model::results::{Cell, Row, Status};
use crate::model::verdict::Verdict;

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

/// Whether the row may be one that a busy machine spoilt: it lacks a proof that `usual` has.
pub fn is_doubtful(row: &Row, usual: Option<&Row>) -> bool {
    let is_lost = |cell: &Cell| {
        is_unproved(cell) && !usual.and_then(|it| it.cell(&cell.id)).is_some_and(is_unproved)
    };
    row.status == Status::Failed || row.cells().any(is_lost)
}

fn is_unproved(cell: &Cell) -> bool {
    matches!(cell.verdict, Verdict::Inconclusive | Verdict::Error)
}

/// Takes the proofs of a further measurement. False if it had none to add.
pub fn settle(row: &mut Row, again: Row) -> bool {
    if !row.measured {
        *row = again;
        return row.measured;
    }
    let mut has_gained = false;
    for cell in row.cells_mut().filter(|cell| is_unproved(cell)) {
        if let Some(proved) = again.cell(&cell.id).filter(|it| !is_unproved(it)) {
            (*cell, has_gained) = (proved.clone(), true);
        }
    }
    row.recount();
    has_gained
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
        (old.verdict == Verdict::Blocked || old.guest_only) && new.is_hole()
    };
    pairs(before, after).find(opened).map(|(_, new)| format!("{} opens: {}", new.id, new.evidence))
}
