//! What is not as expected, apart from the holes: the lock, other verdicts, and what is unproved.

use indexmap::{IndexMap, IndexSet};

use super::layout::{BOLD, paragraph, style};
use crate::judge;
use crate::judge::drift::{self, Concern};
use crate::model::results::{Cell, Change, Row, Status};
use crate::model::verdict::Verdict;
use crate::report::view::{LOCK_ADVICE, View, advice, headline};
use crate::text::{count, printable};

fn heading(view: &View, concern: Concern, text: &str) -> String {
    let (word, verdict) = match concern {
        Concern::Drift => (if view.has_baseline { "drift" } else { "broken" }, Verdict::Open),
        Concern::NotMeasured => ("not measured", Verdict::Error),
        Concern::Warning => ("warning", Verdict::Inconclusive),
    };
    let look = style(verdict).bold();
    format!("{look}{word}:{look:#} {BOLD}{}{BOLD:#}\n", printable(text))
}

fn of_cell(view: &View, row: &Row, cell: &Cell, concern: Concern, width: usize) -> String {
    let mut text = heading(view, concern, &headline(row, cell));
    // The cause of an unproved cell comes first in its evidence.
    let is_kept = |(nth, clause): &(usize, &str)| *nth < 2 || clause.contains("settle");
    let evidence = super::holes::brief(&cell.evidence);
    let brief = Vec::from_iter(evidence.split("; ").enumerate().filter(is_kept).map(|it| it.1));
    let is_brief = !view.has_baseline && cell.verdict == Verdict::Inconclusive;
    text += &paragraph(
        "  evidence: ",
        &if is_brief { brief.join("; ") } else { evidence.clone() },
        width,
    );
    let fix = advice(view.results, cell);
    text.extend((!fix.is_empty()).then(|| paragraph("  fix:      ", fix, width)));
    text
}

fn of_row(view: &View, row: &Row, width: usize) -> String {
    let is_absent = row.status == Status::Unavailable;
    let how = if is_absent { "is unavailable" } else { "ended in an ERROR" };
    let mut text = heading(view, Concern::NotMeasured, &format!("{} {how}", row.key));
    text += &paragraph("  reason:   ", row.about.reason.as_deref().unwrap_or_default(), width);
    text.extend(
        row.about
            .install
            .iter()
            .filter(|_| is_absent)
            .map(|how| paragraph("  fix:      ", how, width)),
    );
    text
}

/// What goes before the holes, and what goes after them.
pub fn render(view: &View, with_witness: &str, is_verbose: bool, width: usize) -> (String, String) {
    let (results, mut entries, mut for_witness) = (view.results, Vec::new(), IndexSet::new());
    let (mut notes, mut for_ignored) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
    for row in &results.targets {
        entries.extend(
            (drift::of_row(row) == Some(Concern::NotMeasured))
                .then(|| (Concern::NotMeasured, of_row(view, row, width))),
        );
        for cell in row.cells().filter(|_| row.measured) {
            let is_unproved = cell.verdict == Verdict::Inconclusive;
            let concern =
                drift::of_cell(cell).or((is_unproved && cell.advisory).then_some(Concern::Warning));
            let cause = cell.evidence.split("; ").next().unwrap_or_default();
            match concern {
                Some(_) if cell.verdict == Verdict::Open && !row.is_requirement(&cell.id) => {}
                Some(_)
                    if is_unproved
                        && !is_verbose
                        && cell.evidence.contains("no witness was named") =>
                {
                    for_witness.insert(cell.id.as_str());
                }
                Some(it) if is_unproved && !is_verbose && cause.ends_with(judge::IGNORED) => {
                    for_ignored.entry((it, &row.key, cause)).or_default().push(cell.id.as_str());
                }
                _ => entries.extend(concern.map(|it| (it, of_cell(view, row, cell, it, width)))),
            }
        }
        notes.extend(
            row.about
                .warnings
                .iter()
                .map(|it| paragraph("note: ", &format!("{}: {it}", row.key), width)),
        );
    }
    for ((concern, row, cause), ids) in for_ignored {
        let why = paragraph("  ", &format!("INCONCLUSIVE on {row}: {cause}."), width);
        entries.push((concern, heading(view, concern, &ids.join(", ")) + &why));
    }
    if !for_witness.is_empty() {
        let title = heading(view, Concern::NotMeasured, &Vec::from_iter(for_witness).join(", "));
        let why = "These are INCONCLUSIVE, since no witness was named to stand for the \
            outside. This would settle them:";
        entries.push((
            Concern::NotMeasured,
            format!("{title}{}    {}\n", paragraph("  ", why, width), printable(with_witness)),
        ));
    }
    let (wider, narrower): (Vec<_>, Vec<_>) = results.changes.iter().partition(|it| it.wider);
    let lines = |all: &[&Change]| {
        String::from_iter(all.iter().map(|it| format!("  {}\n", printable(&it.to_string()))))
    };
    let before = (!wider.is_empty()).then(|| {
        heading(view, Concern::Drift, "wider than matrix.lock")
            + &lines(&wider)
            + &paragraph("  fix: ", LOCK_ADVICE, width)
    });
    notes.extend((!narrower.is_empty()).then(|| {
        format!("note: `matrix accept` would record these in matrix.lock\n{}", lines(&narrower))
    }));
    if !view.unproved.is_empty() {
        notes.push("note: these are recorded as unproved, and do not fail this run\n".into());
        notes.extend(view.unproved.iter().map(|sentence| paragraph("  - ", sentence, width)));
    }
    entries.sort_by_key(|(concern, _)| std::cmp::Reverse(*concern));
    let after = entries
        .into_iter()
        .map(|(_, text)| text)
        .chain((!notes.is_empty()).then(|| notes.concat()));
    (before.unwrap_or_default(), Vec::from_iter(after).join("\n"))
}

/// The last line.
pub fn tally(view: &View) -> String {
    let rows = &view.results.targets;
    let of_cells =
        rows.iter().filter(|row| row.measured).flat_map(Row::cells).filter_map(drift::of_cell);
    let concerns = Vec::from_iter(rows.iter().filter_map(drift::of_row).chain(of_cells));
    let [drifted, unmeasured, warnings] = [Concern::Drift, Concern::NotMeasured, Concern::Warning]
        .map(|wanted| concerns.iter().filter(|concern| **concern == wanted).count());
    let parts = [
        (view.wider.len(), format!("{} wider than matrix.lock", count(view.wider.len(), "fact"))),
        (
            drifted,
            format!(
                "{} {}",
                count(drifted, "cell"),
                if view.has_baseline { "drifted" } else { "broken" }
            ),
        ),
        (unmeasured, format!("{unmeasured} not measured")),
        (warnings, count(warnings, "warning")),
    ];
    let parts =
        Vec::from_iter(parts.into_iter().filter(|(number, _)| *number > 0).map(|(_, part)| part));
    let closing = match parts.as_slice() {
        _ if drift::measured_nothing(view.results) => return String::new(),
        [] if !view.unproved.is_empty() => {
            format!("Every cell is as expected, with {} recorded as unproved", view.unproved.len())
        }
        [] => "Every cell is as expected".into(),
        parts => parts.join(", "),
    };
    format!("{BOLD}{closing}.{BOLD:#}\n")
}
