//! Each thing that is not as expected, with its evidence and its fix, the gravest first.

use super::layout::{BOLD, paragraph, style};
use crate::judge::drift::{self, Concern};
use crate::model::attempt::Severity;
use crate::model::results::{Cell, Change, Results, Row, Status};
use crate::model::verdict::{Expected, Verdict};
use crate::report::view::{LOCK_ADVICE, advice, headline, unproved};
use crate::text::{count, printable};

fn heading(concern: Concern, text: &str) -> String {
    let (word, look) = match concern {
        Concern::Drift => ("drift", style(Verdict::Open).bold()),
        Concern::NotMeasured => ("not measured", style(Verdict::Error).bold()),
        Concern::Warning => ("warning", style(Verdict::Inconclusive).bold()),
    };
    format!("{look}{word}:{look:#} {BOLD}{}{BOLD:#}\n", printable(text))
}

fn of_cell(results: &Results, row: &Row, cell: &Cell, concern: Concern, width: usize) -> String {
    let expired = cell.accepted.as_ref().filter(|_| cell.expired && cell.verdict == Verdict::Open);
    let mut text = heading(concern, &headline(row, cell));
    text += &paragraph("  evidence: ", &cell.evidence, width);
    text.extend(expired.map(|accepted| paragraph("  accepted: ", &accepted.reason, width)));
    let fix = advice(results, cell);
    text.extend((!fix.is_empty()).then(|| paragraph("  fix:      ", fix, width)));
    text
}

pub fn render(results: &Results, width: usize) -> String {
    let mut entries = Vec::new();
    let mut concerns = Vec::new();
    for row in &results.targets {
        if let Some(concern) = drift::of_row(row) {
            concerns.push(concern);
            let mut text = heading(
                concern,
                &format!(
                    "{} {}",
                    row.key,
                    if row.status == Status::Failed {
                        "ended in an ERROR"
                    } else {
                        "is unavailable"
                    }
                ),
            );
            text +=
                &paragraph("  reason:   ", row.about.reason.as_deref().unwrap_or_default(), width);
            text.extend(
                row.about
                    .install
                    .iter()
                    .filter(|_| row.status == Status::Unavailable)
                    .map(|how| paragraph("  fix:      ", how, width)),
            );
            // The table of scores has said enough of an optional target.
            entries.extend((concern != Concern::Warning).then_some((concern, None, text)));
        }
        for (cell, concern) in row
            .cells()
            .filter(|_| row.measured)
            .filter_map(|cell| Some((cell, drift::of_cell(cell)?)))
        {
            concerns.push(concern);
            entries.push((
                concern,
                results.attempt(&cell.id).map(|attempt| attempt.severity),
                of_cell(results, row, cell, concern, width),
            ));
        }
        entries.extend(row.about.warnings.iter().map(|warning| {
            (
                Concern::Warning,
                None,
                paragraph(&format!("note: {}: ", printable(&row.key)), warning, width),
            )
        }));
    }
    for row in &results.targets {
        let is_news = |cell: &&Cell| {
            cell.advisory && cell.verdict == Verdict::Open && cell.expected == Expected::Any
        };
        for cell in row.attempts.iter().filter(is_news) {
            let text =
                format!("{} is OPEN, which does not fail this run: {}", cell.id, cell.evidence);
            let heading = format!("note: {}: ", printable(&row.key));
            entries.push((Concern::Warning, None, paragraph(&heading, &text, width)));
        }
    }
    let (wider, narrower): (Vec<_>, Vec<_>) = results.changes.iter().partition(|it| it.wider);
    let lines = |all: &[&Change]| {
        String::from_iter(all.iter().map(|it| format!("  {}\n", printable(&it.to_string()))))
    };
    if !wider.is_empty() {
        let text = heading(Concern::Drift, "wider than matrix.lock") + &lines(&wider);
        entries.insert(
            0,
            (
                Concern::Drift,
                Some(Severity::Critical),
                text + &paragraph("  fix: ", LOCK_ADVICE, width),
            ),
        );
    }
    if !narrower.is_empty() {
        let text = "note: `matrix accept` would record these in matrix.lock\n".to_owned();
        entries.push((Concern::Warning, None, text + &lines(&narrower)));
    }
    let unproved = unproved(results);
    if !unproved.is_empty() {
        let lines = unproved.iter().map(|sentence| paragraph("  - ", sentence, width));
        let text = "note: these are recorded as unproved, and do not fail this run\n".to_owned();
        entries.push((Concern::Warning, None, text + &String::from_iter(lines)));
    }
    entries.sort_by_key(|(concern, severity, _)| std::cmp::Reverse((*concern, *severity)));
    let tally = |wanted: Concern| concerns.iter().filter(|concern| **concern == wanted).count();
    let parts = [
        (wider.len(), format!("{} wider than matrix.lock", count(wider.len(), "fact"))),
        (tally(Concern::Drift), format!("{} drifted", count(tally(Concern::Drift), "cell"))),
        (tally(Concern::NotMeasured), format!("{} not measured", tally(Concern::NotMeasured))),
        (tally(Concern::Warning), count(tally(Concern::Warning), "warning")),
    ];
    let parts: Vec<_> =
        parts.into_iter().filter(|(number, _)| *number > 0).map(|(_, part)| part).collect();
    let closing = match parts.as_slice() {
        _ if drift::measured_nothing(results) => "No target was measured".into(),
        [] if !unproved.is_empty() => {
            format!("Every cell is as expected, with {} recorded as unproved", unproved.len())
        }
        [] => "Every cell is as expected".into(),
        parts => parts.join(", "),
    };
    entries
        .into_iter()
        .map(|(.., text)| text + "\n")
        .chain([format!("{BOLD}{closing}.{BOLD:#}\n")])
        .collect()
}
