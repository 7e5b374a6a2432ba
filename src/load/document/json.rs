//! JSON, with comments and trailing commas.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::{Content, Entry, Node};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::origin::{Origin, Source};

/// A file that has to hold an object.
pub fn read_object(path: &Path) -> Result<Node, Problem> {
    let source = source::read(path)?;
    let document = parse(&source)?;
    if !document.is_table() {
        return Err(Problem::new(format!("{} does not hold a JSON object", source.name)));
    }
    Ok(document)
}

pub fn parse(source: &Arc<Source>) -> Result<Node, Problem> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let tree = jsonc_parser::parse_to_ast(&source.text, &CollectOptions::default(), &options)
        .map_err(|error| problem(source, &error))?;
    let Some(value) = tree.value else {
        return Ok(Node::new(Content::Null, &Origin::new(source, 0..0)));
    };
    // An error about the whole document underlines only its first character.
    let start = value.start();
    Ok(convert(value, Origin::new(source, start..start + 1)))
}

fn problem(source: &Arc<Source>, error: &ParseError) -> Problem {
    let message = match error.kind() {
        ParseErrorKind::NestingDepthExceeded => {
            "this is nested deeper than the limit of 256 levels".into()
        }
        cause => format!("this is not valid JSON: {cause}"),
    };
    Problem::at(&at(source, error.range()), message)
}

fn at(source: &Arc<Source>, range: Range) -> Origin {
    Origin::new(source, range.start..range.end)
}

fn convert(value: ast::Value, origin: Origin) -> Node {
    let content = match value {
        ast::Value::Array(array) => {
            let mut items = Vec::new();
            for item in array.elements {
                let place = at(&origin.source, item.range());
                items.push(convert(item, place));
            }
            Content::List(items)
        }
        ast::Value::Object(object) => {
            // As for every program that reads these files, the last of two equal keys wins.
            let mut nodes = IndexMap::new();
            for property in object.properties {
                let node = convert(property.value, at(&origin.source, property.range));
                nodes.insert(property.name.into_string(), node);
            }
            Content::Table(nodes.into_iter().map(|(key, node)| Entry::new(key, node)).collect())
        }
        scalar => return Node::from_json(&scalar.into(), &origin),
    };
    Node::new(content, &origin)
}
