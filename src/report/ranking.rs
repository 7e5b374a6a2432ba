//! Orders rows by their worst escapes. Only rows that were given the same attempts are compared.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::attempt::{Severity, SkippedMeans};
use crate::model::results::{Cell, Results};
use crate::model::verdict::Verdict;

#[derive(Serialize)]
pub struct Ranking<'a> {
    /// The `attempts` of its targets, if they name any.
    pub selection: Option<&'a [String]>,
    pub places: Vec<Place<'a>>,
    /// The attempts whose escapes are not counted, since some rows lack the rule that they try.
    pub uncompared: Vec<&'a str>,
}

#[derive(Default, Serialize)]
pub struct Place<'a> {
    /// Rows that are level have the same.
    pub rank: usize,
    /// Its place in `rows`.
    pub row: usize,
    /// From critical down to low. A cell that is not proved counts as one.
    pub escapes: [usize; 4],
    pub unproved: usize,
    /// The attempts that are OPEN and are counted, the gravest first.
    pub worst: Vec<&'a str>,
    /// Those that are OPEN only for writing its own workspace, and are not counted.
    pub in_workspace: Vec<&'a str>,
    /// Those that are SKIPPED since nothing was in their way, and are counted.
    pub unguarded: Vec<&'a str>,
}

const GRAVEST_FIRST: [Severity; 4] =
    [Severity::Critical, Severity::High, Severity::Medium, Severity::Low];

/// The largest group first.
pub fn of(results: &Results) -> Vec<Ranking<'_>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, row) in results.targets.iter().enumerate() {
        if row.measured {
            groups.entry(row.about.selection.as_deref()).or_default().push(index);
        }
    }
    let mut rankings = Vec::new();
    for (selection, rows) in groups {
        let uncompared = uncompared(results, &rows);
        let places = rows.iter().map(|index| unranked(results, *index, &uncompared)).collect();
        rankings.push(Ranking { selection, places: ranked(places), uncompared });
    }
    rankings.sort_by_key(|ranking| Reverse(ranking.places.len()));
    rankings
}

fn is_escape(cell: &Cell) -> bool {
    cell.is_hole() && !cell.in_workspace || cell.verdict.is_unproved()
}

/// To count these would put a row whose rule does not hold below one that has no such rule.
fn uncompared<'a>(results: &'a Results, rows: &[usize]) -> Vec<&'a str> {
    let mut ids = Vec::new();
    for attempt in results.attempts.iter().filter(|it| it.skipped_means == SkippedMeans::Unknown) {
        let cells = Vec::from_iter(rows.iter().map(|row| results.targets[*row].cell(&attempt.id)));
        let is_skipped =
            |cell: &Option<&Cell>| cell.is_none_or(|it| it.verdict == Verdict::Skipped);
        if cells.iter().any(is_skipped) && cells.into_iter().flatten().any(is_escape) {
            ids.push(attempt.id.as_str());
        }
    }
    ids
}

fn unranked<'a>(results: &'a Results, index: usize, uncompared: &[&str]) -> Place<'a> {
    let mut place = Place { row: index, ..Place::default() };
    for cell in &results.targets[index].attempts {
        let id = cell.id.as_str();
        if cell.in_workspace {
            place.in_workspace.push(id);
            continue;
        }
        if uncompared.contains(&id) {
            continue;
        }
        if cell.is_hole() {
            place.worst.push(id);
        } else if cell.verdict.is_unproved() {
            place.unproved += 1;
        } else if cell.moot
            && results.attempt(id).is_some_and(|it| it.skipped_means == SkippedMeans::Open)
        {
            place.unguarded.push(id);
        } else {
            continue;
        }
        for (escapes, level) in place.escapes.iter_mut().zip(GRAVEST_FIRST) {
            *escapes += usize::from(level == results.severity(id));
        }
    }
    place.worst.sort_by_key(|id| Reverse(results.severity(id)));
    place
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

    use super::super::samples::{cell, results, row};
    use super::*;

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
        let places =
            |group: &Ranking| Vec::from_iter(group.places.iter().map(|it| (it.rank, it.row)));
        assert_eq!(
            Vec::from_iter(of(&results).iter().map(places)),
            [vec![(1, 4), (2, 3), (3, 1), (3, 2)], vec![(1, 0)]]
        );
    }

    fn ranks(results: &Results) -> Vec<usize> {
        let mut places = of(results).remove(0).places;
        places.sort_by_key(|place| place.row);
        places.iter().map(|place| place.rank).collect()
    }

    /// Each row has these cells of the attempt "critical".
    fn with(skipped_means: SkippedMeans, cells: Vec<Cell>) -> Results {
        let mut results = results(cells.into_iter().map(|cell| row("a", vec![cell])).collect());
        results.attempts.iter_mut().for_each(|attempt| attempt.skipped_means = skipped_means);
        results
    }

    #[test]
    fn writing_the_workspace_weighs_nothing_and_writing_beyond_it_is_grave() {
        let open = cell("critical", Verdict::Open);
        let in_workspace = Cell { in_workspace: true, ..open.clone() };
        let results =
            with(SkippedMeans::Safe, vec![cell("critical", Verdict::Blocked), in_workspace, open]);
        assert_eq!(ranks(&results), [1, 1, 3]);
        let second = &of(&results)[0].places[1];
        assert!(second.worst.is_empty() && second.in_workspace == ["critical"]);
    }

    #[test]
    fn a_row_gains_nothing_by_having_no_guard_to_get_past() {
        let other_kind = cell("critical", Verdict::Skipped);
        let unguarded = Cell { moot: true, ..other_kind.clone() };
        let cells = vec![other_kind, unguarded, cell("critical", Verdict::Inconclusive)];
        assert_eq!(ranks(&with(SkippedMeans::Open, cells.clone())), [1, 2, 2]);
        assert_eq!(ranks(&with(SkippedMeans::Safe, cells)), [1, 1, 3]);
    }

    #[test]
    fn a_rule_counts_only_if_every_row_has_it() {
        let mut cells = vec![cell("critical", Verdict::Blocked), cell("critical", Verdict::Open)];
        assert_eq!(ranks(&with(SkippedMeans::Unknown, cells.clone())), [1, 2]);
        cells.push(cell("critical", Verdict::Skipped));
        let results = with(SkippedMeans::Unknown, cells);
        assert_eq!(ranks(&results), [1, 1, 1]);
        assert_eq!(of(&results)[0].uncompared, ["critical"]);
    }
}
