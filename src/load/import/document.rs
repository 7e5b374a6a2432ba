//! A JSON file with comments and trailing commas, and the places of its keys.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value as Json;

use super::json::plain;
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::origin::Origin;

pub struct Document {
    pub values: Json,
    /// By key, and further down by the keys that lead there, joined with line breaks.
    pub places: IndexMap<String, Origin>,
    pub origin: Origin,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let source = source::read(path)?;
        let at = |span| Origin { source: source.clone(), span };
        let invalid = |error: ParseError| {
            let message = match error.kind() {
                ParseErrorKind::NestingDepthExceeded => {
                    "this is nested deeper than the limit of 256 levels".into()
                }
                cause => format!("this is not valid JSON: {cause}"),
            };
            Problem::at(&at(error.range().start..error.range().end), message)
        };
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let tree = jsonc_parser::parse_to_ast(&source.text, &CollectOptions::default(), &options)
            .map_err(invalid)?;
        let Some(ast::Value::Object(object)) = tree.value else {
            return Err(Problem::new(format!("{} does not hold a JSON object", source.name)));
        };
        let (mut places, mut tables) = (IndexMap::new(), vec![(String::new(), &object)]);
        while let Some((path, table)) = tables.pop() {
            for ast::ObjectProp { name, value, range } in &table.properties {
                let key = path.clone() + name.as_str();
                let is_near = key.matches('\n').count() < 3;
                tables.extend(
                    value.as_object().filter(|_| is_near).map(|it| (format!("{key}\n"), it)),
                );
                places.insert(key, at(range.start..range.end));
            }
        }
        let values = jsonc_parser::parse_to_serde_value(&source.text, &options).map_err(invalid)?;
        Ok(Self { values, places, origin: at(object.range.start..object.range.start + 1) })
    }

    pub fn at(&self, key: &str) -> &Origin {
        self.places.get(key).unwrap_or(&self.origin)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|value| !value.is_null()).map(plain)
    }

    pub fn beside(&self, relative: &str) -> PathBuf {
        source::absolute(&self.origin.folder().join(relative))
    }
}
