//! The user's own rules, and the lists of what runs outside the sandbox or was not tried.

use anstyle::Style;
use indexmap::IndexSet;

use super::holes::{INDENT, labelled, with_whole_code};
use super::layout::{BOLD, paragraph, section, style};
use crate::model::results::Location;
use crate::model::verdict::Verdict;
use crate::report::findings::rows_in_short;
use crate::report::rules::{Rule, Standing};
use crate::report::untried::Remark;
use crate::report::view::View;

pub fn render(view: &View, width: usize) -> String {
    if view.rules.is_empty() {
        return String::new();
    }
    let entries: String = view.rules.iter().map(|rule| entry(view, rule, width)).collect();
    section("Your rules", &entries)
}

fn entry(view: &View, rule: &Rule, width: usize) -> String {
    let word = format!("{:?}", rule.standing).to_lowercase();
    let location = rule.location.filter(|_| rule.standing != Standing::Holds);
    let statement = format!("{}{}", rule.words, whereabouts(view, &rule.targets, location));
    let mut text = labelled(&word, look(rule.standing), &statement, width);
    if !rule.evidence.is_empty() {
        text += &paragraph(INDENT, &format!("Evidence: {}", rule.evidence), width);
    }
    if !rule.cause.is_empty() {
        text += &with_whole_code(INDENT, &format!("Allowed by {}.", rule.cause), width);
    }
    if !rule.fix.is_empty() {
        let label = if rule.cause.is_empty() { "In general" } else { "Fix" };
        text += &with_whole_code(INDENT, &format!("{label}: {}.", rule.fix), width);
    }
    text
}

fn look(standing: Standing) -> Style {
    match standing {
        Standing::Broken => style(Verdict::Open).bold(),
        Standing::Unproved => style(Verdict::Inconclusive).bold(),
        Standing::Opens => BOLD,
        Standing::Holds => style(Verdict::Blocked),
    }
}

pub fn remarks(view: &View, title: &str, remarks: &[Remark], width: usize) -> String {
    if remarks.is_empty() {
        return String::new();
    }
    let mut lines = String::new();
    for Remark { text, evidence, targets, location } in remarks {
        let colon = if evidence.is_empty() { "" } else { ": " };
        let text = format!("{text}{colon}{evidence}{}", whereabouts(view, targets, *location));
        lines += &paragraph("  - ", &text, width);
    }
    section(title, &lines)
}

/// The rows, if the run has several, and the line.
fn whereabouts(view: &View, targets: &IndexSet<&str>, location: Option<&Location>) -> String {
    let mut parts = Vec::new();
    if view.has_several_rows {
        parts.push(format!(
            "in {}",
            rows_in_short(view.results, &Vec::from_iter(targets.iter().copied()))
        ));
    }
    parts.extend(location.map(Location::to_string));
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}
