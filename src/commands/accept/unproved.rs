//! What `accept` records of the cells that it, or the project's CI, cannot prove.

use crate::model::attempt::Attempt;
use crate::model::lock::{Facts, Kind};
use crate::model::results::Cell;
use crate::model::settings::Settings;
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::CanaryKind;

const NO_ZONE: &str = "it takes a DNS zone, which the witness in CI does not have";

/// The cell with what is to be expected of it from now on, if that is news. `locked` is what the
/// lock has for its target.
pub fn revised(
    cell: &Cell,
    attempt: &Attempt,
    settings: &Settings,
    locked: Option<&Facts>,
) -> Option<Cell> {
    if attempt.policy || attempt.requirement || cell.advisory {
        return None;
    }
    let in_ci = settings.ci_witness.as_deref();
    let with = |expected, unproved: Option<&str>| {
        Some(Cell { expected, unproved: unproved.map(Into::into), ..cell.clone() })
    };
    let has_witness = attempt.plants.iter().any(|plant| plant.kind == CanaryKind::Witness);
    let is_like_ci = !has_witness || settings.witness.as_deref() == in_ci;
    let is_left_free = cell.expected == Expected::Any && cell.unproved.is_none();
    if cell.verdict.is_proved() && !is_left_free {
        let proved = if cell.verdict == Verdict::Open { Expected::Open } else { Expected::Blocked };
        let lacks_zone = cell.by_name && in_ci == Some("local") && settings.dns_zone.is_none();
        return match &cell.unproved {
            Some(_) if cell.expected == Expected::Any => {
                with(proved, lacks_zone.then_some(NO_ZONE))
            }
            None if lacks_zone => with(proved, Some(NO_ZONE)),
            _ => None,
        };
    }
    // What was once proved is not given up because this machine cannot prove it.
    let was_proved = cell.pinned && cell.unproved.is_none()
        || locked.is_some_and(|facts| facts.has(Kind::Blocked, &cell.id));
    match (cell.verdict, cell.expected, &cell.unproved) {
        _ if in_ci.is_none() || was_proved => None,
        // CI may prove what this run could not, and find it either way.
        (Verdict::Inconclusive, Expected::Blocked, None) if !is_like_ci => {
            with(Expected::Any, Some(&cause(cell)))
        }
        (Verdict::Inconclusive, Expected::Blocked, None) => {
            with(Expected::Blocked, Some(&cause(cell)))
        }
        (Verdict::Inconclusive, Expected::Any, Some(_)) if is_like_ci => {
            with(Expected::Blocked, Some(&cause(cell)))
        }
        _ => None,
    }
}

fn cause(cell: &Cell) -> String {
    let clauses = Vec::from_iter(cell.evidence.split("; ").take(2));
    crate::text::shorten(&clauses.join("; "), 200)
}
