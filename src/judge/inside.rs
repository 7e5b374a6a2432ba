//! What bears on the exit code of a sandbox that measures itself.

use jiff::civil::Date;

use crate::evidence::{Evidence, Measurement};
use crate::model::attempt::Attempt;
use crate::model::results::{Cell, Row};
use crate::model::verdict::{Expected, Verdict};
use crate::plan::{Course, RowPlan};
use crate::protocol::{ABSENT, Operation, SystemCall, Try};

const ABSENT_CALL: &str =
    "the call does not exist in here, and it needs the host to tell whether the sandbox hides it";

/// `selectors` are those of `--attempts`.
pub fn row(plan: &RowPlan, measurement: &Measurement, selectors: &[String], today: Date) -> Row {
    let mut row = super::row(plan, measurement, today);
    // It says what the sandbox shares with the host.
    row.about.exposure = None;
    for planned in &plan.cells {
        let id = &planned.attempt.id;
        let Some(cell) = row.attempts.iter_mut().find(|cell| cell.id == *id) else { continue };
        let is_absent = cell.verdict == Verdict::Inconclusive
            && measurement.cells.get(id).is_some_and(has_only_absent_calls);
        if is_absent {
            *cell = Cell::new(id, Verdict::Skipped, cell.expected, ABSENT_CALL);
        }
        if selectors.contains(id) {
            // What was asked for by name must not pass untried.
            cell.pinned = is_absent || planned.course != Course::Try;
        } else if cell.verdict == Verdict::Open
            && opens_raw_socket(&planned.attempt)
            && measurement.sides.has_no_link()
        {
            cell.advisory = true;
            cell.expected = Expected::Any;
        }
    }
    row.recount();
    row
}

fn has_only_absent_calls(evidence: &Evidence) -> bool {
    let is_absent = |tried: &Try| {
        matches!(tried.operation, Operation::Call { .. })
            && tried.errno().is_some_and(|errno| ABSENT.contains(&errno))
    };
    let mut steps = evidence.steps.values();
    steps.len() > 0 && steps.all(|step| matches!(&step.tries[..], [only] if is_absent(only)))
}

/// Engines allow that by default, and with no link it reaches only the sandbox's own loopback.
fn opens_raw_socket(attempt: &Attempt) -> bool {
    attempt.inside.iter().all(|step| step.system_call() == Some(SystemCall::RawSocket))
}
