//! The holes, worst first: what code inside can do, the line that allows it, and the fix.

use anstyle::Style;
use indexmap::IndexSet;

use super::layout::{BOLD, paragraph, section, style};
use crate::model::attempt::Severity;
use crate::model::verdict::Verdict;
use crate::report::findings::{Hole, Risk, rows_in_short};
use crate::report::view::View;
use crate::text::{count, listed};

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Evidence,
    /// So many causes, or all the critical ones if they are more, and the names of the other holes.
    Only(usize),
}

pub const INDENT: &str = "            ";
/// Stands for a space at which no line may end.
const GLUE: &str = "␣";

pub fn risks(view: &View, detail: Detail, width: usize) -> String {
    let risks = &view.holes.fixable;
    let mut parts = Vec::new();
    if !risks.is_empty() {
        parts.push(fixable(view, risks, detail, width));
    }
    parts.push(view.holes.others.iter().map(|it| with_whole_code("", it, width)).collect());
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn fixable(view: &View, risks: &[Risk], detail: Detail, width: usize) -> String {
    let critical = risks.iter().filter(|risk| risk.holes[0].severity == Severity::Critical).count();
    let (shown, rest) = match detail {
        Detail::Evidence => risks.split_at(risks.len()),
        Detail::Only(number) => risks.split_at(number.max(critical).min(risks.len())),
    };
    let mut parts: Vec<_> = shown.iter().map(|risk| of_risk(view, risk, detail, width)).collect();
    parts.extend(by_name_only(rest, width));

    let is_advisory = risks.iter().flat_map(|risk| &risk.holes).all(|it| it.cell.advisory);
    let title = if is_advisory {
        "Without failing this run, code inside can"
    } else if view.has_baseline {
        "drift: code inside can now"
    } else {
        "Code inside can"
    };
    section(title, &parts.join("\n"))
}

pub fn accepted(view: &View, width: usize) -> String {
    if view.accepted.is_empty() {
        return String::new();
    }
    let mut lines = String::new();
    for hole in &view.accepted {
        let mut text = format!("{} ({})", hole.allows, hole.cell.id);
        if let Some(acceptance) = &hole.cell.accepted {
            text += &format!(": {}", acceptance.reason);
            if let Some(day) = acceptance.expires {
                text += &format!(", until {day}");
            }
        }
        lines += &line(hole.severity, &text, width);
    }
    section("As was accepted, code inside can", &lines)
}

fn line(severity: Severity, text: &str, width: usize) -> String {
    let word = format!("{severity:?}").to_lowercase();
    let look = if severity >= Severity::High { style(Verdict::Open).bold() } else { BOLD };
    labelled(&word, look, text, width)
}

pub fn labelled(word: &str, look: Style, text: &str, width: usize) -> String {
    // The colour comes last, or its codes would count towards the width.
    let wrapped = paragraph(&format!("  {word:<9} "), text, width);
    wrapped.replacen(word, &format!("{look}{word}{look:#}"), 1)
}

fn by_name_only(risks: &[Risk], width: usize) -> Option<String> {
    let holes = || risks.iter().flat_map(|risk| &risk.holes);
    let worst = holes().next()?;
    let ids: IndexSet<_> = holes().map(|hole| hole.cell.id.as_str()).collect();
    let attempts = count(ids.len(), "more attempt");
    let text = format!("or lower: {attempts} got out: {}", Vec::from_iter(ids).join(", "));
    Some(line(worst.severity, &text, width))
}

fn of_risk(view: &View, risk: &Risk, detail: Detail, width: usize) -> String {
    let mut text: String = risk.holes.iter().map(|hole| of_hole(hole, detail, width)).collect();
    let mut lines = cause_and_fixes(view, risk);
    let together = lines.join(" ");
    if !lines.is_empty() && INDENT.len() + together.len() <= width {
        lines = vec![together];
    }
    for line in &lines {
        text += &with_whole_code(INDENT, line, width);
    }
    text
}

fn of_hole(hole: &Hole, detail: Detail, width: usize) -> String {
    let cell = hole.cell;
    let mut text = line(hole.severity, &format!("{} ({})", hole.allows, cell.id), width);
    if detail == Detail::Evidence {
        text += &paragraph(INDENT, &format!("Evidence: {}", cell.evidence), width);
    }
    if cell.expired
        && let Some(acceptance) = &cell.accepted
    {
        let day = acceptance.expires.map(|day| format!(" on {day}")).unwrap_or_default();
        let expiry = format!("Its acceptance expired{day}: {}", acceptance.reason);
        text += &paragraph(INDENT, &expiry, width);
    }
    text
}

/// One line for where the risk is and what allows it, and one for each fix.
fn cause_and_fixes(view: &View, risk: &Risk) -> Vec<String> {
    let mut opening = Vec::new();
    if view.results.measured().count() > 1 {
        opening.push(format!("In {}.", rows_in_short(view.results, &risk.targets)));
    }
    if !risk.cause.is_empty() {
        opening.push(format!("Allowed by {}.", risk.cause));
    }
    let mut lines = Vec::new();
    if !opening.is_empty() {
        lines.push(opening.join(" "));
    }
    let label = if risk.cause.is_empty() { "In general" } else { "Fix" };
    for (fix, ids) in &risk.fixes {
        let fix = fix.trim().trim_end_matches('.');
        if risk.fixes.len() > 1 {
            lines.push(format!("{label} for {}: {fix}.", listed(ids)));
        } else {
            lines.push(format!("{label}: {fix}."));
        }
    }
    lines
}

/// What stands in backticks is there to be copied, so no line ends in it unless it is too long for one.
pub fn with_whole_code(indent: &str, text: &str, width: usize) -> String {
    let mut parts = Vec::new();
    for (index, part) in text.split('`').enumerate() {
        let is_code = index % 2 == 1;
        if is_code && part.len() < width {
            parts.push(part.replace(' ', GLUE));
        } else {
            parts.push(part.into());
        }
    }
    let glued = parts.join("`");
    paragraph(indent, &glued, width).replace(GLUE, " ")
}

#[test]
fn no_line_ends_within_code() {
    let wrapped = with_whole_code(INDENT, "set it to `--network none` there", INDENT.len() + 20);
    let lines: Vec<_> = wrapped.lines().map(str::trim).collect();
    assert_eq!(lines, ["set it to", "`--network none`", "there"]);
    assert_eq!(with_whole_code("", "`aaa bbb ccc`", 10), "`aaa bbb\nccc`\n");
}
