//! Two runs side by side: the cells that changed, and what else did.

use super::layout::{BOLD, paragraph, section, style};
use crate::judge::comparison::{CellChange, Comparison, Difference, RowChange, Trend};
use crate::model::results::{Row, Score};
use crate::model::verdict::Verdict;
use crate::report::view::verdict_text;
use crate::text::{count, printable};

pub fn render(comparison: &Comparison, width: usize) -> String {
    let mut parts = Vec::new();
    if !comparison.hosts.is_empty() {
        parts.push(section("The hosts differ", &differences("  ", &comparison.hosts, width)));
    }
    parts.extend(comparison.rows.iter().map(|row| of_row(row, width)));
    parts.push(format!("{BOLD}{}{BOLD:#}\n", closing(comparison)));
    parts.join("\n")
}

fn closing(comparison: &Comparison) -> String {
    let worse = comparison.count(Trend::Worse);
    let better = comparison.count(Trend::Better);
    let others = comparison.count(Trend::Neither);
    let cells = count(worse, "cell");
    let mut text = if worse + better + others == 0 {
        "No cell changed.".into()
    } else if others == 0 {
        format!("{cells} got worse, and {better} better.")
    } else {
        format!("{cells} got worse, {better} better, and {others} changed otherwise.")
    };
    let widenings = comparison.widenings();
    if widenings > 0 {
        text += &format!(" The exposure is wider in {}.", count(widenings, "way"));
    }
    text
}

fn differences(heading: &str, differences: &[Difference], width: usize) -> String {
    let mut text = String::new();
    for Difference { name, old, new } in differences {
        let old = old.as_deref().unwrap_or("(none)");
        let new = new.as_deref().unwrap_or("(none)");
        text += &paragraph(heading, &format!("{name}: {old} → {new}"), width);
    }
    text
}

fn standing(row: Option<&Row>) -> String {
    match row {
        None => "absent".into(),
        Some(row) if row.measured => Score::of(&row.attempts).to_string(),
        Some(_) => "not measured".into(),
    }
}

fn of_row(row: &RowChange, width: usize) -> String {
    let mut keys: Vec<_> = row.old.iter().chain(&row.new).map(|row| row.key.as_str()).collect();
    keys.dedup();
    let title = format!("{}: {} → {}", keys.join(" → "), standing(row.old), standing(row.new));
    let mut text = section(&title, &differences("  host:    ", &row.hosts, width));
    text += &differences("  setting: ", &row.settings, width);
    for change in &row.exposure {
        let heading = if change.wider { "  wider:   " } else { "  tighter: " };
        text += &paragraph(heading, &change.text, width);
    }
    if row.new.is_some_and(|row| row.measured) {
        return text + &row.cells.iter().map(|cell| of_cell(cell, width)).collect::<String>();
    }
    let lost = row.cells.iter().filter(|cell| cell.trend == Trend::Worse).count();
    if lost > 0 {
        text += &format!("  {} {} no longer proved\n", word(Trend::Worse), count(lost, "cell"));
    }
    if let Some(reason) = row.new.and_then(|row| row.about.reason.as_deref()) {
        text += &paragraph("  reason:  ", reason, width);
    }
    text
}

fn word(trend: Trend) -> String {
    let (word, look) = match trend {
        Trend::Worse => ("worse:  ", style(Verdict::Open).bold()),
        Trend::Better => ("better: ", style(Verdict::Blocked).bold()),
        Trend::Neither => ("changed:", BOLD),
    };
    format!("{look}{word}{look:#}")
}

fn of_cell(change: &CellChange, width: usize) -> String {
    let old = change.old.map_or("not tried".into(), verdict_text);
    let new = change.new.map_or("not tried".into(), verdict_text);
    let mut text = format!("  {} {} {old} → {new}\n", word(change.trend), printable(change.id));
    for (heading, cell) in [("    old: ", change.old), ("    new: ", change.new)] {
        if let Some(cell) = cell {
            text += &paragraph(heading, &cell.evidence, width);
        }
    }
    text
}
