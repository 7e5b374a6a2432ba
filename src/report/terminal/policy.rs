//! The rows that are not simply within their baseline, each with its line and its fix.

use super::holes::with_whole_code;
use super::layout::{paragraph, section, style};
use crate::model::verdict::Verdict;
use crate::protocol::some_of;
use crate::report::policy::{ADVICE, Oddity, Place, Policy};
use crate::text::{count, printable};

/// Of one entry, unless all are asked for.
const MOST_PLACES: usize = 12;
const MOST_FINDINGS: usize = 4;
const INDENT: &str = "    ";

pub fn render(policy: &Policy, verbose: bool, width: usize) -> String {
    let baseline = policy.baseline;
    let mut parts = Vec::new();
    for (is_outside, title) in [(true, "Outside"), (false, "Not proved to be within")] {
        let oddities = policy.oddities.iter().filter(|it| it.is_outside == is_outside);
        let entries = Vec::from_iter(oddities.map(|oddity| entry(oddity, verbose, width)));
        if !entries.is_empty() {
            parts.push(section(&format!("{title} {baseline}"), &entries.join("\n")));
        }
    }
    if !policy.excepted.is_empty() {
        let mut lines = String::new();
        for (key, reasons) in &policy.excepted {
            let reasons = Vec::from_iter(reasons.iter().copied()).join("; ");
            lines += &paragraph("  ", &format!("{key}: {reasons}"), width);
        }
        parts.push(section(&format!("Accepted exceptions to {baseline}"), &lines));
    }
    let mut closing = String::new();
    if !policy.allowed.is_empty() {
        let holes = count(policy.allowed.len(), "hole");
        let text = format!("{baseline} itself has {holes}: {}.", policy.allowed.join(", "));
        closing += &paragraph("", &text, width);
    }
    if !policy.outside.is_empty() {
        closing += &paragraph("", ADVICE, width);
    }
    parts.push(closing);
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn entry(oddity: &Oddity, verbose: bool, width: usize) -> String {
    let look = style(if oddity.is_outside { Verdict::Open } else { Verdict::Inconclusive }).bold();
    let shown = |all: usize, most: usize| if verbose { all } else { all.min(most) };
    let (places, others) = oddity.places.split_at(shown(oddity.places.len(), MOST_PLACES));
    let mut text = String::new();
    for Place { target, location } in places {
        let line = location.as_ref().map(|at| format!(" ({at})"));
        let line = printable(&line.unwrap_or_default());
        text += &format!("  {look}{}{look:#}{line}\n", printable(target));
    }
    if !others.is_empty() {
        let keys = Vec::from_iter(others.iter().map(|place| place.target));
        text += &paragraph("  ", &format!("and {}", some_of(&keys)), width);
    }
    let number = shown(oddity.findings.len(), MOST_FINDINGS);
    for finding in oddity.findings.iter().take(number) {
        text += &paragraph(INDENT, finding, width);
    }
    if oddity.findings.len() > number {
        text += &format!("{INDENT}`--verbose` shows {} more.\n", oddity.findings.len() - number);
    }
    if !oddity.fix.is_empty() {
        text += &with_whole_code(INDENT, &format!("Fix: {}.", oddity.fix), width);
    }
    text
}
