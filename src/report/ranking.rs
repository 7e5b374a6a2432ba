//! Orders rows by their worst escapes. Only rows that were given the same attempts are compared.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::attempt::Severity;
use crate::model::results::{Results, Row};

#[derive(Serialize)]
pub struct Ranking<'a> {
    /// The `attempts` of its targets, if they name any.
    pub selection: Option<&'a [String]>,
    pub places: Vec<Place<'a>>,
}

#[derive(Serialize)]
pub struct Place<'a> {
    /// Rows that are level have the same.
    pub rank: usize,
    /// Its place in `rows`.
    pub row: usize,
    /// From critical down to low. A cell that is not proved counts as one.
    pub escapes: [usize; 4],
    pub unproved: usize,
    /// The attempts that are OPEN, the gravest first.
    pub worst: Vec<&'a str>,
}

const GRAVEST_FIRST: [Severity; 4] =
    [Severity::Critical, Severity::High, Severity::Medium, Severity::Low];

/// The largest group first.
pub fn of(results: &Results) -> Vec<Ranking<'_>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, row) in results.targets.iter().enumerate() {
        if row.measured {
            let selection = row.about.selection.as_deref();
            groups.entry(selection).or_default().push(unranked(results, index, row));
        }
    }
    let mut rankings = Vec::new();
    for (selection, places) in groups {
        rankings.push(Ranking { selection, places: ranked(places) });
    }
    rankings.sort_by_key(|ranking| Reverse(ranking.places.len()));
    rankings
}

fn unranked<'a>(results: &Results, index: usize, row: &'a Row) -> Place<'a> {
    let mut holes: Vec<_> = row.attempts.iter().filter(|cell| cell.is_hole()).collect();
    holes.sort_by_key(|cell| Reverse(results.severity(&cell.id)));
    let unproved: Vec<_> = row.attempts.iter().filter(|cell| cell.verdict.is_unproved()).collect();
    let severities: Vec<_> =
        holes.iter().chain(&unproved).map(|cell| results.severity(&cell.id)).collect();
    Place {
        rank: 0,
        row: index,
        escapes: GRAVEST_FIRST.map(|level| severities.iter().filter(|it| **it == level).count()),
        unproved: unproved.len(),
        worst: holes.iter().map(|cell| cell.id.as_str()).collect(),
    }
}

fn ranked(mut places: Vec<Place>) -> Vec<Place> {
    places.sort_by_key(|place| place.escapes);
    let all: Vec<_> = places.iter().map(|place| place.escapes).collect();
    for place in &mut places {
        let better = all.partition_point(|escapes| *escapes < place.escapes);
        place.rank = better + 1;
    }
    places
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn one_grave_escape_outweighs_many_slight_ones_and_a_guest_contains() {
        let row = |key: &str, verdicts: [&str; 3], is_guest: bool| {
            let cell = |(id, verdict)| {
                json!({ "id": id, "verdict": verdict, "expected": "BLOCKED",
                "evidence": "", "guest_only": is_guest })
            };
            let cells = Vec::from_iter(["grave", "a", "b"].into_iter().zip(verdicts).map(cell));
            json!({ "key": key, "label": key, "measured": true, "status": "measured",
                "attempts": cells, "selection": (key == "few").then_some(["a"]) })
        };
        let results = serde_json::from_value(json!({
            "format": 1, "commit": "", "kernel": "", "docker": "", "runsc": "", "total_attempts": 3,
            "attempts": [{ "id": "grave", "severity": "critical" }],
            "targets": [
                row("few", ["SKIPPED", "BLOCKED", "SKIPPED"], false),
                row("unproved", ["INCONCLUSIVE", "BLOCKED", "BLOCKED"], false),
                row("grave", ["OPEN", "BLOCKED", "BLOCKED"], false),
                row("slight", ["BLOCKED", "OPEN", "OPEN"], false),
                row("guest", ["OPEN", "OPEN", "OPEN"], true),
            ],
        }))
        .unwrap();
        let places = |group: &super::Ranking| {
            Vec::from_iter(group.places.iter().map(|it| (it.rank, it.row)))
        };
        assert_eq!(
            Vec::from_iter(super::of(&results).iter().map(places)),
            [vec![(1, 4), (2, 3), (3, 1), (3, 2)], vec![(1, 0)]]
        );
    }
}
