//! Compares results with what was expected, and gives the exit code.

use crate::exit::Exit;
use crate::model::results::{Cell, Results, Row, Status};
use crate::model::verdict::{Expected, Verdict};

/// In rising order of what decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Concern {
    Warning,
    NotMeasured,
    Drift,
}

pub fn of_cell(cell: &Cell) -> Option<Concern> {
    match (cell.verdict, cell.expected) {
        _ if cell.advisory => None,
        (Verdict::Open, Expected::Blocked) | (Verdict::Blocked, Expected::Open) => {
            Some(Concern::Drift)
        }
        (Verdict::Open, _) if cell.expired => Some(Concern::Drift),
        (Verdict::Inconclusive, _) if cell.unproved.is_some() => None,
        (Verdict::Error, _) | (Verdict::Inconclusive, Expected::Blocked) => {
            Some(Concern::NotMeasured)
        }
        // A limit that was taken away must not pass because its attempt no longer applies.
        (Verdict::Skipped, Expected::Blocked) if cell.pinned => Some(Concern::NotMeasured),
        (Verdict::Inconclusive, Expected::Open) => Some(Concern::Warning),
        _ => None,
    }
}

/// The concern with the row itself, apart from its cells.
pub fn of_row(row: &Row) -> Option<Concern> {
    match row.status {
        Status::Measured | Status::Sourced => None,
        Status::Unavailable if row.about.optional => Some(Concern::Warning),
        Status::Unavailable | Status::Failed => Some(Concern::NotMeasured),
    }
}

pub fn measured_nothing(results: &Results) -> bool {
    !results
        .targets
        .iter()
        .any(|row| row.measured && row.cells().any(|cell| cell.verdict != Verdict::Skipped))
}

pub fn exit(results: &Results, strict: bool) -> Exit {
    let concerns = results
        .targets
        .iter()
        .flat_map(|row| row.cells().map(of_cell).chain([of_row(row)]))
        .flatten()
        .chain(results.wider().map(|_| Concern::Drift));
    match concerns.chain(measured_nothing(results).then_some(Concern::NotMeasured)).max() {
        Some(Concern::Drift) => Exit::Drift,
        Some(Concern::NotMeasured) => Exit::NotMeasured,
        Some(Concern::Warning) if strict => Exit::NotMeasured,
        Some(Concern::Warning) | None => Exit::AsExpected,
    }
}
