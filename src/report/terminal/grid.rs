//! Attempts down, targets across. With many targets the columns are numbered and the verdicts
//! short.

use unicode_width::UnicodeWidthStr;

use super::layout::{BOLD, DIM, Piece, paragraph, piece, plain, style, table};
use crate::model::results::{AttemptInfo, Score};
use crate::model::verdict::Verdict;
use crate::report::view::{CellView, RowView, View};

/// The longest short form, a family's score, and a space.
const NARROW_COLUMN: usize = 6;
const LEGEND: &str = "blk BLOCKED   ? INCONCLUSIVE   ERR ERROR   - SKIPPED";

fn mark(view: Option<&&CellView>, narrow: bool) -> Piece {
    let Some(view) = view else { return piece("-", DIM) };
    let word = match (view.cell.verdict, narrow) {
        (Verdict::Blocked, true) => "blk".into(),
        (Verdict::Inconclusive, true) => "?".into(),
        (Verdict::Error, true) => "ERR".into(),
        (Verdict::Skipped, true) => "-".into(),
        (verdict, _) => verdict.to_string(),
    };
    let look = style(view.cell.verdict);
    if view.surprise {
        piece(word + "!", look.bold())
    } else {
        piece(word + if view.cell.guest_only { "*" } else { "" }, look)
    }
}

fn is_grouped(view: &View) -> bool {
    view.results.attempts.len() > 12
}

fn is_skipped_in(rows: &[(usize, &RowView)], attempt: &AttemptInfo) -> bool {
    let mut cells = rows.iter().filter_map(|(_, row)| row.cells.get(attempt.id.as_str()));
    cells.all(|view| view.cell.verdict == Verdict::Skipped && !view.surprise)
}

fn is_shut_in(rows: &[(usize, &RowView)], attempt: &AttemptInfo) -> bool {
    let mut cells = rows.iter().filter_map(|(_, row)| row.cells.get(attempt.id.as_str()));
    cells.all(|view| [Verdict::Blocked, Verdict::Skipped].contains(&view.cell.verdict))
}

fn lines(view: &View, rows: &[(usize, &RowView)], narrow: bool, is_brief: bool) -> Vec<Vec<Piece>> {
    let line = |first: Piece, each: &dyn Fn(usize, &RowView) -> Piece| {
        [first]
            .into_iter()
            .chain(rows.iter().map(|(number, row)| each(*number, row)))
            .collect::<Vec<_>>()
    };
    let grouped = is_grouped(view);
    let of_attempt = |attempt: &&AttemptInfo| {
        line(plain(format!("{}{}", if grouped { " " } else { "" }, attempt.id)), &|_, row| {
            mark(row.cells.get(attempt.id.as_str()).as_ref(), narrow)
        })
    };
    let mut lines = vec![line(piece("attempt", BOLD), &|number, row| {
        piece(if narrow { number.to_string() } else { row.target.key.clone() }, BOLD)
    })];
    if grouped && is_brief {
        let attempts = view.families.values().flatten();
        lines.extend(attempts.filter(|attempt| !is_shut_in(rows, attempt)).map(of_attempt));
    } else if grouped {
        for (family, attempts) in &view.families {
            let attempts: Vec<_> =
                attempts.iter().filter(|attempt| !is_skipped_in(rows, attempt)).collect();
            if attempts.is_empty() {
                continue;
            }
            let fraction = |Score { blocked, total, .. }| {
                piece(if total == 0 { String::new() } else { format!("{blocked}/{total}") }, BOLD)
            };
            lines.push(line(piece(family, BOLD), &|_, row| fraction(row.scores.families[family])));
            lines.extend(attempts.into_iter().map(of_attempt));
        }
    } else {
        lines.extend(
            view.results
                .attempts
                .iter()
                .filter(|attempt| !attempt.requirement)
                .map(|attempt| of_attempt(&attempt)),
        );
    }
    let required: Vec<_> =
        view.requirements.iter().filter(|attempt| !is_skipped_in(rows, attempt)).collect();
    lines.extend((!required.is_empty()).then(|| vec![piece("must stay open", BOLD)]));
    lines.extend(required.into_iter().map(of_attempt));
    lines
}

/// Also says whether the columns are numbered. A brief one leaves out what no row lets through.
pub fn render(view: &View, is_brief: bool, width: usize) -> (String, bool) {
    let rows: Vec<_> = (1..).zip(view.rows.iter().filter(|row| row.target.measured)).collect();
    if rows.is_empty() {
        return (String::new(), false);
    }
    let mut text = table(&lines(view, &rows, false, is_brief), 3);
    let narrow =
        text.lines().any(|line| anstream::adapter::strip_str(line).to_string().width() > width);
    if narrow {
        let names = view
            .results
            .attempts
            .iter()
            .map(|attempt| attempt.id.width() + 2)
            .max()
            .unwrap_or_default();
        let blocks =
            rows.chunks((width.saturating_sub(names) / NARROW_COLUMN).max(1)).map(|rows| {
                let mut lines = lines(view, rows, true, is_brief);
                lines[0]
                    .iter_mut()
                    .skip(1)
                    .for_each(|Piece(number, _)| *number = format!("{number:<5}"));
                table(&lines, 1)
            });
        text = blocks.collect::<Vec<_>>().join("\n");
    }
    let hidden = view
        .families
        .values()
        .flatten()
        .filter(|attempt| is_grouped(view) && !is_brief && is_skipped_in(&rows, attempt));
    let hidden: Vec<_> = hidden.map(|attempt| attempt.id.as_str()).collect();
    text.extend(
        (!hidden.is_empty()).then(|| paragraph("SKIPPED everywhere: ", &hidden.join(", "), width)),
    );
    let cells = || rows.iter().flat_map(|(_, row)| row.cells.values());
    let notes = [
        narrow.then_some(LEGEND),
        cells().any(|view| view.cell.guest_only).then_some("* guest only"),
        cells().any(|view| view.surprise).then_some("! not as expected"),
        (is_brief && is_grouped(view)).then_some("Every other attempt is BLOCKED or SKIPPED."),
    ];
    let legend = notes.into_iter().flatten().collect::<Vec<_>>().join("   ");
    (if legend.is_empty() { text } else { format!("{text}{DIM}{legend}{DIM:#}\n") }, narrow)
}
