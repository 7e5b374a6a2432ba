//! The table of each target's scores.

use super::layout::{BOLD, DIM, Piece, piece, plain, table};
use crate::model::results::Score;
use crate::report::view::{Scores, View};

const GAP: usize = 3;

struct Column {
    title: &'static str,
    value: fn(&Scores) -> Piece,
}

pub fn render(view: &View) -> String {
    let columns = columns(view);
    let mut titles = vec![piece("target", BOLD)];
    titles.extend(columns.iter().map(|column| piece(column.title, BOLD)));
    let mut lines = vec![titles];
    for row in view.measured() {
        let mut line = vec![plain(&row.target.key)];
        line.extend(columns.iter().map(|column| (column.value)(&row.scores)));
        lines.push(line);
    }
    table(&lines, GAP)
}

/// A column that would be empty, or would repeat the first, is left out.
fn columns(view: &View) -> Vec<Column> {
    let all = || view.measured().map(|row| &row.scores);
    let mut columns = vec![Column { title: "blocked", value: |scores| fraction(scores.all) }];
    if all().any(|scores| scores.core.total > 0 && scores.core.total != scores.all.total) {
        columns.push(Column { title: "core", value: |scores| fraction(scores.core) });
    }
    if all().any(|scores| scores.platform.total > 0) {
        columns.push(Column { title: "runtime", value: |scores| fraction(scores.runtime) });
        columns.push(Column { title: "platform", value: |scores| fraction(scores.platform) });
    }
    columns.push(Column { title: "open", value: |scores| number(scores.all.open) });
    columns.push(Column { title: "unproved", value: |scores| number(scores.all.unproved) });
    columns
}

fn fraction(score: Score) -> Piece {
    if score.total == 0 {
        piece("-", DIM)
    } else {
        plain(format!("{} of {}", score.blocked, score.total))
    }
}

fn number(number: usize) -> Piece {
    plain(number.to_string())
}
