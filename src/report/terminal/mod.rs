//! The view for a person at a terminal: the answer, the holes, what is unproved, and the next step.
//! It is written with colours, which `commands::print` takes out for pipes and NO_COLOR.

pub mod comparison;
mod grid;
mod holes;
mod layout;
mod surprises;

use super::view::{RowView, View};
use crate::model::results::{Results, SOURCED, Score, Status};
use crate::model::verdict::Verdict;
use holes::Detail;
pub use layout::*;

/// A first look is cut down to so many lines, which leaves room for those of its progress.
const FIRST_LOOK: usize = 55;

pub struct Screen {
    pub verbose: bool,
    /// The words after `matrix` that made this run.
    pub command: Option<Vec<String>>,
}

impl Screen {
    /// The same run again, with one more option. A pasted command may hold secrets, and is left
    /// out.
    fn again(&self, option: &str) -> String {
        let Some(words) = &self.command else { return format!("matrix run {option}") };
        let end = words.iter().position(|word| word == "--");
        let own = shell_words::join(&words[..end.unwrap_or(words.len())]);
        format!("matrix {own} {option}{}", if end.is_some() { " -- …" } else { "" })
    }
}

pub fn render(results: &Results, screen: &Screen) -> String {
    let (view, width) = (View::of(results), width());
    let is_first_look = !view.has_baseline && !screen.verbose;
    let has_grid = screen.verbose || results.targets.iter().filter(|row| row.measured).count() > 1;
    let bold = |text: &String| format!("{BOLD}{}{BOLD:#}\n", paragraph("", text, width).trim_end());
    let opening = view.answer.alarms.iter().chain([&view.answer.sentence]).map(bold).collect();
    let (grid, numbered) =
        if has_grid { grid::render(&view, is_first_look, width) } else { Default::default() };
    let scores = if has_grid { scores(&view, numbered) } else { String::new() };
    let accepted = (!has_grid || screen.verbose).then(|| holes::accepted(&view, width));
    let (before, after) =
        surprises::render(&view, &screen.again("--witness local"), screen.verbose, width);
    let rest = [
        accepted.unwrap_or_default(),
        grid,
        scores + &unmeasured(results, width),
        if screen.verbose { evidence(results, width) } else { String::new() },
        after,
        closing(&view, screen, width),
    ];
    let with = |detail| {
        let parts = [&opening, &before, &holes::risks(&view, detail, width)].map(String::clone);
        Vec::from_iter(
            parts.iter().chain(&rest).filter(|part| !part.is_empty()).map(String::as_str),
        )
        .join("\n")
    };
    let fewer = (1..=view.risks.len()).rev().map(Detail::Only);
    let mut all = [Detail::Evidence].into_iter().chain(fewer).map(with);
    let fitting = all.find(|text| !is_first_look || text.lines().count() <= FIRST_LOOK);
    fitting.unwrap_or_else(|| with(Detail::Only(3)))
}

fn closing(view: &View, screen: &Screen, width: usize) -> String {
    if view.has_baseline || view.risks.is_empty() {
        return surprises::tally(view);
    }
    let can_harden =
        view.rows.iter().any(|row| row.target.measured && row.target.about.backend == "docker");
    let harden = if can_harden { "`matrix harden` measures the fixes. " } else { "" };
    let more = if screen.verbose { "" } else { " `--verbose` shows everything." };
    let next = format!(
        "{harden}`matrix init` and `matrix accept` record the holes that you keep, \
            and CI then fails on any other.{more}"
    );
    paragraph("Next: ", &next, width)
}

fn evidence(results: &Results, width: usize) -> String {
    let of_row = |row: &crate::model::results::Row| {
        let cells = row.cells().filter(|cell| cell.verdict != Verdict::Skipped);
        let lines = cells.map(|cell| {
            paragraph(
                "  ",
                &format!("{} is {}: {}", cell.id, super::verdict_text(cell), cell.evidence),
                width,
            )
        });
        section(&format!("Evidence for {}", row.key), &String::from_iter(lines))
    };
    Vec::from_iter(results.targets.iter().filter(|row| row.measured).map(of_row)).join("\n")
}

/// A row that fails the run has its own entry further down.
fn unmeasured(results: &Results, width: usize) -> String {
    let line = |row: &crate::model::results::Row| {
        let reason = row.about.reason.as_deref().unwrap_or(SOURCED);
        let install = row.about.install.as_ref().map(|how| format!(" ({how})")).unwrap_or_default();
        let said = match row.status {
            Status::Sourced if reason == SOURCED => "sourced, not measured".into(),
            Status::Sourced => reason.into(),
            Status::Unavailable if row.about.optional => format!("unavailable: {reason}{install}"),
            _ => return None,
        };
        Some(paragraph(&format!("{}: ", crate::text::printable(&row.key)), &said, width))
    };
    results.targets.iter().filter_map(line).collect()
}

fn fraction(score: Score) -> Piece {
    if score.total == 0 {
        piece("-", DIM)
    } else {
        plain(format!("{} of {}", score.blocked, score.total))
    }
}

fn scores(view: &View, numbered: bool) -> String {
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
    table(&lines, 3)
}
