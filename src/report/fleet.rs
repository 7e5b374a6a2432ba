//! Folds the rows of one target that came out alike, and points at those that did not. They are the
//! nodes of a fleet, or the sandboxes of many files.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use crate::judge::drift;
use crate::model::results::{Results, Row};
use crate::protocol::some_of;
use crate::text::count;

/// So few rows of a glob or a folder fit side by side.
const MOST_UNFOLDED: usize = 4;

fn node(row: &Row) -> Option<&str> {
    let (_, node) = row.key.rsplit_once('@')?;
    row.about.settings.contains_key("nodes").then_some(node)
}

/// What tells it from the rest of its family.
fn name(row: &Row) -> &str {
    node(row).unwrap_or(&row.key)
}

fn counted(rows: &[&Row]) -> String {
    count(rows.len(), if node(rows[0]).is_some() { "node" } else { "row" })
}

pub fn fold_nodes(results: &Results) -> Cow<'_, Results> {
    fold(results, 1, |row| node(row).map(|_| row.target_key()))
}

/// The rows of a glob or a folder.
pub fn fold_files(results: &Results) -> Cow<'_, Results> {
    fold(results, MOST_UNFOLDED, |row| row.about.group.as_deref().filter(|_| node(row).is_none()))
}

fn fold(
    results: &Results,
    most_unfolded: usize,
    family_of: fn(&Row) -> Option<&str>,
) -> Cow<'_, Results> {
    let mut families: IndexMap<&str, Vec<&Row>> = IndexMap::new();
    for row in &results.targets {
        families.entry(family_of(row).unwrap_or(&row.key)).or_default().push(row);
    }
    if families.values().all(|rows| rows.len() <= most_unfolded) {
        return Cow::Borrowed(results);
    }
    let mut targets = Vec::new();
    for rows in families.into_values() {
        if rows.len() <= most_unfolded {
            targets.extend(rows.into_iter().cloned());
        } else {
            targets.extend(fold_family(&rows));
        }
    }
    Cow::Owned(Results { targets, ..results.clone() })
}

/// Evidence names addresses and paths that differ from node to node, so it is not compared.
fn are_alike(one: &Row, other: &Row) -> bool {
    let reason = |row: &Row| row.about.reason.as_ref().map(|text| text.replace(name(row), ""));
    one.status == other.status && reason(one) == reason(other) && differences(one, other).is_empty()
}

fn differences(row: &Row, usual: &Row) -> Vec<String> {
    let differing = row.cells().filter(|cell| {
        usual.cell(&cell.id).is_none_or(|other| {
            (other.verdict, other.guest_only) != (cell.verdict, cell.guest_only)
                || drift::of_cell(other) != drift::of_cell(cell)
        })
    });
    differing.map(|cell| format!("{} is {}", cell.id, cell.verdict)).collect()
}

fn fold_family(rows: &[&Row]) -> Vec<Row> {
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
        // Among files, that one failed is said with its reason.
        if node(&row).is_none() && !(row.measured && usual[0].measured) {
            folded.push(row);
            continue;
        }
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
        (true, true) => some_of(&differences(row, first)),
        (true, false) => "it was measured".into(),
        (false, _) => "it was not measured".into(),
    };
    let others = if usual.len() == 1 { name(first).into() } else { counted(usual) };
    format!("the odd one out: unlike on {others}, {how}")
}

/// The first row, standing for all of them.
fn merge(group: &[&Row]) -> Row {
    let first = group[0];
    let mut row = first.clone();
    if group.len() == 1 {
        return row;
    }
    row.key = format!("{}+{}", first.key, group.len() - 1);
    let label = first.label.trim_end_matches(name(first)).trim_end();
    row.label = format!("{label} {}", counted(group));
    let host = &mut row.about.host;
    host.retain(|name, value| group.iter().all(|row| row.about.host.get(name) == Some(value)));
    let warnings: IndexSet<_> = group.iter().flat_map(|row| &row.about.warnings).collect();
    row.about.warnings = warnings.into_iter().cloned().collect();
    for untried in group.iter().flat_map(|row| &row.about.untried) {
        if !row.about.untried.iter().any(|known| known.note == untried.note) {
            row.about.untried.push(untried.clone());
        }
    }
    let names: Vec<_> = group.iter().map(|row| name(row)).collect();
    add_note(&mut row, &format!("alike on {}", names.join(", ")));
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
        let folded = &fold_nodes(&results).targets;
        let keys: Vec<_> = folded.iter().map(|row| row.key.as_str()).collect();
        assert_eq!(keys, ["web@b+1", "web@a", "jobs@a"]);
        assert_eq!(folded[0].about.notes, "alike on b, c");
        assert_eq!(
            folded[1].about.warnings,
            ["the odd one out: unlike on 2 nodes, fs.host is BLOCKED"]
        );
    }
}
