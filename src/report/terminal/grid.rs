//! Attempts down, targets across. Columns that do not fit go into a further table below.

use unicode_width::UnicodeWidthStr;

use super::layout::{BOLD, DIM, Piece, paragraph, piece, plain, style, table};
use crate::model::results::{AttemptInfo, Score};
use crate::model::verdict::Verdict;
use crate::report::view::{CellView, RowView, View};

const GAP: usize = 2;
/// With more attempts than this, they stand under their families.
const MOST_UNGROUPED: usize = 12;

/// A brief one leaves out what no row lets through.
pub fn render(view: &View, is_brief: bool, width: usize) -> String {
    let columns = Vec::from_iter(view.measured());
    if columns.is_empty() {
        return String::new();
    }
    let grid = Grid { view, columns: &columns, is_brief };
    grid.in_blocks(width) + &grid.skipped_everywhere(width) + &grid.legend()
}

#[derive(Clone, Copy)]
struct Grid<'a> {
    view: &'a View<'a>,
    columns: &'a [&'a RowView<'a>],
    is_brief: bool,
}

type Line = Vec<Piece>;

fn fits(text: &str, width: usize) -> bool {
    text.lines().all(|line| anstream::adapter::strip_str(line).to_string().width() <= width)
}

impl Grid<'_> {
    /// Tables, one below the other, each with as many columns as fit and at least one.
    fn in_blocks(&self, width: usize) -> String {
        let block = |columns| table(&Grid { columns, ..*self }.lines(), GAP);
        let mut blocks = Vec::new();
        let mut rest = self.columns;
        while !rest.is_empty() {
            let mut taken = 1;
            while taken < rest.len() && fits(&block(&rest[..=taken]), width) {
                taken += 1;
            }
            blocks.push(block(&rest[..taken]));
            rest = &rest[taken..];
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
        line.extend(self.columns.iter().map(|row| piece(&row.target.key, BOLD)));
        line
    }

    fn of_family(&self, family: &str) -> Line {
        let mut line = vec![piece(family, BOLD)];
        for column in self.columns {
            let Score { blocked, total, .. } = column.scores.families[family];
            let fraction = if total == 0 { String::new() } else { format!("{blocked} of {total}") };
            line.push(piece(fraction, BOLD));
        }
        line
    }

    fn of_attempt(&self, attempt: &AttemptInfo) -> Line {
        let indent = if self.is_grouped() { " " } else { "" };
        let mut line = vec![plain(format!("{indent}{}", attempt.id))];
        for column in self.columns {
            line.push(match column.cells.get(attempt.id.as_str()) {
                Some(view) => mark(view),
                None => plain(""),
            });
        }
        line
    }

    fn cells_of(&self, attempt: &AttemptInfo) -> impl Iterator<Item = &CellView<'_>> {
        self.columns.iter().filter_map(|column| column.cells.get(attempt.id.as_str()))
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
        let cells = || self.columns.iter().flat_map(|column| column.cells.values());
        let mut notes = Vec::new();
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

fn mark(view: &CellView) -> Piece {
    let look = style(view.cell.verdict);
    if view.surprise {
        piece(format!("{}!", view.text), look.bold())
    } else {
        piece(&view.text, look)
    }
}

#[test]
fn every_column_keeps_its_name_and_every_cell_its_words() {
    use crate::model::results::Cell;
    use crate::report::samples::{cell, results, row};

    let results = results(vec![
        row("first", vec![cell("low", Verdict::Blocked)]),
        row("second", vec![cell("low", Verdict::Inconclusive)]),
        row("third", vec![Cell { guest_only: true, ..cell("low", Verdict::Open) }]),
    ]);
    let lines = |width| {
        let grid = render(&View::of(&results), false, width);
        let text = anstream::adapter::strip_str(&grid).to_string();
        let wanted = text.lines().filter(|it| it.starts_with("attempt") || it.starts_with("low"));
        Vec::from_iter(wanted.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")))
    };
    assert_eq!(
        lines(80),
        ["attempt first second third", "low BLOCKED INCONCLUSIVE! OPEN (guest only)!"]
    );
    assert_eq!(
        lines(36),
        [
            "attempt first second",
            "low BLOCKED INCONCLUSIVE!",
            "attempt third",
            "low OPEN (guest only)!"
        ]
    );
}
