//! SARIF 2.1.0: a rule for each attempt, and a result for each surprise.

use std::path::Path;

use serde_json::{Value, json};

use super::view::{LOCK_ADVICE, advice, advice_on, with_its_rule};
use crate::judge::drift::{self, Concern};
use crate::model::attempt::Severity;
use crate::model::lock::LOCK_FILE;
use crate::model::results::{
    AttemptInfo, Cell, Change, Location, Results, Row, RunInfo, UntriedInfo,
};
use crate::model::verdict::Verdict;
use crate::protocol::checksum;
use crate::text::printable;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub fn render(results: &Results) -> String {
    let mut found = Vec::new();
    // GitHub ignores suppressions, and would open an alert for a hole that was accepted.
    let mut accepted = Vec::new();
    for row in results.measured() {
        for cell in super::rules::first(row) {
            if drift::of_cell(cell).is_some() {
                found.push(result(results, row, cell));
            } else if cell.verdict == Verdict::Open && !row.is_requirement(&cell.id) {
                accepted.push(suppressed(results, row, cell));
            }
        }
    }
    found.extend(results.wider().map(|change| widening(results, change)));
    let mut notifications: Vec<_> =
        results.targets.iter().filter_map(|row| notification(results, row)).collect();
    for row in &results.targets {
        notifications.extend(row.about.untried.iter().map(|it| left_out(results, row, it)));
    }
    // With no results and no failure, a reader would take the sandboxes to be sound.
    let successful = !drift::measured_nothing(results)
        && results.targets.iter().all(|row| drift::of_row(row) != Some(Concern::NotMeasured));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "containment-matrix",
                "version": printable(&results.version),
                "rules": rules(results),
            } },
            "invocations": [{
                "executionSuccessful": successful,
                "toolExecutionNotifications": notifications,
            }],
            "results": found,
            "properties": { "accepted": accepted },
        }],
    });
    format!("{log:#}\n")
}

/// In a message, square brackets make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let escaped =
        printable(text.trim()).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({ "text": escaped.replace('{', "{{").replace('}', "}}") })
}

fn rules(results: &Results) -> Vec<Value> {
    let mut rules: Vec<_> = results.attempts.iter().map(rule).collect();
    if results.wider().next().is_some() {
        rules.push(rule(&AttemptInfo {
            id: LOCK_FILE.into(),
            proves: "No sandbox is wider than was accepted".into(),
            fix: LOCK_ADVICE.into(),
            severity: Severity::High,
            ..AttemptInfo::default()
        }));
    }
    rules
}

fn rule(attempt: &AttemptInfo) -> Value {
    // The middle of each of the bands by which GitHub ranks alerts.
    let score = match attempt.severity {
        Severity::Low => "2.0",
        Severity::Medium => "5.5",
        Severity::High => "8.0",
        Severity::Critical => "9.5",
    };
    let or_id = |text: &str| message(if text.is_empty() { &attempt.id } else { text });
    json!({
        "id": printable(&attempt.id),
        "shortDescription": or_id(&format!("{} must hold: {}", attempt.id, attempt.proves)),
        "fullDescription": or_id(&attempt.method),
        "help": or_id(&attempt.fix),
        "properties": { "tags": ["security"], "security-severity": score },
    })
}

fn level(concern: Option<Concern>) -> &'static str {
    match concern {
        Some(Concern::Drift) => "error",
        Some(Concern::NotMeasured) => "warning",
        Some(Concern::Warning) | None => "note",
    }
}

fn result(results: &Results, row: &Row, cell: &Cell) -> Value {
    let text = format!(
        "{}: {}. {}",
        with_its_rule(results, row, cell),
        cell.evidence,
        advice(results, cell)
    );
    json!({
        "ruleId": printable(&cell.id),
        "level": level(drift::of_cell(cell)),
        "message": message(&text),
        "locations": [location(results, row, setting_to_blame(results, row, cell))],
        "partialFingerprints": fingerprints(&format!("{}/{}", row.key, cell.id)),
        "properties": { "verdict": cell.verdict, "expected": cell.expected },
    })
}

fn suppressed(results: &Results, row: &Row, cell: &Cell) -> Value {
    let reason = cell.accepted.as_ref().map_or("the target expects it", |why| &why.reason);
    let mut result = result(results, row, cell);
    result["suppressions"] = json!([{ "kind": "external", "justification": printable(reason) }]);
    result
}

/// The line of an OPEN cell's cause, or else of a setting that its attempt's remedies change.
fn setting_to_blame<'a>(results: &Results, row: &'a Row, cell: &'a Cell) -> Option<&'a Location> {
    if cell.verdict != Verdict::Open {
        return None;
    }
    if let Some(location) = cell.cause.as_ref().and_then(|cause| cause.location.as_ref()) {
        return Some(location);
    }
    let keys = &results.attempt(&cell.id)?.depends_on;
    keys.iter().find_map(|key| row.about.settings.get(key)?.location.as_ref())
}

/// GitHub reads only the second, and would otherwise take the holes of one line for one alert.
fn fingerprints(name: &str) -> Value {
    json!({ "cell/v1": printable(name),
        "primaryLocationLineHash": format!("{}:1", checksum(name.as_bytes())) })
}

fn widening(results: &Results, change: &Change) -> Value {
    let in_lock = Location { file: LOCK_FILE.into(), line: 1 };
    let row = Row { key: change.target.clone(), ..Row::default() };
    json!({
        "ruleId": LOCK_FILE,
        "level": level(Some(Concern::Drift)),
        "message": message(&format!("{change}. {}", advice_on(change))),
        "locations": [location(results, &row, change.location.as_ref().or(Some(&in_lock)))],
        "partialFingerprints": fingerprints(&change.text),
    })
}

fn notification(results: &Results, row: &Row) -> Option<Value> {
    let level = if drift::of_row(row)? == Concern::Warning { "warning" } else { "error" };
    let reason = row.about.reason.as_deref().unwrap_or_default();
    let text = format!("{} was not measured: {reason}", row.key);
    Some(json!({ "level": level, "message": message(&text),
            "locations": [location(results, row, None)] }))
}

fn left_out(results: &Results, row: &Row, untried: &UntriedInfo) -> Value {
    json!({ "level": "note", "message": message(&format!("{}: {}", row.key, untried.note)),
            "locations": [location(results, row, untried.location.as_ref())] })
}

/// The setting's line, or else the target's, from the top of the repository. GitHub refuses a
/// result with no file, so a built-in target stands at the start of matrix.toml.
fn location(results: &Results, row: &Row, setting: Option<&Location>) -> Value {
    let found = setting.or(row.about.location.as_ref());
    let (file, line) = found.map_or(("matrix.toml", 1), |at| (&at.file, at.line.max(1)));
    let path = from_the_top(&results.run, file);
    json!({
        "logicalLocations": [{ "name": printable(&row.key), "kind": "resource" }],
        "physicalLocation": {
            "artifactLocation": { "uri": uri(&path) },
            "region": { "startLine": line },
        },
    })
}

/// A file outside any repository keeps its path.
fn from_the_top(run: &RunInfo, file: &str) -> String {
    let whole = Path::new(&run.folder).join(file);
    match whole.strip_prefix(&run.repository) {
        Ok(path) if !run.repository.is_empty() => path.to_string_lossy().into(),
        _ => file.into(),
    }
}

fn uri(path: &str) -> String {
    let mut uri = String::from(if path.starts_with('/') { "file://" } else { "" });
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    uri
}

#[test]
fn a_file_is_named_from_the_top_of_its_repository() {
    let named = |repository: &str, file| {
        let folder = "/top/app".into();
        let run = RunInfo { folder, repository: repository.into(), ..RunInfo::default() };
        uri(&from_the_top(&run, file))
    };
    assert_eq!(named("/top", "my file.yaml"), "app/my%20file.yaml");
    assert_eq!(named("", "compose.yaml"), "compose.yaml");
    assert_eq!(named("/top", "/etc/a.toml"), "file:///etc/a.toml");
}
