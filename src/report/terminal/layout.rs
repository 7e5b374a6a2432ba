//! Colours, columns and paragraphs.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::verdict::Verdict;
use crate::text::printable;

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
pub struct Piece(pub(super) String, pub(super) Style);

pub fn piece(text: impl AsRef<str>, style: Style) -> Piece {
    Piece(printable(text.as_ref()), style)
}

pub fn plain(text: impl AsRef<str>) -> Piece {
    piece(text, Style::new())
}

/// Lines up the columns. The last piece of a line may run on, and sets no width.
pub fn table(lines: &[Vec<Piece>], gap: usize) -> String {
    let column = |index: usize| {
        let inner = lines.iter().filter(|line| index + 1 < line.len());
        inner.map(|line| line[index].0.width()).max().unwrap_or_default()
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
