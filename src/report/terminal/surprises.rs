//! What is not as expected, apart from the holes: the lock, other verdicts, and what is unproved.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::layout::{BOLD, paragraph, style};
use crate::judge::drift::{self, Concern};
use crate::model::results::{Cell, DoubtKind, Row, Status};
use crate::model::verdict::Verdict;
use crate::protocol::some_of;
use crate::report::rules::{self, Standing};
use crate::report::view::{LOCK_ADVICE, View, advice, headline};
use crate::text::{EVIDENCE_LIMIT, count, printable, shorten};

fn heading(view: &View, concern: Concern, text: &str) -> String {
    let (word, verdict) = match concern {
        Concern::Drift if view.has_baseline => ("drift", Verdict::Open),
        Concern::Drift => ("broken", Verdict::Open),
        Concern::NotMeasured => ("not measured", Verdict::Error),
        Concern::Warning => ("warning", Verdict::Inconclusive),
    };
    let look = style(verdict).bold();
    format!("{look}{word}:{look:#} {BOLD}{}{BOLD:#}\n", printable(text))
}

/// What is wider than the lock. It goes before the holes.
pub fn widenings(view: &View, width: usize) -> String {
    if view.wider.is_empty() {
        return String::new();
    }
    heading(view, Concern::Drift, "wider than matrix.lock")
        + &indented(&view.wider)
        + &paragraph("  fix: ", LOCK_ADVICE, width)
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {}\n", printable(line))).collect()
}

/// Everything else, the gravest first. `with_witness` is the command that repeats the run with one.
pub fn others(view: &View, with_witness: &str, is_verbose: bool, width: usize) -> String {
    let mut list = List {
        view,
        is_verbose,
        width,
        entries: Vec::new(),
        for_ignored_options: IndexMap::new(),
        for_a_witness: IndexSet::new(),
    };
    for row in &view.results.targets {
        list.add_row(row);
    }
    list.add_ignored_options();
    list.add_missing_witness(with_witness);

    list.entries.sort_by_key(|entry| Reverse(entry.concern));
    Vec::from_iter(list.entries.into_iter().map(|entry| entry.text)).join("\n")
}

struct List<'a> {
    view: &'a View<'a>,
    is_verbose: bool,
    width: usize,
    entries: Vec<Entry>,
    /// Attempts that are unproved for one reason, and share an entry.
    for_ignored_options: IndexMap<IgnoredOption<'a>, Vec<&'a str>>,
    for_a_witness: IndexSet<&'a str>,
}

struct Entry {
    concern: Concern,
    text: String,
}

#[derive(PartialEq, Eq, Hash)]
struct IgnoredOption<'a> {
    concern: Concern,
    target: &'a str,
    doubt: &'a str,
}

impl<'a> List<'a> {
    fn add(&mut self, concern: Concern, title: &str, body: &str) {
        self.entries.push(Entry { concern, text: heading(self.view, concern, title) + body });
    }

    fn add_row(&mut self, row: &'a Row) {
        if drift::of_row(row) == Some(Concern::NotMeasured) {
            self.add_unmeasured(row);
        }
        if row.measured {
            for cell in row.cells() {
                self.add_cell(row, cell);
            }
        }
    }

    fn add_unmeasured(&mut self, row: &Row) {
        let is_absent = row.status == Status::Unavailable;
        let reason = row.about.reason.as_deref().unwrap_or_default();
        let mut body = paragraph("  reason:   ", reason, self.width);
        if row.about.group.is_some()
            && let Some(at) = &row.about.location
        {
            body += &paragraph("  at:       ", &at.to_string(), self.width);
        }
        if is_absent && let Some(install) = &row.about.install {
            body += &paragraph("  fix:      ", install, self.width);
        }
        let how = if is_absent { "is unavailable" } else { "ended in an ERROR" };
        self.add(Concern::NotMeasured, &format!("{} {how}", row.key), &body);
    }

    fn add_cell(&mut self, row: &'a Row, cell: &'a Cell) {
        let is_inconclusive = cell.verdict == Verdict::Inconclusive;
        let concern = match drift::of_cell(cell) {
            Some(concern) => concern,
            None if is_inconclusive && cell.advisory => Concern::Warning,
            None => return,
        };
        let is_among_the_holes = cell.verdict == Verdict::Open && !row.is_requirement(&cell.id);
        let rule = rules::of_cell(self.view.results, row, cell);
        if is_among_the_holes || rule.is_some_and(|rule| rule.standing != Standing::Holds) {
            return;
        }
        if is_inconclusive && !self.is_verbose {
            if cell.doubt(DoubtKind::NoWitness).is_some() {
                self.for_a_witness.insert(&cell.id);
                return;
            }
            if let Some(doubt) = cell.doubt(DoubtKind::IgnoredOption) {
                let option = IgnoredOption { concern, target: &row.key, doubt: &doubt.text };
                self.for_ignored_options.entry(option).or_default().push(&cell.id);
                return;
            }
        }
        self.add(concern, &headline(row, cell), &self.evidence_and_fix(cell));
    }

    fn evidence_and_fix(&self, cell: &Cell) -> String {
        // The results of earlier releases have no gist.
        let evidence = if self.view.has_baseline || self.is_verbose || cell.gist.is_empty() {
            cell.evidence.clone()
        } else {
            shorten(&cell.gist.join("; "), EVIDENCE_LIMIT)
        };
        let mut text = paragraph("  evidence: ", &evidence, self.width);
        let fix = advice(self.view.results, cell);
        if !fix.is_empty() {
            text += &paragraph("  fix:      ", fix, self.width);
        }
        text
    }

    fn add_ignored_options(&mut self) {
        for (option, ids) in std::mem::take(&mut self.for_ignored_options) {
            let why = format!("INCONCLUSIVE on {}: {}.", option.target, option.doubt);
            self.add(option.concern, &ids.join(", "), &paragraph("  ", &why, self.width));
        }
    }

    fn add_missing_witness(&mut self, command: &str) {
        if self.for_a_witness.is_empty() {
            return;
        }
        let ids: Vec<_> = self.for_a_witness.iter().copied().collect();
        let why = "These are INCONCLUSIVE, since no witness was named to stand for the \
            outside. This would settle them:";
        let body = format!("{}    {}\n", paragraph("  ", why, self.width), printable(command));
        self.add(Concern::NotMeasured, &ids.join(", "), &body);
    }
}

/// What does not fail the run. Rows that have the same note share a line.
pub fn notes(view: &View, folded: &View, width: usize) -> String {
    let mut keys_by_note = IndexMap::<&str, Vec<&str>>::new();
    for row in &view.rows {
        for note in &row.notes {
            keys_by_note.entry(note).or_default().push(&row.target.key);
        }
    }
    let mut text = String::new();
    for row in &folded.rows {
        let is_its_own = |remark: &&&str| !keys_by_note.contains_key(**remark);
        for remark in row.notes.iter().filter(is_its_own) {
            text += &paragraph("note: ", &format!("{}: {remark}", row.target.key), width);
        }
    }
    for (note, keys) in keys_by_note {
        text += &paragraph("note: ", &format!("{}: {note}", some_of(&keys)), width);
    }
    if view.results.of_older_lock {
        text += "note: matrix.lock is of version 1, and what it lacks is unknown until `matrix accept`\n";
    }
    if !view.narrower.is_empty() {
        text += "note: `matrix accept` would record these in matrix.lock\n";
        text += &indented(&view.narrower);
    }
    if !view.unproved.is_empty() {
        text += "note: these are recorded as unproved, and do not fail this run\n";
        for sentence in &view.unproved {
            text += &paragraph("  - ", sentence, width);
        }
    }
    text
}

/// The last line.
pub fn tally(view: &View) -> String {
    if drift::measured_nothing(view.results) {
        return String::new();
    }
    let counts = counts(view);
    let has_odd_rows = view.policies.iter().any(|policy| !policy.oddities.is_empty());
    let closing = if has_odd_rows {
        return String::new();
    } else if !counts.is_empty() {
        counts.join(", ")
    } else if view.unproved.is_empty() {
        "Every cell is as expected".into()
    } else {
        format!("Every cell is as expected, with {} recorded as unproved", view.unproved.len())
    };
    format!("{BOLD}{closing}.{BOLD:#}\n")
}

/// How many there are of each kind of surprise that there is.
fn counts(view: &View) -> Vec<String> {
    let of_rows = view.results.targets.iter().filter_map(drift::of_row);
    let of_cells = view.results.measured().flat_map(Row::cells).filter_map(drift::of_cell);
    let concerns: Vec<_> = of_rows.chain(of_cells).collect();

    let mut counts = Vec::new();
    if !view.wider.is_empty() {
        counts.push(format!("{} wider than matrix.lock", count(view.wider.len(), "fact")));
    }
    for kind in [Concern::Drift, Concern::NotMeasured, Concern::Warning] {
        let number = concerns.iter().filter(|concern| **concern == kind).count();
        if number == 0 {
            continue;
        }
        counts.push(match kind {
            Concern::Drift if view.has_baseline => format!("{} drifted", count(number, "cell")),
            Concern::Drift => format!("{} broken", count(number, "cell")),
            Concern::NotMeasured => format!("{number} not measured"),
            Concern::Warning => count(number, "warning"),
        });
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::results::{DoubtInfo, Results};
    use crate::report::samples::{cell, results, row};

    fn doubted(id: &str, kind: DoubtKind) -> Cell {
        let doubts = vec![DoubtInfo { kind, text: "the doubt".into() }];
        Cell { doubts, gist: vec!["the gist".into()], ..cell(id, Verdict::Inconclusive) }
    }

    fn shown(results: &Results, is_verbose: bool) -> String {
        let text = others(&View::of(results), "matrix again", is_verbose, 200);
        anstream::adapter::strip_str(&text).to_string()
    }

    #[test]
    fn cells_are_grouped_by_their_doubts_and_not_by_their_words() {
        let cells = vec![
            doubted("a", DoubtKind::NoWitness),
            doubted("b", DoubtKind::IgnoredOption),
            doubted("c", DoubtKind::NoWitness),
            doubted("d", DoubtKind::IgnoredOption),
            Cell { evidence: "no witness was named".into(), ..doubted("e", DoubtKind::Gap) },
        ];
        let results = results(vec![row("app", cells)]);
        let text = shown(&results, false);
        assert!(text.contains("not measured: a, c\n") && text.contains("    matrix again\n"));
        assert!(text.contains("not measured: b, d\n  INCONCLUSIVE on app: the doubt.\n"));
        assert!(text.contains("e on app is INCONCLUSIVE"));
        assert_eq!(shown(&results, true).matches("evidence:").count(), 5);
    }

    #[test]
    fn a_first_look_shows_the_gist_if_there_is_one() {
        let earlier = Cell { evidence: "a; b; c".into(), ..cell("old", Verdict::Inconclusive) };
        let mut results = results(vec![row("app", vec![doubted("new", DoubtKind::Gap), earlier])]);
        let text = shown(&results, false);
        assert!(text.contains("evidence: the gist\n") && text.contains("evidence: a; b; c\n"));
        results.locked = true;
        assert!(shown(&results, false).contains("evidence: seen\n"));
    }
}
