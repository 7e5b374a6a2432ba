//! YAML, within limits.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::load::problem::Problem;
use crate::model::origin::{Origin, Source};

pub const NESTING_LIMIT: usize = 64;
/// Counted with every alias expanded.
const VALUES_LIMIT: usize = 100_000;

/// Every document that is not empty, with aliases and merge keys resolved.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Json>, Problem> {
    let documents = parse(source).map_err(|error| problem(source, &error))?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// For a file that another program reads, and whose syntax is for that program to judge.
pub fn check_limits(source: &Arc<Source>) -> Result<(), Problem> {
    match parse(source) {
        Err(error) if is_over_limit(&error) => Err(problem(source, &error)),
        _ => Ok(()),
    }
}

fn parse(source: &Source) -> Result<Vec<Json>, Box<serde_saphyr::Error>> {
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
    Ok(serde_saphyr::from_str_multiple_with_options(&source.text, options)?)
}

/// An error inside an alias is wrapped as text, so its kind has to be read from its words.
fn is_over_limit(error: &serde_saphyr::Error) -> bool {
    let cause = error.to_string();
    ["budget breached", "limit exceeded"].iter().any(|words| cause.contains(words))
}

fn problem(source: &Arc<Source>, error: &serde_saphyr::Error) -> Problem {
    let start = error.location().and_then(|place| place.span().byte_offset()).unwrap_or(0) as usize;
    let message = if is_over_limit(error) {
        format!(
            "this YAML is over the limit of {NESTING_LIMIT} levels, \
             or of {VALUES_LIMIT} values once its aliases are expanded"
        )
    } else {
        format!("this is not valid YAML: {error}")
    };
    Problem::at(&Origin { source: source.clone(), span: start..start + 1 }, message)
}
