//! Orders rows by their worst escapes. Only rows that were given the same attempts are compared.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::attempt::Severity;
use crate::model::results::{Cell, Results, Row};
use crate::model::verdict::Verdict;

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

fn place<'a>(results: &Results, index: usize, row: &'a Row) -> Place<'a> {
    let severity =
        |cell: &Cell| results.attempt(&cell.id).map_or(Severity::Medium, |it| it.severity);
    let is_unproved = |cell: &&Cell| matches!(cell.verdict, Verdict::Inconclusive | Verdict::Error);
    let mut holes = Vec::from_iter(row.attempts.iter().filter(|cell| cell.is_hole()));
    holes.sort_by_key(|cell| Reverse(severity(cell)));
    let (unproved, mut escapes) = (row.attempts.iter().filter(is_unproved), [0; 4]);
    holes
        .iter()
        .copied()
        .chain(unproved.clone())
        .for_each(|cell| escapes[3 - severity(cell) as usize] += 1);
    Place {
        rank: 0,
        row: index,
        escapes,
        unproved: unproved.count(),
        worst: holes.iter().map(|it| it.id.as_str()).collect(),
    }
}

/// The largest group first.
pub fn of(results: &Results) -> Vec<Ranking<'_>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, row) in results.targets.iter().enumerate().filter(|(_, row)| row.measured) {
        groups.entry(row.about.selection.as_deref()).or_default().push(place(results, index, row));
    }
    groups.sort_by(|_, one, _, other| other.len().cmp(&one.len()));
    for places in groups.values_mut() {
        places.sort_by_key(|place| place.escapes);
        let all = Vec::from_iter(places.iter().map(|place| place.escapes));
        places
            .iter_mut()
            .for_each(|place| place.rank = 1 + all.partition_point(|it| *it < place.escapes));
    }
    groups.into_iter().map(|(selection, places)| Ranking { selection, places }).collect()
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
