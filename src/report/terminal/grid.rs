//! Attempts down, targets across. With many targets the columns are numbered and the verdicts
//! short.

use unicode_width::UnicodeWidthStr;

use super::layout::{BOLD, DIM, Piece, paragraph, piece, plain, style, table};
use crate::model::results::{AttemptInfo, Score};
use crate::model::verdict::Verdict;
use crate::report::view::{CellView, RowView, View};

/// The longest short form, a family's score, and a space.
const NARROW_COLUMN: usize = 6;
const WIDE_GAP: usize = 3;
const NARROW_GAP: usize = 1;
/// With more attempts than this, they stand under their families.
const MOST_UNGROUPED: usize = 12;
const LEGEND: &str = "blk BLOCKED   ? INCONCLUSIVE   ERR ERROR   - SKIPPED";

#[derive(Default)]
pub struct Rendered {
    pub text: String,
    /// The columns have numbers in place of the targets' keys.
    pub is_numbered: bool,
}

/// A brief one leaves out what no row lets through.
pub fn render(view: &View, is_brief: bool, width: usize) -> Rendered {
    let numbered = view.measured().zip(1..);
    let columns: Vec<_> = numbered.map(|(row, number)| Column { number, row }).collect();
    if columns.is_empty() {
        return Rendered::default();
    }
    let mut grid = Grid { view, columns: &columns, is_brief, is_narrow: false };
    let mut text = table(&grid.lines(), WIDE_GAP);
    if text.lines().any(|line| anstream::adapter::strip_str(line).to_string().width() > width) {
        grid.is_narrow = true;
        text = grid.in_blocks(width);
    }
    text += &grid.skipped_everywhere(width);
    text += &grid.legend();
    Rendered { text, is_numbered: grid.is_narrow }
}

struct Column<'a> {
    number: usize,
    row: &'a RowView<'a>,
}

#[derive(Clone, Copy)]
struct Grid<'a> {
    view: &'a View<'a>,
    columns: &'a [Column<'a>],
    is_brief: bool,
    is_narrow: bool,
}

type Line = Vec<Piece>;

impl Grid<'_> {
    /// Several tables, one below the other, each with as many columns as fit.
    fn in_blocks(&self, width: usize) -> String {
        let ids = self.view.results.attempts.iter().map(|attempt| attempt.id.width());
        // An id has an indent before it and a gap after it.
        let first_column = ids.max().map_or(0, |longest| 1 + longest + NARROW_GAP);
        let fitting = (width.saturating_sub(first_column) / NARROW_COLUMN).max(1);
        let mut blocks = Vec::new();
        for columns in self.columns.chunks(fitting) {
            blocks.push(table(&Grid { columns, ..*self }.lines(), NARROW_GAP));
        }
        blocks.join("\n")
    }

    fn is_grouped(&self) -> bool {
        self.view.results.attempts.len() > MOST_UNGROUPED
    }

    fn lines(&self) -> Vec<Line> {
        let view = self.view;
        let mut lines = vec![self.titles()];
        if !self.is_grouped() {
            let scored = view.results.attempts.iter().filter(|attempt| !attempt.requirement);
            lines.extend(scored.map(|attempt| self.of_attempt(attempt)));
        } else if self.is_brief {
            let open = view.families.values().flatten().filter(|attempt| !self.is_shut(attempt));
            lines.extend(open.map(|attempt| self.of_attempt(attempt)));
        } else {
            for (family, attempts) in &view.families {
                lines.extend(self.group(self.of_family(family), attempts));
            }
        }
        lines.extend(self.group(vec![piece("must stay open", BOLD)], &view.requirements));
        lines
    }

    /// Nothing if all of its attempts were skipped.
    fn group(&self, heading: Line, attempts: &[&AttemptInfo]) -> Vec<Line> {
        let tried = attempts.iter().filter(|attempt| !self.is_skipped(attempt));
        let mut lines: Vec<_> = tried.map(|attempt| self.of_attempt(attempt)).collect();
        if !lines.is_empty() {
            lines.insert(0, heading);
        }
        lines
    }

    fn titles(&self) -> Line {
        let mut line = vec![piece("attempt", BOLD)];
        for Column { number, row } in self.columns {
            if self.is_narrow {
                line.push(piece(format!("{number:<0$}", NARROW_COLUMN - NARROW_GAP), BOLD));
            } else {
                line.push(piece(&row.target.key, BOLD));
            }
        }
        line
    }

    fn of_family(&self, family: &str) -> Line {
        let mut line = vec![piece(family, BOLD)];
        for column in self.columns {
            let Score { blocked, total, .. } = column.row.scores.families[family];
            let fraction = if total == 0 { String::new() } else { format!("{blocked}/{total}") };
            line.push(piece(fraction, BOLD));
        }
        line
    }

    fn of_attempt(&self, attempt: &AttemptInfo) -> Line {
        let indent = if self.is_grouped() { " " } else { "" };
        let mut line = vec![plain(format!("{indent}{}", attempt.id))];
        for column in self.columns {
            line.push(match column.row.cells.get(attempt.id.as_str()) {
                Some(view) => self.mark(view),
                None => piece("-", DIM),
            });
        }
        line
    }

    fn mark(&self, view: &CellView) -> Piece {
        let verdict = view.cell.verdict;
        let word = if self.is_narrow { short_form(verdict).into() } else { verdict.to_string() };
        if view.surprise {
            piece(word + "!", style(verdict).bold())
        } else if view.cell.guest_only {
            piece(word + "*", style(verdict))
        } else {
            piece(word, style(verdict))
        }
    }

    fn cells_of(&self, attempt: &AttemptInfo) -> impl Iterator<Item = &CellView<'_>> {
        self.columns.iter().filter_map(|column| column.row.cells.get(attempt.id.as_str()))
    }

    fn is_skipped(&self, attempt: &AttemptInfo) -> bool {
        self.cells_of(attempt).all(|view| view.cell.verdict == Verdict::Skipped && !view.surprise)
    }

    fn is_shut(&self, attempt: &AttemptInfo) -> bool {
        let mut verdicts = self.cells_of(attempt).map(|view| view.cell.verdict);
        verdicts.all(|verdict| matches!(verdict, Verdict::Blocked | Verdict::Skipped))
    }

    /// Names the attempts that the families leave out.
    fn skipped_everywhere(&self, width: usize) -> String {
        let attempts = self.view.families.values().flatten();
        let ids: Vec<_> = attempts.filter(|it| self.is_skipped(it)).map(|it| &*it.id).collect();
        if !self.is_grouped() || self.is_brief || ids.is_empty() {
            return String::new();
        }
        paragraph("SKIPPED everywhere: ", &ids.join(", "), width)
    }

    fn legend(&self) -> String {
        let cells = || self.columns.iter().flat_map(|column| column.row.cells.values());
        let mut notes = Vec::new();
        if self.is_narrow {
            notes.push(LEGEND);
        }
        if cells().any(|view| view.cell.guest_only) {
            notes.push("* guest only");
        }
        if cells().any(|view| view.surprise) {
            notes.push("! not as expected");
        }
        if self.is_brief && self.is_grouped() {
            notes.push("Every other attempt is BLOCKED or SKIPPED.");
        }
        if notes.is_empty() {
            return String::new();
        }
        format!("{DIM}{}{DIM:#}\n", notes.join("   "))
    }
}

fn short_form(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Open => "OPEN",
        Verdict::Blocked => "blk",
        Verdict::Inconclusive => "?",
        Verdict::Error => "ERR",
        Verdict::Skipped => "-",
    }
}

#[test]
fn columns_that_do_not_fit_are_numbered_and_go_into_blocks() {
    use crate::report::samples::{cell, results, row};

    let rows = ["first", "second", "third"].map(|key| row(key, vec![cell("low", Verdict::Open)]));
    let results = results(rows.into());
    let titles = |width| {
        let grid = render(&View::of(&results), false, width);
        let text = anstream::adapter::strip_str(&grid.text).to_string();
        let titles = text.lines().filter_map(|line| line.strip_prefix("attempt"));
        let words = titles.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        (grid.is_numbered, words.collect::<Vec<_>>().join(" | "))
    };
    assert_eq!(titles(80), (false, "first second third".into()));
    assert_eq!(titles(24), (true, "1 2 | 3".into()));
}
