//! The holes, worst first, and grouped by what allows them.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::judge::drift;
use crate::model::attempt::Severity;
use crate::model::results::{Cell, Results, Row};
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::some_of;
use crate::text::listed;

/// With more lines of one cause than this, the first stands for all.
const MOST_LINES: usize = 3;

#[derive(Clone, Serialize)]
pub struct Hole<'a> {
    pub target: &'a str,
    pub severity: Severity,
    /// It completes "code inside can".
    pub allows: String,
    pub cell: &'a Cell,
}

/// The holes that one setting allows.
#[derive(Serialize)]
pub struct Risk<'a> {
    pub holes: Vec<Hole<'a>>,
    pub targets: Vec<&'a str>,
    /// With its file and line. Empty if it is not known.
    pub cause: String,
    /// Each with the attempts that it is for. With no cause, they are the attempts' general advice.
    pub fixes: IndexMap<&'a str, Vec<&'a str>>,
}

/// The holes that nobody has accepted, by what the user can do about them. A broken rule of the
/// user's is told of with the rules.
#[derive(Serialize)]
pub struct Holes<'a> {
    pub fixable: Vec<Risk<'a>>,
    /// One sentence for all that no setting closes, and one for all that end in a guest's kernel.
    pub others: Vec<String>,
}

/// An accepted hole, with the rows that have it for one reason.
#[derive(Serialize)]
pub struct Kept<'a> {
    pub hole: Hole<'a>,
    pub targets: Vec<&'a str>,
}

/// Whether somebody has said what to expect, so that there is something to drift from.
pub fn has_baseline(results: &Results) -> bool {
    let is_stated =
        |cell: &Cell| cell.pinned || (!cell.advisory && cell.expected != Expected::Blocked);
    results.locked || results.targets.iter().flat_map(|row| &row.attempts).any(is_stated)
}

/// The holes that nobody has accepted.
pub fn unaccepted(results: &Results) -> Vec<Hole<'_>> {
    holes(results, is_unaccepted)
}

/// What only a guest's kernel allows is left out: it counts only where it was not expected.
pub fn accepted(results: &Results) -> Vec<Hole<'_>> {
    holes(results, |cell| !is_unaccepted(cell) && !cell.guest_only)
}

pub fn kept(results: &Results) -> Vec<Kept<'_>> {
    let mut alike = IndexMap::<_, Kept>::new();
    for hole in accepted(results) {
        let target = hole.target;
        let acceptance = hole.cell.accepted.as_ref().map(|it| (&it.reason, it.expires));
        let likeness = (&hole.cell.id, acceptance);
        alike.entry(likeness).or_insert(Kept { hole, targets: Vec::new() }).targets.push(target);
    }
    alike.into_values().collect()
}

pub fn sorted(results: &Results) -> Holes<'_> {
    let (mut fixable, mut unfixable, mut in_guest) = (Vec::new(), Vec::new(), Vec::new());
    for hole in unaccepted(results).into_iter().filter(|hole| hole.cell.rule.is_none()) {
        if hole.cell.guest_only {
            in_guest.push(hole);
        } else if hole.cell.unfixable {
            unfixable.push(hole);
        } else {
            fixable.push(hole);
        }
    }
    let mut others = Vec::new();
    if let Some(worst) = unfixable.first() {
        let at_worst = if unfixable.len() > 1 { "at worst " } else { "" };
        let has_needs = results.measured().any(|row| !row.about.requirements.is_empty());
        let setting = if has_needs { "No setting that keeps it working" } else { "No setting" };
        let holes = by_name(results, &unfixable);
        others
            .push(format!("{setting} closes {holes}: {at_worst}code inside can {}.", worst.allows));
    }
    if !in_guest.is_empty() {
        others.push(format!(
            "OPEN in the guest only, and so no way out: {}. `matrix accept` records that.",
            by_name(results, &in_guest)
        ));
    }
    Holes { fixable: grouped(results, fixable), others }
}

/// Their attempts, and their rows if the run has several.
fn by_name(results: &Results, holes: &[Hole]) -> String {
    let ids = IndexSet::<_>::from_iter(holes.iter().map(|hole| &hole.cell.id));
    let mut text = listed(ids);
    if results.measured().count() > 1 {
        let targets = IndexSet::<_>::from_iter(holes.iter().map(|hole| hole.target));
        text += &format!(" (in {})", rows_in_short(results, &Vec::from_iter(targets)));
    }
    text
}

pub fn rows_in_short(results: &Results, keys: &[&str]) -> String {
    if keys.len() > 2 && keys.len() == results.targets.len() {
        return format!("all {} sandboxes", keys.len());
    }
    some_of(keys)
}

fn is_unaccepted(cell: &Cell) -> bool {
    // An advisory cell never drifts, but its hole is news unless the target names it.
    let is_news =
        cell.advisory && cell.expected == Expected::Any && !cell.pinned && !cell.guest_only;
    is_news || drift::of_cell(cell).is_some()
}

fn holes(results: &Results, is_wanted: fn(&Cell) -> bool) -> Vec<Hole<'_>> {
    let mut holes = Vec::new();
    // A row with a baseline is told of with that.
    for row in results.measured().filter(|row| row.about.within.is_none()) {
        for cell in &row.attempts {
            if cell.verdict == Verdict::Open && is_wanted(cell) {
                holes.push(Hole::of(results, row, cell));
            }
        }
    }
    holes.sort_by_key(|hole| Reverse(hole.severity));
    holes
}

impl<'a> Hole<'a> {
    fn of(results: &Results, row: &'a Row, cell: &'a Cell) -> Self {
        let mut severity = results.severity(&cell.id);
        let mut allows = allows(results, &cell.id);
        if cell.guest_only {
            severity = Severity::Low;
            allows += ", in its guest only";
        }
        Self { target: &row.key, severity, allows, cell }
    }
}

pub fn allows(results: &Results, id: &str) -> String {
    match results.attempt(id) {
        Some(attempt) if !attempt.allows.is_empty() => attempt.allows.clone(),
        Some(attempt) if !attempt.proves.is_empty() && attempt.proves != id => {
            format!("break the rule \"{}\"", attempt.proves)
        }
        _ => "get past this attempt".into(),
    }
}

/// What puts two holes of a row in one entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root<'a> {
    Cause(&'a str),
    /// No cause is known, and their attempts give the same advice.
    Fix(&'a str),
}

/// What puts the entries of two rows in one.
#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    root: Root<'a>,
    /// Each hole's attempt, and whether it ends in a guest.
    holes: Vec<(&'a str, bool)>,
}

/// All the holes that nobody has accepted.
pub fn risks(results: &Results) -> Vec<Risk<'_>> {
    grouped(results, unaccepted(results))
}

/// Rows that have the same holes for the same cause share an entry.
fn grouped<'a>(results: &'a Results, holes: Vec<Hole<'a>>) -> Vec<Risk<'a>> {
    let mut by_root = IndexMap::<_, Vec<Hole>>::new();
    for hole in holes {
        let root = match &hole.cell.cause {
            Some(cause) => Root::Cause(&cause.text),
            None => Root::Fix(fix(results, hole.cell)),
        };
        by_root.entry((hole.target, root)).or_default().push(hole);
    }

    let mut alike = IndexMap::<Likeness, Vec<Vec<Hole>>>::new();
    for ((_, root), of_row) in by_root {
        let holes = of_row.iter().map(|hole| (hole.cell.id.as_str(), hole.cell.guest_only));
        alike.entry(Likeness { root, holes: holes.collect() }).or_default().push(of_row);
    }
    alike.into_values().map(|rows| risk_of(results, rows)).collect()
}

/// `rows` has the same holes once for each row, so the first stands for all.
fn risk_of<'a>(results: &'a Results, mut rows: Vec<Vec<Hole<'a>>>) -> Risk<'a> {
    let worst_of_each: Vec<_> = rows.iter().filter_map(|holes| holes.first()).collect();
    let targets = worst_of_each.iter().map(|hole| hole.target).collect();
    let cause = cause_with_lines(&worst_of_each);
    let holes = rows.swap_remove(0);

    let mut fixes = IndexMap::<_, Vec<_>>::new();
    for hole in &holes {
        let fix = fix(results, hole.cell);
        if !fix.is_empty() {
            fixes.entry(fix).or_default().push(hole.cell.id.as_str());
        }
    }
    Risk { holes, targets, cause, fixes }
}

/// The holes have the same cause, which may stand on another line for each.
fn cause_with_lines(holes: &[&Hole]) -> String {
    let causes: Vec<_> = holes.iter().filter_map(|hole| hole.cell.cause.as_ref()).collect();
    let Some(first) = causes.first() else { return String::new() };
    let locations = causes.iter().filter_map(|cause| cause.location.as_ref());
    let lines: IndexSet<_> = locations.map(ToString::to_string).collect();
    if lines.is_empty() {
        return first.text.clone();
    }
    if lines.len() > MOST_LINES {
        return format!("{} ({} and {} more)", first.text, lines[0], lines.len() - 1);
    }
    format!("{} ({})", first.text, Vec::from_iter(lines).join(", "))
}

/// The fix for a hole's cause, or else its attempt's general advice.
pub fn fix<'a>(results: &'a Results, cell: &'a Cell) -> &'a str {
    match &cell.cause {
        _ if cell.unfixable => "",
        Some(cause) => &cause.fix,
        None => results.attempt(&cell.id).map_or("", |attempt| &attempt.fix),
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{cell, results, row};
    use super::*;
    use crate::model::results::{Cause, Location};

    fn caused(id: &str, text: &str, line: usize) -> Cell {
        let location = Some(Location { file: "compose.yaml".into(), line });
        let cause = Cause { text: text.into(), location, fix: format!("remove {text}") };
        Cell { cause: Some(cause), ..cell(id, Verdict::Open) }
    }

    fn ids<'a>(holes: &[Hole<'a>]) -> Vec<&'a str> {
        holes.iter().map(|hole| hole.cell.id.as_str()).collect()
    }

    #[test]
    fn rows_share_a_risk_only_if_one_cause_allows_the_same_holes() {
        let both = |line| vec![caused("low", "a mount", line), caused("high", "a mount", line)];
        let results = results(vec![
            row("a", both(3)),
            row("b", both(9)),
            row("c", vec![caused("low", "a mount", 12), cell("critical", Verdict::Open)]),
        ]);
        let [no_cause, shared, alone] = &risks(&results)[..] else { panic!("not three risks") };

        assert_eq!(no_cause.cause, "");
        assert_eq!(no_cause.fixes["mend critical"], ["critical"]);
        assert_eq!(shared.targets, ["a", "b"]);
        assert_eq!(ids(&shared.holes), ["high", "low"]);
        assert_eq!(shared.cause, "a mount (compose.yaml:3, compose.yaml:9)");
        assert_eq!(shared.fixes["remove a mount"], ["high", "low"]);
        assert_eq!(alone.targets, ["c"]);
    }

    #[test]
    fn a_hole_is_accepted_only_while_somebody_expects_it() {
        let expected = |id| Cell { expected: Expected::Open, ..cell(id, Verdict::Open) };
        let advisory = |id| Cell { advisory: true, expected: Expected::Any, ..expected(id) };
        let cells = vec![
            expected("kept"),
            Cell { expired: true, ..expected("expired") },
            advisory("news"),
            Cell { pinned: true, ..advisory("named") },
            Cell { guest_only: true, ..expected("in a guest") },
        ];
        let results = results(vec![row("a", cells)]);
        assert_eq!(ids(&accepted(&results)), ["kept", "named"]);
        assert_eq!(ids(&unaccepted(&results)), ["expired", "news"]);
    }

    #[test]
    fn what_no_setting_closes_is_said_once_and_gets_no_fix() {
        let unfixable = |id| Cell { unfixable: true, ..caused(id, "its design", 1) };
        let in_guest = Cell { guest_only: true, ..cell("in.guest", Verdict::Open) };
        let cells = vec![unfixable("high"), caused("low", "a mount", 3), unfixable("critical")];
        let results = results(vec![row("a", [cells, vec![in_guest]].concat())]);
        let holes = sorted(&results);
        assert_eq!(Vec::from_iter(holes.fixable.iter().flat_map(|it| ids(&it.holes))), ["low"]);
        assert_eq!(
            holes.others,
            [
                "No setting closes critical and high: at worst code inside can do critical harm.",
                "OPEN in the guest only, and so no way out: in.guest. `matrix accept` records that."
            ]
        );
        assert!(risks(&results)[0].fixes.is_empty());
    }

    #[test]
    fn a_hole_in_a_guest_is_slight() {
        let in_guest = Cell { guest_only: true, ..cell("critical", Verdict::Open) };
        let results = results(vec![row("a", vec![in_guest])]);
        let hole = &unaccepted(&results)[0];
        assert_eq!(hole.severity, Severity::Low);
        assert_eq!(hole.allows, "do critical harm, in its guest only");
    }
}
