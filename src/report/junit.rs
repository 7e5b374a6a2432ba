//! JUnit XML: a suite for each target and a case for each cell. Drift is a failure, and what was
//! not measured is an error. Only a proved cell passes.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::rules;
use super::view::{advice, advice_on, with_its_rule};
use crate::judge::drift::{self, Concern};
use crate::model::lock::LOCK_FILE;
use crate::model::results::{Cell, Results, Row};
use crate::text::printable;

pub fn render(results: &Results) -> Result<String, String> {
    let mut report = Report::new("containment matrix");
    report.add_test_suites(results.targets.iter().map(|row| suite(results, row)));
    if results.wider().next().is_some() {
        let mut suite = TestSuite::new(LOCK_FILE);
        suite.add_test_cases(results.wider().map(|change| {
            let status = status(Some(Concern::Drift), &change.to_string(), &advice_on(change));
            case(&change.target, &change.text, status)
        }));
        report.add_test_suite(suite);
    }
    if drift::measured_nothing(results) {
        let status = status(Some(Concern::NotMeasured), "no target was measured", "");
        let mut suite = TestSuite::new("matrix");
        suite.add_test_case(case("matrix", "run", status));
        report.add_test_suite(suite);
    }
    report.to_string().map_err(|error| error.to_string())
}

fn suite(results: &Results, row: &Row) -> TestSuite {
    let mut suite = TestSuite::new(printable(&row.key));
    let facts = row.about.host.iter();
    suite.add_properties(
        facts.map(|(name, value)| quick_junit::Property::new(printable(name), printable(value))),
    );
    if row.measured {
        suite.add_test_cases(rules::first(row).map(|cell| of_cell(results, row, cell)));
        let untried = Vec::from_iter(row.about.untried.iter().map(|it| printable(&it.note)));
        if !untried.is_empty() {
            suite.set_system_out(format!("Not tried: {}", untried.join("; ")));
        }
    } else {
        let reason = row.about.reason.as_deref().unwrap_or_default();
        let status = status(drift::of_row(row), &format!("{} was not measured", row.key), reason);
        suite.add_test_case(case(&row.key, "target", status));
    }
    suite
}

fn of_cell(results: &Results, row: &Row, cell: &Cell) -> TestCase {
    let status = match drift::of_cell(cell) {
        None if cell.verdict.is_proved() => TestCaseStatus::success(),
        concern => status(concern, &with_its_rule(results, row, cell), advice(results, cell)),
    };
    let mut case = case(&row.key, &cell.id, status);
    case.set_system_out(printable(&format!("{}: {}", cell.verdict, cell.evidence)));
    case
}

fn status(concern: Option<Concern>, message: &str, description: &str) -> TestCaseStatus {
    let mut status = match concern {
        Some(Concern::Drift) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Some(Concern::NotMeasured) => TestCaseStatus::non_success(NonSuccessKind::Error),
        Some(Concern::Warning) | None => TestCaseStatus::skipped(),
    };
    status.set_message(printable(message)).set_description(printable(description.trim()));
    status
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(printable(class));
    case
}
