//! What a plan would start and try, for `--dry-run`.

use crate::backend;
use crate::model::settings::Settings;
use crate::plan::{Course, Plan, RowPlan};
use crate::report::terminal::{self, BOLD, paragraph};
use crate::text::printable;

pub fn render(plan: &Plan, settings: &Settings) -> String {
    let width = terminal::width();
    let rows: String = plan.rows.iter().map(|row| of_row(row, width)).collect();
    let Settings { witness, egress, egress_ip, metadata, .. } = settings;
    let named: Vec<_> =
        [witness, egress, egress_ip, metadata].into_iter().flatten().cloned().collect();
    let addresses =
        if named.is_empty() { "none, beyond any in `must_reach`" } else { &named.join(", ") };
    rows + &paragraph("Outside addresses: ", addresses, width)
}

fn of_row(row: &RowPlan, width: usize) -> String {
    let mut text = format!("{BOLD}{}{BOLD:#}\n", printable(&row.target.key));
    if let Some(why) = row.target.unreadable() {
        return text + &paragraph("  fails:   ", why, width);
    }
    for step in &row.target.config.setup {
        text += &paragraph("  sets up: ", &step.command.templates().join(" "), width);
    }
    text += &paragraph("  starts:  ", &backend::preview(&row.target), width);
    let (tried, skipped): (Vec<_>, Vec<_>) =
        row.cells.iter().partition(|cell| cell.course == Course::Try);
    for (heading, cells) in [("  tries:   ", tried), ("  skips:   ", skipped)] {
        let ids: Vec<_> = cells.iter().map(|cell| cell.attempt.id.as_str()).collect();
        if !ids.is_empty() {
            text += &paragraph(heading, &ids.join(", "), width);
        }
    }
    text
}
