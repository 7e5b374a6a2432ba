//! The view for a person at a terminal: the grid, the scores, and each surprise.
//! It is written with colours, which `commands::print` takes out for pipes and NO_COLOR.

pub mod comparison;
mod grid;
mod layout;
mod surprises;

use unicode_width::UnicodeWidthStr;

use super::view::{RowView, View};
use crate::model::results::{Results, Score, Status};
use crate::text::shorten;
pub use layout::*;

pub fn render(results: &Results, width: usize) -> String {
    let view = View::of(results);
    let (grid, numbered) = grid::render(&view, width);
    [grid, scores(&view, numbered, width), surprises::render(results, width)]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn fraction(score: Score) -> Piece {
    if score.total == 0 {
        piece("-", DIM)
    } else {
        plain(format!("{} of {}", score.blocked, score.total))
    }
}

fn scores(view: &View, numbered: bool, width: usize) -> String {
    let measured = || view.rows.iter().filter(|row| row.target.measured);
    type Column = (&'static str, bool, fn(&RowView) -> Piece);
    let has_platform = measured().any(|row| row.scores.platform.total > 0);
    let columns: [Column; 6] = [
        ("blocked", true, |row| fraction(row.scores.all)),
        (
            "core",
            measured().any(|row| ![0, row.scores.all.total].contains(&row.scores.core.total)),
            |row| fraction(row.scores.core),
        ),
        ("runtime", has_platform, |row| fraction(row.scores.runtime)),
        ("platform", has_platform, |row| fraction(row.scores.platform)),
        ("open", true, |row| plain(row.scores.all.open.to_string())),
        ("unproved", true, |row| plain(row.scores.all.unproved.to_string())),
    ];
    let shown = || columns.iter().filter(|(_, wanted, _)| *wanted);
    let name = |number: String, key: &str| {
        if numbered { format!("{number:>2} {key}") } else { key.to_owned() }
    };
    let mut titles = vec![piece(name(String::new(), "target"), BOLD)];
    titles.extend(shown().map(|(title, ..)| piece(title, BOLD)));
    let mut lines = vec![titles];
    lines.extend(measured().zip(1..).map(|(row, number)| {
        [plain(name(format!("{number}"), &row.target.key))]
            .into_iter()
            .chain(shown().map(|(.., value)| value(row)))
            .collect()
    }));
    let widest = view.rows.iter().map(|row| row.target.key.width()).max().unwrap_or_default();
    let room = width.saturating_sub(widest + 6).max(30);
    for row in view.rows.iter().map(|row| row.target).filter(|row| !row.measured) {
        let reason = row.about.reason.as_deref().unwrap_or_default();
        let install = row.about.install.as_ref().map(|how| format!(" ({how})"));
        let said = match row.status {
            Status::Sourced => {
                let own =
                    row.about.reason.as_deref().filter(|it| *it != crate::model::results::SOURCED);
                own.unwrap_or("sourced, not measured").into()
            }
            Status::Unavailable => format!("unavailable: {reason}{}", install.unwrap_or_default()),
            _ => format!("failed: {reason}"),
        };
        lines.push(vec![plain(name(String::new(), &row.key)), piece(shorten(&said, room), DIM)]);
    }
    table(&lines, 3)
}
