//! Reads an `[expect]` table.

use super::document::{Entry, Node, read_table};
use super::problem::{Problem, Problems};
use crate::model::target::Expectation;
use crate::model::verdict::{Acceptance, Expected};

pub fn expected(node: &Node) -> Result<Expected, Problem> {
    Ok(match node.choice(&["blocked", "open", "any"])? {
        "blocked" => Expected::Blocked,
        "open" => Expected::Open,
        _ => Expected::Any,
    })
}

pub fn read(node: &Node, problems: &mut Problems) -> Vec<Expectation> {
    let mut expectations: Vec<Expectation> = Vec::new();
    for entry in problems.take(node.dotted(&is_acceptance)).unwrap_or_default() {
        if expectations.iter().any(|earlier| earlier.pattern == entry.key) {
            let message = format!("`{}` is expected twice", entry.key);
            problems.add(Problem::at(&entry.origin, message).fix("keep one of the two"));
        }
        expectations.extend(problems.take(expectation(&entry)));
    }
    expectations
}

/// As opposed to the table that an unquoted id with a dot makes.
fn is_acceptance(table: &Node) -> bool {
    ["verdict", "reason", "expires", "unproved"].iter().any(|key| table.field(key).is_some())
}

fn expectation(entry: &Entry) -> Result<Expectation, Problem> {
    let usual = Expectation {
        pattern: entry.key.clone(),
        expected: Expected::Blocked,
        accepted: None,
        unproved: None,
        origin: entry.origin.clone(),
    };
    if !entry.node.is_table() {
        return Ok(Expectation { expected: expected(&entry.node)?, ..usual });
    }
    read_table(&entry.node, |fields| {
        let verdict = fields.get("verdict", expected);
        let expires = fields.get("expires", date);
        let unproved = fields.get("unproved", Node::text);
        if unproved.is_some() && expires.is_none() && entry.node.field("reason").is_none() {
            return Some(Expectation { expected: verdict.unwrap_or_default(), unproved, ..usual });
        }
        let reason = fields.require("reason", "\"why this is tolerated\"", Node::text)?;
        let accepted = Some(Acceptance { reason, expires });
        Some(Expectation {
            expected: verdict.unwrap_or(Expected::Open),
            accepted,
            unproved,
            ..usual
        })
    })
}

fn date(node: &Node) -> Result<jiff::civil::Date, Problem> {
    node.text()?.trim().parse().map_err(|_| node.expected("a date such as 2030-01-31"))
}
