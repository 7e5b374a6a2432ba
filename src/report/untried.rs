//! What runs outside a sandbox, what else the measured one lacked, and what was left unproved.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::judge::drift::{self, Concern};
use crate::model::results::{Location, Results, Row, RuleKind};
use crate::model::verdict::Verdict;

/// One thing, with the rows that have it.
#[derive(Serialize)]
pub struct Remark<'a> {
    pub text: String,
    /// What follows after a colon. A sandbox had a say in it, so it is never markup.
    pub evidence: String,
    pub targets: IndexSet<&'a str>,
    /// In the first of those rows.
    pub location: Option<&'a Location>,
}

impl<'a> Remark<'a> {
    fn new(text: impl Into<String>, location: &'a Option<Location>) -> Self {
        let (text, location) = (text.into(), location.as_ref());
        Self { text, evidence: String::new(), targets: IndexSet::new(), location }
    }

    fn shown_by(self, evidence: &str) -> Self {
        Self { evidence: evidence.into(), ..self }
    }
}

#[derive(Default)]
struct Remarks<'a>(IndexMap<(String, String), Remark<'a>>);

impl<'a> Remarks<'a> {
    fn add(&mut self, row: &'a Row, remark: Remark<'a>) {
        let likeness = (remark.text.clone(), remark.evidence.clone());
        self.0.entry(likeness).or_insert(remark).targets.insert(&row.key);
    }
}

/// Hooks, servers with no sandbox, and the commands that an agent's settings let out.
pub fn outside(results: &Results) -> Vec<Remark<'_>> {
    let mut remarks = Remarks::default();
    for row in &results.targets {
        for untried in row.about.untried.iter().filter(|untried| untried.outside) {
            remarks.add(row, Remark::new(&untried.note, &untried.location));
        }
        for rule in row.about.rules.iter().filter(|rule| rule.verdict == Verdict::Open) {
            if matches!(rule.kind, RuleKind::AllowedCommand | RuleKind::ExcludedCommand) {
                let text = format!("`{}` lets this out", rule.setting);
                remarks.add(row, Remark::new(text, &rule.location).shown_by(&rule.evidence));
            }
        }
    }
    remarks.0.into_values().collect()
}

/// Of a row that was not measured, nothing was tried, and its reason says so.
pub fn others(results: &Results) -> Vec<Remark<'_>> {
    let mut remarks = Remarks::default();
    for row in results.measured() {
        for untried in row.about.untried.iter().filter(|untried| !untried.outside) {
            remarks.add(row, Remark::new(&untried.note, &untried.location));
        }
    }
    remarks.0.into_values().collect()
}

/// A rule of the user's, and a row that has a baseline, are told of elsewhere.
pub fn not_measured(results: &Results) -> Vec<Remark<'_>> {
    let mut remarks = Remarks::default();
    for row in results.targets.iter().filter(|row| row.about.within.is_none()) {
        if drift::of_row(row) == Some(Concern::NotMeasured) {
            let reason = row.about.reason.as_deref().unwrap_or_default();
            remarks.add(
                row,
                Remark::new("Nothing was measured", &row.about.location).shown_by(reason),
            );
            continue;
        }
        for cell in row.cells().filter(|cell| cell.rule.is_none()) {
            if drift::of_cell(cell) == Some(Concern::NotMeasured) {
                let text = format!("{} is {}", cell.id, cell.verdict);
                remarks.add(row, Remark::new(text, &None).shown_by(&cell.opening()));
            }
        }
    }
    remarks.0.into_values().collect()
}

/// The row's warnings, without those that the lists above have.
pub fn further_warnings(row: &Row) -> Vec<&str> {
    let is_listed = |warning: &str| row.about.untried.iter().any(|untried| untried.note == warning);
    row.about.warnings.iter().map(String::as_str).filter(|warning| !is_listed(warning)).collect()
}
