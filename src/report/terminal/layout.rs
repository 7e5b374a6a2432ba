//! Colours, columns and paragraphs.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::verdict::Verdict;
use crate::text::printable;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

const USUAL_WIDTH: usize = 100;
const LEAST_WIDTH: usize = 50;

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
    declared.or(measured).filter(|columns| *columns > 0).unwrap_or(USUAL_WIDTH).max(LEAST_WIDTH)
}

/// Text that is safe to print, and how it looks.
#[derive(Clone, Default)]
pub struct Piece {
    text: String,
    style: Style,
}

pub fn piece(text: impl AsRef<str>, style: Style) -> Piece {
    Piece { text: printable(text.as_ref()), style }
}

pub fn plain(text: impl AsRef<str>) -> Piece {
    piece(text, Style::new())
}

/// Lines up the columns. The last piece of a line may run on, and sets no width.
pub fn table(lines: &[Vec<Piece>], gap: usize) -> String {
    let mut widths = vec![0; lines.iter().map(Vec::len).max().unwrap_or_default()];
    for line in lines {
        let Some((_, inner)) = line.split_last() else { continue };
        for (width, piece) in widths.iter_mut().zip(inner) {
            *width = piece.text.width().max(*width);
        }
    }

    let mut table = String::new();
    for line in lines {
        let mut padded = String::new();
        for (Piece { text, style }, width) in line.iter().zip(&widths) {
            if !text.is_empty() {
                padded += &format!("{style}{text}{style:#}");
            }
            padded += &" ".repeat((width + gap).saturating_sub(text.width()));
        }
        table += padded.trim_end();
        table.push('\n');
    }
    table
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
    let words: Vec<_> = text.split_whitespace().collect();
    textwrap::fill(&printable(&words.join(" ")), options) + "\n"
}

/// `body` must already be safe to print.
pub fn section(title: &str, body: &str) -> String {
    format!("{BOLD}{}{BOLD:#}\n{body}", printable(title))
}

#[test]
fn the_last_piece_of_a_line_sets_no_width() {
    let line = |texts: &[&str]| texts.iter().map(plain).collect();
    let lines = [line(&["a", "b"]), line(&["a long heading"]), line(&["ccc", "d"])];
    assert_eq!(table(&lines, 2), "a    b\na long heading\nccc  d\n");
}
