//! SARIF 2.1.0: a rule for each attempt, and a result for each surprise.

use std::path::Path;

use serde_json::{Value, json};

use super::view::{LOCK_ADVICE, advice, headline};
use crate::judge::drift::{self, Concern};
use crate::model::attempt::Severity;
use crate::model::lock::LOCK_FILE;
use crate::model::results::{AttemptInfo, Cell, Change, Location, Results, Row};
use crate::model::verdict::Verdict;
use crate::protocol::checksum;
use crate::text::printable;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub fn render(results: &Results) -> String {
    let measured = results.targets.iter().filter(|row| row.measured);
    // GitHub ignores suppressions, and would open an alert for a hole that was accepted.
    let (accepted, found): (Vec<_>, Vec<_>) = measured
        .flat_map(|row| row.cells().filter_map(|cell| result(results, row, cell)))
        .chain(results.wider().map(|change| widening(results, change)))
        .partition(|result| result["suppressions"].is_array());
    let lock = results.wider().next().map(|_| AttemptInfo {
        id: LOCK_FILE.into(),
        proves: "No sandbox is wider than was accepted".into(),
        fix: LOCK_ADVICE.into(),
        severity: Severity::High,
        ..AttemptInfo::default()
    });
    let notifications: Vec<_> =
        results.targets.iter().filter_map(|row| notification(results, row)).collect();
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
                "rules": results.attempts.iter().chain(&lock).map(rule).collect::<Vec<_>>(),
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

fn result(results: &Results, row: &Row, cell: &Cell) -> Option<Value> {
    let concern = drift::of_cell(cell);
    if concern.is_none() && (cell.verdict != Verdict::Open || row.is_requirement(&cell.id)) {
        return None;
    }
    let mut keys = results.attempt(&cell.id).into_iter().flat_map(|attempt| &attempt.depends_on);
    let cause = cell.cause.as_ref().and_then(|cause| cause.location.as_ref());
    let setting =
        cause.or_else(|| keys.find_map(|key| row.about.settings.get(key)?.location.as_ref()));
    let text = format!("{}: {}. {}", headline(row, cell), cell.evidence, advice(results, cell));
    let mut result = json!({
        "ruleId": printable(&cell.id),
        "level": level(concern),
        "message": message(&text),
        "locations": [location(results, row, setting.filter(|_| cell.verdict == Verdict::Open))],
        "partialFingerprints": fingerprints(&format!("{}/{}", row.key, cell.id)),
        "properties": { "verdict": cell.verdict, "expected": cell.expected },
    });
    if concern.is_none() {
        let reason = cell.accepted.as_ref().map_or("the target expects it", |why| &why.reason);
        result["suppressions"] =
            json!([{ "kind": "external", "justification": printable(reason) }]);
    }
    Some(result)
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
        "message": message(&format!("{change}. {LOCK_ADVICE}")),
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

/// The setting's line, or else the target's, from the top of the repository. GitHub refuses a
/// result with no file, so a built-in target stands at the start of matrix.toml.
fn location(results: &Results, row: &Row, setting: Option<&Location>) -> Value {
    let found = setting.or(row.about.location.as_ref());
    let (file, line) = found.map_or(("matrix.toml", 1), |at| (&at.file, at.line.max(1)));
    let (whole, top) = (Path::new(&results.run.folder).join(file), &results.run.repository);
    let path = whole.strip_prefix(top).ok().filter(|_| !top.is_empty()).unwrap_or(file.as_ref());
    json!({
        "logicalLocations": [{ "name": printable(&row.key), "kind": "resource" }],
        "physicalLocation": {
            "artifactLocation": { "uri": uri(&path.to_string_lossy()) },
            "region": { "startLine": line },
        },
    })
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", path.bytes().map(encode).collect::<String>())
}
