//! The view for a person at a terminal: the answer, the user's rules, what runs outside, the holes,
//! what is untried or unproved, and the next step. It is written with colours, which `print`
//! takes out for pipes and NO_COLOR.

pub mod comparison;
mod grid;
mod holes;
mod layout;
mod line_up;
mod policy;
mod rules;
mod scores;
mod surprises;

use super::fleet;
use super::view::{View, verdict_text};
use crate::exit::Exit;
use crate::judge::drift;
use crate::model::results::{Results, SOURCED, Status};
use crate::model::verdict::Verdict;
use crate::text::printable;
use holes::Detail;
pub use layout::*;

/// A first look is cut down to so many lines, which leaves room for those of its progress.
const FIRST_LOOK: usize = 55;
/// How many causes a first look shows when it is too long even with one.
const CAUSES_IF_NOTHING_FITS: usize = 3;
const UNTRIED: &str = "Not tried, and so not known to be safe";
const ALIKE: &str = "+N stands for N more rows that came out alike. `--verbose` names them.\n";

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
        match words.iter().position(|word| word == "--") {
            Some(end) => format!("matrix {} {option} -- …", shell_words::join(&words[..end])),
            None => format!("matrix {} {option}", shell_words::join(words)),
        }
    }
}

pub fn render(results: &Results, screen: &Screen) -> String {
    let view = View::of(results);
    let width = width();
    let is_first_look = !view.has_baseline && !screen.verbose;
    let mut above = vec![
        opening(&view, width),
        rules::render(&view, width),
        rules::remarks(&view, "Outside the sandbox", &view.outside, width),
    ];
    if let Some(line_up) = &view.line_up {
        above.extend([line_up::ranking(&view, width), line_up::core(line_up, width)]);
        // A check that fails has to say why in its log.
        let is_failed_check = results.run.strict && drift::exit(results, true) != Exit::AsExpected;
        if !screen.verbose && !is_failed_check {
            above.push(rules::remarks(&view, UNTRIED, &view.untried, width));
            above.push(line_up::remarks(&view, line_up, width));
            return joined(&above);
        }
    }
    above.push(surprises::widenings(&view, width));
    above.extend(view.policies.iter().map(|it| policy::render(it, screen.verbose, width)));
    let below = below_the_holes(&view, screen, is_first_look, width);
    let page = |detail| {
        let holes = holes::risks(&view, detail, width);
        joined(above.iter().chain([&holes]).chain(&below))
    };

    let fits = |text: &str| text.lines().count() <= FIRST_LOOK;
    let whole = page(Detail::Evidence);
    if !is_first_look || fits(&whole) {
        return whole;
    }
    for causes in (1..=view.holes.fixable.len()).rev() {
        let shorter = page(Detail::Only(causes));
        if fits(&shorter) {
            return shorter;
        }
    }
    page(Detail::Only(CAUSES_IF_NOTHING_FITS))
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let filled = parts.into_iter().filter(|part| !part.is_empty());
    Vec::from_iter(filled.map(String::as_str)).join("\n")
}

fn opening(view: &View, width: usize) -> String {
    let mut text = String::new();
    for sentence in view.answer.alarms.iter().chain([&view.answer.sentence]) {
        text += &format!("{BOLD}{}{BOLD:#}\n", paragraph("", sentence, width).trim_end());
    }
    text
}

/// Rows that are alike stand here as one, and those with a baseline only when all is asked for.
fn below_the_holes(
    whole: &View,
    screen: &Screen,
    is_first_look: bool,
    width: usize,
) -> Vec<String> {
    let mut folded = fleet::fold_files(whole.results).into_owned();
    let has_many = folded.targets.len() < whole.results.targets.len();
    folded.targets.retain(|row| screen.verbose || row.about.within.is_none());
    let view = &View { has_baseline: whole.has_baseline, ..View::of(&folded) };
    let is_baseline = |key: &str| whole.policies.iter().any(|policy| policy.baseline == key);
    let has_others = view.measured().any(|row| !is_baseline(&row.target.key));
    let has_several = has_others && view.measured().count() > 1;

    let mut parts = vec![rules::remarks(whole, UNTRIED, &whole.untried, width)];
    if screen.verbose || has_others && !has_several {
        parts.push(holes::accepted(view, width));
    }
    let mut scores = String::new();
    if has_many && has_several && !screen.verbose {
        scores = scores::render(view) + ALIKE;
    } else if screen.verbose || has_several {
        parts.push(grid::render(view, is_first_look, width));
        scores = scores::render(view);
    }
    parts.push(scores + &unmeasured(view.results, width));
    if screen.verbose {
        parts.push(alike(view.results, width));
        parts.push(evidence(view.results, width));
    }
    parts.push(surprises::others(view, &screen.again("--witness local"), screen.verbose, width));
    parts.push(surprises::notes(whole, view, width));
    parts.push(closing(whole, screen, width));
    parts
}

fn closing(view: &View, screen: &Screen, width: usize) -> String {
    if view.has_baseline || view.risks.is_empty() || view.results.has_no_target_file() {
        return surprises::tally(view);
    }
    let can_harden = view
        .results
        .measured()
        .any(|row| row.about.backend == "docker" || row.about.host.contains_key("agent"));
    let harden = if can_harden { "`matrix harden` measures the fixes. " } else { "" };
    let more = if screen.verbose { "" } else { " `--verbose` shows everything." };
    let next = format!(
        "{harden}`matrix init` and `matrix accept` record the holes that you keep, \
            and CI then fails on any other.{more}"
    );
    paragraph("Next: ", &next, width)
}

fn alike(results: &Results, width: usize) -> String {
    let rows = results.targets.iter().filter(|row| row.about.group.is_some());
    let noted = rows.filter(|row| !row.about.notes.is_empty());
    noted.map(|row| paragraph("", &format!("{}: {}", row.key, row.about.notes), width)).collect()
}

fn evidence(results: &Results, width: usize) -> String {
    let mut sections = Vec::new();
    for row in results.measured() {
        let mut lines = String::new();
        for cell in row.cells().filter(|cell| cell.verdict != Verdict::Skipped) {
            let line = format!("{} is {}: {}", cell.id, verdict_text(cell), cell.evidence);
            lines += &paragraph("  ", &line, width);
        }
        sections.push(section(&format!("Evidence for {}", row.key), &lines));
    }
    sections.join("\n")
}

/// A row that fails the run has its own entry further down, and one with no sandbox further up.
fn unmeasured(results: &Results, width: usize) -> String {
    let mut text = String::new();
    for row in &results.targets {
        let reason = row.about.reason.as_deref().unwrap_or(SOURCED);
        let said = match row.status {
            Status::Sourced if row.about.untried.iter().any(|untried| untried.outside) => continue,
            Status::Sourced if reason == SOURCED => "sourced, not measured".into(),
            Status::Sourced => reason.into(),
            Status::Unavailable if row.about.optional => match &row.about.install {
                Some(how) => format!("unavailable: {reason} ({how})"),
                None => format!("unavailable: {reason}"),
            },
            _ => continue,
        };
        text += &paragraph(&format!("{}: ", printable(&row.key)), &said, width);
    }
    text
}

#[test]
fn a_pasted_command_is_not_repeated() {
    let words = ["run", "a b", "--", "docker", "run", "-e", "KEY=secret"];
    let screen = Screen { verbose: false, command: Some(words.map(String::from).into()) };
    assert_eq!(screen.again("--more"), "matrix run 'a b' --more -- …");
}

#[test]
fn what_matters_most_comes_first_and_survives_a_crowded_screen() {
    use super::samples::{cell, results, row, ruled};
    use crate::model::results::{Cause, Cell, Demand, UntriedInfo};

    let caused = |id: &str, number: usize| {
        let cause =
            Cause { text: format!("{id} cause {number}"), location: None, fix: "mend".into() };
        Cell { cause: Some(cause), ..cell(id, Verdict::Open) }
    };
    let mut cells = Vec::from_iter((0..20).flat_map(|n| [caused("low", n), caused("critical", n)]));
    cells.push(Cell { unfixable: true, ..cell("high", Verdict::Open) });
    cells.push(ruled(Demand::MustNotRead, &[".env"], Verdict::Open));
    let mut row = row("app", cells);
    for (note, outside) in [("a key was left out", false), ("a hook runs", true)] {
        let (name, note) = (String::new(), note.into());
        let untried =
            UntriedInfo { name, note, checksum: None, ignored: false, outside, location: None };
        row.about.untried.push(untried);
    }
    let text = render(&results(vec![row]), &Screen { verbose: false, command: None });

    let in_order = [
        ".env must not be read",
        "a hook runs",
        "critical cause 0",
        "critical cause 19",
        "No setting closes high",
        "a key was left out",
    ];
    let places =
        in_order.map(|words| text.find(words).unwrap_or_else(|| panic!("{words}: {text}")));
    assert!(places.is_sorted() && !text.contains("low cause"), "{text}");
}
