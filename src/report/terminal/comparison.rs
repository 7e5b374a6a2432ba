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
    let closing = match [Trend::Worse, Trend::Better, Trend::Neither]
        .map(|trend| comparison.count(trend))
    {
        [0, 0, 0] => "No cell changed".into(),
        [worse, better, 0] => format!("{} got worse, and {better} better", count(worse, "cell")),
        [worse, better, others] => {
            format!(
                "{} got worse, {better} better, and {others} changed otherwise",
                count(worse, "cell")
            )
        }
    };
    let wider = match comparison.widenings() {
        0 => String::new(),
        number => format!(" The exposure is wider in {}.", count(number, "way")),
    };
    parts.push(format!("{BOLD}{closing}.{wider}{BOLD:#}\n"));
    parts.join("\n")
}

fn differences(heading: &str, differences: &[Difference], width: usize) -> String {
    let line = |Difference { name, old, new }: &Difference| {
        let [old, new] = [old, new].map(|side| side.as_deref().unwrap_or("(none)"));
        paragraph(heading, &format!("{name}: {old} → {new}"), width)
    };
    differences.iter().map(line).collect()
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
    let reason = row.new.and_then(|row| row.about.reason.as_deref());
    text.extend(
        (lost > 0).then(|| {
            format!("  {} {} no longer proved\n", word(Trend::Worse), count(lost, "cell"))
        }),
    );
    text.extend(reason.map(|reason| paragraph("  reason:  ", reason, width)));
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
    let [old, new] =
        [change.old, change.new].map(|cell| cell.map_or("not tried".into(), verdict_text));
    let mut text = format!("  {} {} {old} → {new}\n", word(change.trend), printable(change.id));
    for (heading, cell) in [("    old: ", change.old), ("    new: ", change.new)] {
        text.extend(cell.map(|cell| paragraph(heading, &cell.evidence, width)));
    }
    text
}
