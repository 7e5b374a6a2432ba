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
            || (new.guest_only && !old.guest_only))
}

/// Whether the row may be one that a busy machine spoilt: it lacks a proof that `usual` has.
pub fn is_doubtful(row: &Row, usual: Option<&Row>) -> bool {
    let is_lost = |cell: &Cell| {
        let as_usual = usual.and_then(|row| row.cell(&cell.id));
        cell.verdict.is_unproved() && !as_usual.is_some_and(|cell| cell.verdict.is_unproved())
    };
    row.status == Status::Failed || row.cells().any(is_lost)
}

/// Takes the proofs of a further measurement. False if it had none to add.
pub fn settle(row: &mut Row, again: Row) -> bool {
    if !row.measured {
        *row = again;
        return row.measured;
    }
    let mut has_gained = false;
    for cell in row.cells_mut().filter(|cell| cell.verdict.is_unproved()) {
        if let Some(proved) = again.cell(&cell.id).filter(|it| !it.verdict.is_unproved()) {
            *cell = proved.clone();
            has_gained = true;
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
    for (old, new) in pairs(before, after) {
        let was_contained = old.verdict == Verdict::Blocked || old.guest_only;
        if was_contained && new.is_hole() {
            return Some(format!("{} opens: {}", new.id, new.evidence));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::doubt::Doubt;
    use crate::model::verdict::Expected;
    use Verdict::{Blocked, Inconclusive, Open};

    fn row(first: Verdict, second: Verdict) -> Row {
        let cell = |id, verdict| Cell::new(id, verdict, Expected::Any, "seen");
        let mut row = Row { attempts: vec![cell("a", first), cell("b", second)], ..Row::default() };
        row.recount();
        row
    }

    #[test]
    fn a_further_measurement_settles_a_doubt_and_overturns_no_proof() {
        let mut settled = row(Open, Inconclusive);
        settled.attempts[1].doubts.push(Doubt::GaveUp.info());
        assert!(!settle(&mut settled, row(Blocked, Inconclusive)));
        assert!(settle(&mut settled, row(Blocked, Blocked)));
        assert_eq!(settled.attempts, row(Open, Blocked).attempts);
        assert_eq!(settled.blocked, Some(1));
    }

    #[test]
    fn a_change_that_opens_something_else_is_refused() {
        let before = row(Open, Blocked);
        assert_eq!(objection(&before, &row(Open, Blocked)), None);
        assert_eq!(objection(&before, &row(Blocked, Open)).unwrap(), "b opens: seen");
    }
}
