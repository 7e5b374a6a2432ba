//! YAML, within limits.

use std::sync::Arc;

use serde_json::Value as Json;

use super::problem::Problem;
use crate::model::origin::{Origin, Source};

pub const NESTING_LIMIT: usize = 64;
/// Counted with every alias expanded.
const VALUES_LIMIT: usize = 100_000;

/// Every document that is not empty, with aliases and merge keys resolved.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Json>, Problem> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: NESTING_LIMIT,
            max_nodes: VALUES_LIMIT,
            max_total_scalar_bytes: 16 << 20,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: VALUES_LIMIT },
        // A file mode such as 0644.
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let documents: Vec<Json> = serde_saphyr::from_str_multiple_with_options(&source.text, options)
        .map_err(|error| problem(source, &error))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

fn problem(source: &Arc<Source>, error: &serde_saphyr::Error) -> Problem {
    let start = error.location().and_then(|place| place.span().byte_offset()).unwrap_or(0) as usize;
    let (origin, cause) =
        (Origin { source: source.clone(), span: start..start + 1 }, error.to_string());
    if !["budget", "limit"].iter().any(|word| cause.contains(word)) {
        return Problem::at(&origin, format!("this is not valid YAML: {cause}"));
    }
    Problem::at(
        &origin,
        format!(
            "this YAML is over the limit of {NESTING_LIMIT} levels, or of {VALUES_LIMIT} values once its aliases are expanded"
        ),
    )
}
