//! Reads an `[expect]` table.

use super::node::{Entry, Node, read_table};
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
    let is_acceptance = |table: &Node| {
        let mut entries = table.entries().unwrap_or_default().iter();
        entries.any(|entry| ["verdict", "reason", "expires"].contains(&entry.name().as_str()))
    };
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

fn expectation(entry: &Entry) -> Result<Expectation, Problem> {
    let date = |node: &Node| {
        node.text()?.trim().parse().map_err(|_| node.expected("a date such as 2030-01-31"))
    };
    let (expected, accepted) = if entry.node.is_table() {
        read_table(&entry.node, |fields| {
            let verdict = fields.get("verdict", expected).unwrap_or(Expected::Open);
            let expires = fields.get("expires", date);
            let reason = fields.require("reason", "\"why this is tolerated\"", Node::text)?;
            Some((verdict, Some(Acceptance { reason, expires })))
        })?
    } else {
        (expected(&entry.node)?, None)
    };
    Ok(Expectation { pattern: entry.key.clone(), expected, accepted, origin: entry.origin.clone() })
}
