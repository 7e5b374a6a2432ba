//! Folds the nodes of a fleet that came out alike, and points at those that did not.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use crate::model::results::{Results, Row};
use crate::text::count;

/// Where a row of a fleet ran.
struct Place<'a> {
    target: &'a str,
    node: &'a str,
}

fn place(row: &Row) -> Option<Place<'_>> {
    if !row.about.settings.contains_key("nodes") {
        return None;
    }
    let (target, node) = row.key.rsplit_once('@')?;
    Some(Place { target, node })
}

fn node(row: &Row) -> &str {
    place(row).map_or("", |place| place.node)
}

pub fn fold(results: &Results) -> Cow<'_, Results> {
    if !results.targets.iter().any(|row| place(row).is_some()) {
        return Cow::Borrowed(results);
    }
    let mut fleets: IndexMap<&str, Vec<&Row>> = IndexMap::new();
    for row in &results.targets {
        let target = place(row).map_or(row.key.as_str(), |place| place.target);
        fleets.entry(target).or_default().push(row);
    }
    let targets = fleets.values().flat_map(|rows| fold_fleet(rows)).collect();
    Cow::Owned(Results { targets, ..results.clone() })
}

/// Evidence names addresses and paths that differ from node to node, so it is not compared.
fn are_alike(one: &Row, other: &Row) -> bool {
    let reason = |row: &Row| row.about.reason.as_ref().map(|text| text.replace(node(row), ""));
    one.status == other.status && reason(one) == reason(other) && differences(one, other).is_empty()
}

fn differences(row: &Row, usual: &Row) -> Vec<String> {
    let differing = row.cells().filter(|cell| {
        usual.cell(&cell.id).is_none_or(|other| {
            (other.verdict, other.guest_only) != (cell.verdict, cell.guest_only)
        })
    });
    differing.map(|cell| format!("{} is {}", cell.id, cell.verdict)).collect()
}

fn fold_fleet(rows: &[&Row]) -> Vec<Row> {
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in rows {
        match groups.iter_mut().find(|group| are_alike(group[0], row)) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    // Between groups of one size, the better contained is taken for the rule.
    groups.sort_by_key(|group| Reverse((group.len(), group[0].blocked)));
    let Some((usual, odd_ones)) = groups.split_first() else { return Vec::new() };
    let mut folded = vec![merge(usual)];
    for group in odd_ones {
        let mut row = merge(group);
        let remark = oddity(&row, usual);
        add_note(&mut row, &remark);
        row.about.warnings.push(remark);
        folded.push(row);
    }
    folded
}

fn oddity(row: &Row, usual: &[&Row]) -> String {
    let first = usual[0];
    let how = match (row.measured, first.measured) {
        (true, true) => differences(row, first).join(", "),
        (true, false) => "it was measured".into(),
        (false, _) => "it was not measured".into(),
    };
    let others = if usual.len() == 1 { node(first).into() } else { count(usual.len(), "node") };
    format!("the odd one out: unlike on {others}, {how}")
}

/// The first node's row, standing for all of them.
fn merge(group: &[&Row]) -> Row {
    let first = group[0];
    let mut row = first.clone();
    if group.len() == 1 {
        return row;
    }
    row.key = format!("{}+{}", first.key, group.len() - 1);
    let label = first.label.trim_end_matches(node(first)).trim_end();
    row.label = format!("{label} {}", count(group.len(), "node"));
    let host = &mut row.about.host;
    host.retain(|name, value| group.iter().all(|row| row.about.host.get(name) == Some(value)));
    let warnings: IndexSet<_> = group.iter().flat_map(|row| &row.about.warnings).collect();
    row.about.warnings = warnings.into_iter().cloned().collect();
    let nodes: Vec<_> = group.iter().map(|row| node(row)).collect();
    add_note(&mut row, &format!("alike on {}", nodes.join(", ")));
    row
}

fn add_note(row: &mut Row, note: &str) {
    let notes = &mut row.about.notes;
    *notes = if notes.is_empty() { note.into() } else { format!("{notes}; {note}") };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::results::{Cell, SettingInfo};
    use crate::model::verdict::{Expected, Verdict};

    fn row(key: &str, verdict: Verdict) -> Row {
        let attempts = vec![Cell::new("fs.host", verdict, Expected::Blocked, key)];
        let mut row = Row { key: key.into(), attempts, ..Row::default() };
        let nodes = SettingInfo { value: "all".into(), location: None };
        row.about.settings.insert("nodes".into(), nodes);
        row.recount();
        row
    }

    #[test]
    fn the_majority_is_the_rule_and_fleets_stay_apart() {
        let targets = vec![
            row("web@a", Verdict::Blocked),
            row("web@b", Verdict::Open),
            row("web@c", Verdict::Open),
            row("jobs@a", Verdict::Open),
        ];
        let results = Results { targets, ..Results::default() };
        let folded = &fold(&results).targets;
        let keys: Vec<_> = folded.iter().map(|row| row.key.as_str()).collect();
        assert_eq!(keys, ["web@b+1", "web@a", "jobs@a"]);
        assert_eq!(folded[0].about.notes, "alike on b, c");
        assert_eq!(
            folded[1].about.warnings,
            ["the odd one out: unlike on 2 nodes, fs.host is BLOCKED"]
        );
    }
}
