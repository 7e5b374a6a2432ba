//! The view for a person at a terminal: the grid, the scores, and each surprise.
//! It is written with colours, which `commands::print` takes out for pipes and NO_COLOR.

pub mod comparison;
mod grid;
mod surprises;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::view::{RowView, View};
use crate::model::results::{Results, Score, Status};
use crate::model::verdict::Verdict;
use crate::text::{printable, shorten};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Blocked => AnsiColor::Green.on_default(),
        Verdict::Open => AnsiColor::Red.on_default(),
        Verdict::Inconclusive => AnsiColor::Yellow.on_default(),
        Verdict::Error => AnsiColor::Magenta.on_default(),
        Verdict::Skipped => DIM,
    }
}

pub fn width() -> usize {
    let declared = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    let measured =
        rustix::termios::tcgetwinsize(std::io::stdout()).ok().map(|size| usize::from(size.ws_col));
    declared.or(measured).filter(|columns| *columns > 0).unwrap_or(100).max(50)
}

/// Text that is safe to print, and how it looks.
#[derive(Clone, Default)]
pub struct Piece(String, Style);

pub fn piece(text: impl AsRef<str>, style: Style) -> Piece {
    Piece(printable(text.as_ref()), style)
}

pub fn plain(text: impl AsRef<str>) -> Piece {
    piece(text, Style::new())
}

/// Lines up the columns. The last piece of a line may run on, and sets no width.
pub fn table(lines: &[Vec<Piece>], gap: usize) -> String {
    let column = |index: usize| {
        lines
            .iter()
            .filter(|line| index + 1 < line.len())
            .map(|line| line[index].0.width())
            .max()
            .unwrap_or_default()
    };
    let widths: Vec<_> =
        (0..lines.iter().map(Vec::len).max().unwrap_or_default()).map(column).collect();
    let render = |line: &Vec<Piece>| {
        let padded = line.iter().zip(&widths).map(|(Piece(text, style), width)| {
            let painted =
                if text.is_empty() { String::new() } else { format!("{style}{text}{style:#}") };
            painted + &" ".repeat((width + gap).saturating_sub(text.width()))
        });
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    lines.iter().map(render).collect()
}

/// A paragraph under a short heading, such as "fix:".
pub fn paragraph(heading: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(heading.width());
    let options = textwrap::Options::new(width)
        .initial_indent(heading)
        .subsequent_indent(&indent)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")), options)
        + "\n"
}

/// `body` must already be safe to print.
pub fn section(title: &str, body: &str) -> String {
    format!("{BOLD}{}{BOLD:#}\n{body}", printable(title))
}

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
    let mut lines = vec![
        [name(String::new(), "target")]
            .into_iter()
            .chain(shown().map(|(title, ..)| (*title).into()))
            .map(|title| piece(title, BOLD))
            .collect::<Vec<_>>(),
    ];
    lines.extend(measured().zip(1..).map(|(row, number)| {
        [plain(name(format!("{number}"), &row.target.key))]
            .into_iter()
            .chain(shown().map(|(.., value)| value(row)))
            .collect()
    }));
    let room = width
        .saturating_sub(
            view.rows.iter().map(|row| row.target.key.width()).max().unwrap_or_default() + 6,
        )
        .max(30);
    for row in view.rows.iter().map(|row| row.target).filter(|row| !row.measured) {
        let (reason, install) = (
            row.about.reason.as_deref().unwrap_or_default(),
            row.about.install.as_ref().map(|how| format!(" ({how})")),
        );
        let said = match row.status {
            Status::Sourced => "sourced, not measured".into(),
            Status::Unavailable => format!("unavailable: {reason}{}", install.unwrap_or_default()),
            _ => format!("failed: {reason}"),
        };
        lines.push(vec![plain(name(String::new(), &row.key)), piece(shorten(&said, room), DIM)]);
    }
    table(&lines, 3)
}
