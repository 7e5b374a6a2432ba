//! TOML.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Content, Entry, Node};
use crate::load::problem::Problem;
use crate::model::origin::{Origin, Source};

pub fn parse(source: &Arc<Source>) -> Result<Node, Problem> {
    let table = DeTable::parse(&source.text).map_err(|error| problem(source, &error))?;
    convert(Spanned::new(0..0, DeValue::Table(table.into_inner())), source)
}

fn problem(source: &Arc<Source>, error: &toml::de::Error) -> Problem {
    let origin = Origin::new(source, error.span().unwrap_or_default());
    if error.message().contains("recursion") {
        return Problem::at(&origin, "this is nested deeper than the limit of 80 levels");
    }
    let problem = Problem::at(&origin, format!("this is not valid TOML: {}", error.message()));
    if source.text.contains(['“', '”', '‘', '’', '\u{a0}']) {
        return problem.fix("replace curly quotes and no-break spaces with plain ones");
    }
    problem
}

fn convert(spanned: Spanned<DeValue>, source: &Arc<Source>) -> Result<Node, Problem> {
    let origin = Origin::new(source, spanned.span());
    let too_large = || Problem::at(&origin, "this number is too large");
    let content = match spanned.into_inner() {
        DeValue::String(text) => Content::Text(text.into_owned()),
        DeValue::Datetime(date) => Content::Text(date.to_string()),
        DeValue::Integer(number) => {
            let whole = i64::from_str_radix(number.as_str(), number.radix());
            Content::Integer(whole.map_err(|_| too_large())?)
        }
        DeValue::Float(number) => {
            Content::Decimal(number.as_str().parse().map_err(|_| too_large())?)
        }
        DeValue::Boolean(flag) => Content::Flag(flag),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| convert(item, source));
            Content::List(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => {
            let mut entries = Vec::new();
            for (key, value) in table {
                entries.push(Entry {
                    origin: Origin::new(source, key.span()),
                    key: key.into_inner().into_owned(),
                    node: convert(value, source)?,
                });
            }
            Content::Table(entries)
        }
    };
    Ok(Node { content, origin, written: None })
}
