//! Reads a results.json of this or any earlier format.

use std::path::Path;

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
    let path = if path.is_dir() { &path.join("results.json") } else { path };
    let whole = path.with_file_name(WHOLE_RESULTS);
    let path = if path.ends_with("results.json") && whole.exists() { &whole } else { path };
    let file = source::read_up_to(path, LIMIT)?;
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
    results.changes.iter_mut().for_each(|change| change.text = text::evidence(&change.text));
    // A file with only the fixed fields names its attempts in its cells alone.
    for cell in results.targets.iter().flat_map(|row| &row.attempts) {
        if !results.attempts.iter().any(|attempt| attempt.id == cell.id) {
            results.attempts.push(AttemptInfo {
                id: cell.id.clone(),
                family: cell.id.split('.').next().unwrap_or_default().into(),
                ..AttemptInfo::default()
            });
        }
    }
    Ok(results)
}

/// Another program may have written the file, so what came from a sandbox is capped and cleaned
/// again.
fn disarm(row: &mut Row) {
    let clean = |said: &mut String| *said = text::evidence(said);
    row.cells_mut().for_each(|cell| clean(&mut cell.evidence));
    let about = &mut row.about;
    let said = about.reason.iter_mut().chain(&mut about.warnings);
    said.chain(about.host.values_mut()).for_each(clean);
}
