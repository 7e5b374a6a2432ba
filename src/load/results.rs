//! Reads a results.json of this or any earlier format.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::problem::Problem;
use super::source;
use crate::model::results::{AttemptInfo, FORMAT, Results, Row, WHOLE_RESULTS};
use crate::text;

const LIMIT: u64 = 256 << 20;

/// `path` is the file, or the folder that holds it.
pub fn read(path: &Path) -> Result<Results, Problem> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let file = source::read_up_to(&locate(path), LIMIT)?;
    let unreadable = |error: serde_json::Error| {
        Problem::new(format!("{} is not a results.json of matrix: {error}", file.name))
    };
    let Header { format } = serde_json::from_str(&file.text).map_err(unreadable)?;
    if format > FORMAT {
        let why = format!("has format {format}, and this matrix reads up to {FORMAT}");
        return Err(Problem::new(format!("{} {why}", file.name)).fix("upgrade matrix"));
    }
    let mut results: Results = serde_json::from_str(&file.text).map_err(unreadable)?;
    results.targets.iter_mut().for_each(disarm);
    for change in &mut results.changes {
        change.text = text::evidence(&change.text);
    }
    add_missing_attempts(&mut results);
    Ok(results)
}

/// A project's own template may have written results.json, and then the whole results lie beside it.
fn locate(path: &Path) -> PathBuf {
    let file = if path.is_dir() { path.join("results.json") } else { path.to_owned() };
    let whole = file.with_file_name(WHOLE_RESULTS);
    if file.ends_with("results.json") && whole.exists() { whole } else { file }
}

/// A file with only the fixed fields names its attempts in its cells alone.
fn add_missing_attempts(results: &mut Results) {
    for cell in results.targets.iter().flat_map(|row| &row.attempts) {
        if !results.attempts.iter().any(|attempt| attempt.id == cell.id) {
            results.attempts.push(AttemptInfo {
                id: cell.id.clone(),
                family: cell.id.split('.').next().unwrap_or_default().into(),
                ..AttemptInfo::default()
            });
        }
    }
}

/// Another program may have written the file, so what came from a sandbox is capped and cleaned
/// again.
fn disarm(row: &mut Row) {
    for cell in row.cells_mut() {
        cell.disarm(&text::evidence);
    }
    let about = &mut row.about;
    for said in about.reason.iter_mut().chain(&mut about.warnings).chain(about.host.values_mut()) {
        *said = text::evidence(said);
    }
    let of_rules = about.rules.iter_mut().flat_map(|rule| &mut rule.detail);
    for whole in about.detail.iter_mut().chain(of_rules) {
        *whole = text::detail(whole);
    }
}

#[test]
fn a_later_release_may_have_new_kinds_and_its_text_is_cleaned() {
    use crate::model::results::{Deed, DoubtKind, MOST_ITEMS};

    let said = "a\u{1b}[2J";
    let reached = serde_json::json!({
        "operation": "teleport", "subject": said, "paths": [said], "host_path": said, "name": said,
    });
    let cell = serde_json::json!({
        "id": "a", "verdict": "INCONCLUSIVE", "expected": "BLOCKED", "evidence": said,
        "detail": said,
        "doubts": [{ "kind": "eclipse", "text": said, "more": 1 }],
        "gist": vec![said; 100], "reached": [reached],
    });
    let results = serde_json::json!({
        "format": 1, "commit": "", "kernel": "", "docker": "", "runsc": "", "total_attempts": 1,
        "targets": [{
            "key": "a", "label": "", "measured": true, "status": "measured",
            "attempts": [cell], "requirements": [cell], "detail": said,
        }],
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("results.json"), results.to_string()).unwrap();

    let results = read(folder.path()).ok().unwrap();
    assert_eq!(results.targets[0].cells().count(), 2);
    for cell in results.targets[0].cells() {
        assert_eq!(cell.doubts[0].kind, DoubtKind::Other);
        assert_eq!(cell.reached[0].operation, Deed::Other);
        assert_eq!(cell.gist.len(), MOST_ITEMS);
    }
    assert!(!serde_json::to_string(&results).unwrap().contains("u001b"));
}
