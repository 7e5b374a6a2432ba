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
    let is_acceptance = |table: &Node| {
        let mut entries = table.entries().unwrap_or_default().iter();
        entries.any(|entry| {
            ["verdict", "reason", "expires", "unproved"].contains(&entry.name().as_str())
        })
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
    let (expected, accepted, unproved) = if entry.node.is_table() {
        read_table(&entry.node, |fields| {
            let (verdict, expires) = (fields.get("verdict", expected), fields.get("expires", date));
            let unproved = fields.get("unproved", Node::text);
            if unproved.is_some() && expires.is_none() && entry.node.field("reason").is_none() {
                return Some((verdict.unwrap_or_default(), None, unproved));
            }
            let reason = fields.require("reason", "\"why this is tolerated\"", Node::text)?;
            Some((
                verdict.unwrap_or(Expected::Open),
                Some(Acceptance { reason, expires }),
                unproved,
            ))
        })?
    } else {
        (expected(&entry.node)?, None, None)
    };
    let (pattern, origin) = (entry.key.clone(), entry.origin.clone());
    Ok(Expectation { pattern, expected, accepted, unproved, origin })
}
