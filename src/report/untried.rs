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
    pub targets: IndexSet<&'a str>,
    /// In the first of those rows.
    pub location: Option<&'a Location>,
}

#[derive(Default)]
struct Remarks<'a>(IndexMap<String, Remark<'a>>);

impl<'a> Remarks<'a> {
    fn add(&mut self, row: &'a Row, text: String, location: &'a Option<Location>) {
        let new = Remark { text, targets: IndexSet::new(), location: location.as_ref() };
        self.0.entry(new.text.clone()).or_insert(new).targets.insert(&row.key);
    }
}

/// Hooks, servers with no sandbox, and the commands that an agent's settings let out.
pub fn outside(results: &Results) -> Vec<Remark<'_>> {
    let mut remarks = Remarks::default();
    for row in &results.targets {
        for untried in row.about.untried.iter().filter(|untried| untried.outside) {
            remarks.add(row, untried.note.clone(), &untried.location);
        }
        for rule in row.about.rules.iter().filter(|rule| rule.verdict == Verdict::Open) {
            if matches!(rule.kind, RuleKind::AllowedCommand | RuleKind::ExcludedCommand) {
                let text = format!("`{}` lets this out: {}", rule.setting, rule.evidence);
                remarks.add(row, text, &rule.location);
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
            remarks.add(row, untried.note.clone(), &untried.location);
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
            remarks.add(row, format!("Nothing was measured: {reason}"), &row.about.location);
            continue;
        }
        for cell in row.cells().filter(|cell| cell.rule.is_none()) {
            if drift::of_cell(cell) == Some(Concern::NotMeasured) {
                let text = format!("{} is {}: {}", cell.id, cell.verdict, cell.opening());
                remarks.add(row, text, &None);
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
