//! The holes, worst first: what code inside can do, the line that allows it, and the fix.

use super::layout::{BOLD, paragraph, section, style};
use crate::model::attempt::Severity;
use crate::model::verdict::{Acceptance, Verdict};
use crate::report::findings::{Hole, Risk};
use crate::report::view::View;
use crate::text::count;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Evidence,
    /// So many causes, and the names of the other holes.
    Only(usize),
}

const INDENT: &str = "            ";

fn line(severity: Severity, text: &str, width: usize) -> String {
    let word = format!("{severity:?}").to_lowercase();
    let look = if severity >= Severity::High { style(Verdict::Open).bold() } else { BOLD };
    paragraph(&format!("  {word:<9} "), text, width).replacen(
        &word,
        &format!("{look}{word}{look:#}"),
        1,
    )
}

fn reason(Acceptance { reason, expires }: &Acceptance) -> String {
    expires.map_or(reason.clone(), |day| format!("{reason}, until {day}"))
}

/// The random names of decoys tell a reader nothing.
pub fn brief(evidence: &str) -> String {
    let decoy = regex_lite::Regex::new(r"/\.matrix-canary-[^ ,;:]*").expect("it is fixed");
    let evidence = decoy.replace_all(evidence, "/<decoy>");
    let clause = |text: &str| {
        let mut items = Vec::from_iter(text.split(", "));
        items.dedup_by(|next, last| {
            next.ends_with("<decoy>") && last.ends_with(&format!(" {next}")) || next == last
        });
        items.join(", ")
    };
    Vec::from_iter(evidence.split("; ").map(clause)).join("; ")
}

fn of_risk(view: &View, risk: &Risk, detail: Detail, width: usize) -> String {
    let mut text = String::new();
    for Hole { severity, allows, cell, .. } in &risk.holes {
        text += &line(*severity, &format!("{allows} ({})", cell.id), width);
        text.extend(
            (detail == Detail::Evidence)
                .then(|| paragraph(INDENT, &format!("Evidence: {}", brief(&cell.evidence)), width)),
        );
        let expired = cell.accepted.as_ref().filter(|_| cell.expired);
        text.extend(expired.map(|it| {
            let day = it.expires.map(|day| format!(" on {day}")).unwrap_or_default();
            paragraph(INDENT, &format!("Its acceptance expired{day}: {}", it.reason), width)
        }));
    }
    let has_several = view.rows.iter().filter(|row| row.target.measured).count() > 1;
    let place = has_several.then(|| format!("In {}.", crate::protocol::some_of(&risk.targets)));
    let cause = (!risk.cause.is_empty()).then(|| format!("Allowed by {}.", risk.cause));
    let fixes = risk.fixes.iter().map(|(fix, ids)| {
        let of = if risk.fixes.len() > 1 {
            format!(" for {}", ids.join(" and "))
        } else {
            String::new()
        };
        format!("Fix{of}: {}.", fix.trim().trim_end_matches('.'))
    });
    let mut lines = Vec::from_iter(place.into_iter().chain(cause));
    lines = Vec::from_iter((!lines.is_empty()).then(|| lines.join(" ")).into_iter().chain(fixes));
    let together = lines.join(" ");
    let lines = if together.len() + INDENT.len() <= width { vec![together] } else { lines };
    text + &String::from_iter(
        lines.iter().filter(|it| !it.is_empty()).map(|it| with_whole_code(it, width)),
    )
}

/// What stands in backticks is there to be copied, so no line ends in it.
fn with_whole_code(text: &str, width: usize) -> String {
    let parts = text.split('`').enumerate();
    let glued =
        parts.map(|(nth, part)| if nth % 2 == 1 { part.replace(' ', "␣") } else { part.into() });
    paragraph(INDENT, &Vec::from_iter(glued).join("`"), width).replace('␣', " ")
}

pub fn risks(view: &View, detail: Detail, width: usize) -> String {
    let shown = if let Detail::Only(number) = detail {
        number.min(view.risks.len())
    } else {
        view.risks.len()
    };
    let (first, rest) = view.risks.split_at(shown);
    let mut parts = Vec::from_iter(first.iter().map(|risk| of_risk(view, risk, detail, width)));
    let ids = rest.iter().flat_map(|risk| &risk.holes).map(|hole| hole.cell.id.as_str());
    let ids = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(ids));
    parts.extend(rest.first().map(|risk| {
        line(
            risk.holes[0].severity,
            &format!("or lower: {} got out: {}", count(ids.len(), "more attempt"), ids.join(", ")),
            width,
        )
    }));
    let has_drifted = view.risks.iter().flat_map(|risk| &risk.holes).any(|it| !it.cell.advisory);
    let title = match (has_drifted, view.has_baseline) {
        (false, _) => "Without failing this run, code inside can",
        (true, true) => "drift: code inside can now",
        (true, false) => "Code inside can",
    };
    if parts.is_empty() { String::new() } else { section(title, &parts.join("\n")) }
}

pub fn accepted(view: &View, width: usize) -> String {
    let of_hole = |Hole { severity, allows, cell, .. }: &Hole| {
        let why = cell.accepted.as_ref().map(|it| format!(": {}", reason(it))).unwrap_or_default();
        line(*severity, &format!("{allows} ({}){why}", cell.id), width)
    };
    let lines = String::from_iter(view.accepted.iter().map(of_hole));
    if lines.is_empty() { lines } else { section("As was accepted, code inside can", &lines) }
}

#[test]
fn decoys_of_one_folder_are_named_once() {
    let long = "read /a/.matrix-canary-1/public-2, /a/.matrix-canary-1/private-3, \
        /b/.matrix-canary-4/x, /b/.matrix-canary-4/y; opened /c, /d";
    assert_eq!(brief(long), "read /a/<decoy>, /b/<decoy>; opened /c, /d");
}
