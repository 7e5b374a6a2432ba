//! The screen for a run of the built-in targets: the ranking, the core attempts, and what is missing.

use unicode_width::UnicodeWidthStr;

use super::layout::{BOLD, DIM, Piece, paragraph, piece, plain, section, style, table};
use crate::judge::drift::{self, Concern};
use crate::model::results::Status;
use crate::model::verdict::Verdict;
use crate::protocol::some_of;
use crate::report::findings;
use crate::report::line_up::LineUp;
use crate::report::ranking::Place;
use crate::report::view::View;
use crate::text::{listed, shorten};

const GAP: usize = 2;
const SEVERITIES: [&str; 4] = ["critical", "high", "medium", "low"];
const WORST: &str = "at worst, code inside can";
const NEXT: &str =
    "`matrix run compose.yaml` measures a sandbox of your own. `--verbose` shows everything.";

pub fn ranking(view: &View, width: usize) -> String {
    let places = &view.ranking[0].places;
    let name = |place: &Place| format!("{:>2} {}", place.rank, view.results.targets[place.row].key);
    let widest_name = places.iter().map(|place| name(place).width()).max().unwrap_or_default();
    let counts: usize = SEVERITIES.iter().map(|title| title.len() + GAP).sum();
    let room = width.saturating_sub(widest_name + GAP + counts).max(WORST.len());

    let mut titles = vec![piece("   sandbox", BOLD)];
    titles.extend(SEVERITIES.map(|title| piece(title, BOLD)));
    titles.push(piece(WORST, BOLD));
    let mut lines = vec![titles];
    for place in places {
        let mut line = vec![plain(name(place))];
        for (title, escapes) in SEVERITIES.iter().zip(place.escapes) {
            line.push(number(escapes, title.len()));
        }
        let worst = match place.worst.first() {
            Some(id) => findings::allows(view.results, id),
            None if place.unproved > 0 => "do nothing that was proved".into(),
            None => "do nothing that was tried".into(),
        };
        line.push(plain(shorten(&worst, room)));
        lines.push(line);
    }
    section("Escapes, by severity", &table(&lines, GAP))
}

fn number(escapes: usize, width: usize) -> Piece {
    let look = if escapes == 0 { DIM } else { style(Verdict::Open) };
    piece(format!("{escapes:>width$}"), look)
}

pub fn core(line_up: &LineUp, width: usize) -> String {
    let Some(longest) = line_up.core.iter().map(|attempt| attempt.id.width()).max() else {
        return String::new();
    };
    let mut lines = String::new();
    for attempt in &line_up.core {
        let text = format!("{}: {}", attempt.allows, attempt.outcome);
        lines += &paragraph(&format!("  {:<longest$}  ", attempt.id), &text, width);
    }
    section("By the core attempts, code inside can", &lines)
}

/// All that the ranking leaves open, each kind in one paragraph.
pub fn remarks(view: &View, line_up: &LineUp, width: usize) -> String {
    let mut text = String::new();
    let mut add = |heading: &str, remark: String| {
        if !remark.is_empty() {
            text += &paragraph(&format!("{heading:<13}"), &remark, width);
        }
    };
    add("Unexpected:", unexpected(view));
    add("Unproved:", unproved(view));
    if !line_up.unranked.is_empty() {
        add("Not ranked:", format!("{} got other attempts.", listed(&line_up.unranked)));
    }
    add("Unavailable:", some_of(&line_up.missing));
    add("Next:", NEXT.into());
    text
}

fn unproved(view: &View) -> String {
    let mut rows = Vec::new();
    for place in view.ranking[0].places.iter().filter(|place| place.unproved > 0) {
        rows.push(format!("{} in {}", place.unproved, view.results.targets[place.row].key));
    }
    if rows.is_empty() {
        return String::new();
    }
    let mut text = format!("{}. Each counts as an escape.", listed(&rows));
    if view.results.run.has_outside == Some(false) {
        text += " An open network is proved by `--witness local`, which takes sudo or Docker.";
    }
    text
}

/// What fails the run.
fn unexpected(view: &View) -> String {
    let mut surprises = Vec::new();
    for row in &view.results.targets {
        if row.status == Status::Failed {
            surprises.push(format!("{} ended in an ERROR", row.key));
            continue;
        }
        for cell in row.cells().filter(|cell| drift::of_cell(cell) > Some(Concern::Warning)) {
            surprises.push(format!("{} is {} in {}", cell.id, cell.verdict, row.key));
        }
    }
    if surprises.is_empty() {
        return String::new();
    }
    format!("{}. That fails this run, and `--verbose` says why.", some_of(&surprises))
}
