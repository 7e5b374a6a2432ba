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
    results.measured().flat_map(Row::cells).all(|cell| cell.verdict == Verdict::Skipped)
}

pub fn exit(results: &Results, strict: bool) -> Exit {
    let mut concerns = Vec::new();
    for row in &results.targets {
        concerns.extend(of_row(row));
        concerns.extend(row.cells().filter_map(of_cell));
    }
    if results.wider().next().is_some() {
        concerns.push(Concern::Drift);
    }
    if measured_nothing(results) {
        concerns.push(Concern::NotMeasured);
    }
    match concerns.into_iter().max() {
        Some(Concern::Drift) => Exit::Drift,
        Some(Concern::NotMeasured) => Exit::NotMeasured,
        Some(Concern::Warning) if strict => Exit::NotMeasured,
        Some(Concern::Warning) | None => Exit::AsExpected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::{Blocked, Error, Inconclusive, Open, Skipped};

    fn cell(verdict: Verdict, expected: Expected) -> Cell {
        Cell::new("a", verdict, expected, "")
    }

    fn exit_of(attempts: &[Cell], strict: bool) -> Exit {
        let row = Row { measured: true, attempts: attempts.into(), ..Row::default() };
        exit(&Results { targets: vec![row], ..Results::default() }, strict)
    }

    #[test]
    fn only_a_proof_passes_where_blocked_is_expected() {
        let [held, open, doubted, failed, skipped] =
            [Blocked, Open, Inconclusive, Error, Skipped].map(|it| cell(it, Expected::Blocked));
        let beside_a_proof = |other| exit_of(&[held.clone(), other], false);
        assert!(beside_a_proof(skipped.clone()) == Exit::AsExpected);
        assert!(beside_a_proof(Cell { pinned: true, ..skipped.clone() }) == Exit::NotMeasured);
        assert!(beside_a_proof(doubted) == Exit::NotMeasured);
        assert!(beside_a_proof(failed.clone()) == Exit::NotMeasured);
        assert!(exit_of(&[failed, open], false) == Exit::Drift);
        assert!(exit_of(&[skipped], false) == Exit::NotMeasured);
    }

    #[test]
    fn a_warning_fails_only_a_strict_run() {
        let warning = [cell(Inconclusive, Expected::Open)];
        assert!(exit_of(&warning, false) == Exit::AsExpected);
        assert!(exit_of(&warning, true) == Exit::NotMeasured);
    }
}
