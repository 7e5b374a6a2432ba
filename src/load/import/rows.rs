//! The rows of many files. One that cannot be read fails alone.

use super::request::{self, Part, Request};
use crate::load::problem::Problem;
use crate::model::origin::Origin;
use crate::model::posture::Posture;

/// One sandbox among many, or a whole file that cannot be read.
#[derive(Clone, Debug)]
pub struct ImportedRow {
    /// Its place and its service, which depend on no other row.
    pub name: String,
    pub origin: Origin,
    pub posture: Result<Posture, Problem>,
}

/// The parts that are not empty, with a slash between them.
pub fn name(parts: &[&str]) -> String {
    let filled = Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty()));
    // In a key, that sign stands before the node of a fleet.
    filled.join("/").replace('@', "%40")
}

impl ImportedRow {
    pub fn of(place: &str, part: Part) -> Self {
        let posture = part.problems.0.into_iter().next().map_or(Ok(part.posture), Err);
        Self { name: name(&[place, &part.name]), origin: part.origin, posture }
    }

    pub fn unreadable(place: &str, origin: Origin, problem: Problem) -> Self {
        Self { name: name(&[place]), origin, posture: Err(problem) }
    }
}

/// `places` has a name for each request.
pub fn read(requests: &[Request], places: &[String]) -> Vec<ImportedRow> {
    let mut rows = Vec::new();
    for (index, outcome) in request::read_all(requests).into_iter().enumerate() {
        rows.extend(of_file(&requests[index], &places[index], outcome));
    }
    rows
}

pub fn of_file(
    request: &Request,
    place: &str,
    outcome: Result<Vec<Part>, Problem>,
) -> Vec<ImportedRow> {
    match outcome {
        Ok(parts) => parts.into_iter().map(|part| ImportedRow::of(place, part)).collect(),
        Err(problem) => vec![ImportedRow::unreadable(place, request.start_of_file(), problem)],
    }
}
