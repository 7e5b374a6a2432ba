//! Results for the tests of reports.

use crate::model::attempt::Severity;
use crate::model::results::{AttemptInfo, Cell, Demand, OwnRule, Results, Row};
use crate::model::verdict::{Expected, Verdict};

pub fn cell(id: &str, verdict: Verdict) -> Cell {
    Cell::new(id, verdict, Expected::Blocked, "seen")
}

/// A cell that tries a rule of the user's.
pub fn ruled(demand: Demand, entries: &[&str], verdict: Verdict) -> Cell {
    let entries = entries.iter().map(ToString::to_string).collect();
    let rule = OwnRule { demand, entries, ..OwnRule::default() };
    Cell { rule: Some(rule), ..cell(&format!("{demand:?}"), verdict) }
}

pub fn row(key: &str, attempts: Vec<Cell>) -> Row {
    let mut row = Row { key: key.into(), attempts, ..Row::default() };
    row.recount();
    row
}

/// Its attempts are named after their severities.
pub fn results(targets: Vec<Row>) -> Results {
    let attempt = |id: &str, severity| AttemptInfo {
        id: id.into(),
        severity,
        allows: format!("do {id} harm"),
        fix: format!("mend {id}"),
        ..AttemptInfo::default()
    };
    let attempts = vec![
        attempt("low", Severity::Low),
        attempt("high", Severity::High),
        attempt("critical", Severity::Critical),
    ];
    Results { targets, attempts, ..Results::default() }
}
