//! YAML, within limits.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::{Location, Spanned};

use super::{Content, Entry, Node};
use crate::load::problem::Problem;
use crate::model::origin::{Origin, Source};

const NESTING_LIMIT: usize = 64;
/// Counted with every alias expanded.
const VALUES_LIMIT: usize = 100_000;

/// Every document that is not empty, with aliases and merge keys resolved. What came through an
/// alias is said to be in the anchor.
pub fn documents(source: &Arc<Source>) -> Result<Vec<Node>, Problem> {
    parse(source).map_err(|error| problem(source, &error))
}

/// For a file that another program reads, and whose syntax is for that program to judge.
pub fn documents_if_valid(source: &Arc<Source>) -> Result<Vec<Node>, Problem> {
    match parse(source) {
        Err(error) if is_over_limit(&error) => Err(problem(source, &error)),
        outcome => Ok(outcome.unwrap_or_default()),
    }
}

fn parse(source: &Arc<Source>) -> Result<Vec<Node>, Box<serde_saphyr::Error>> {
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
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    let trees: Vec<Tree> = serde_saphyr::from_str_multiple_with_options(&source.text, options)?;
    let nodes = trees.into_iter().map(|tree| tree.into_node(Origin::new(source, 0..0)));
    Ok(nodes.filter(|document| !document.is_null()).collect())
}

/// The parser wraps an error inside an alias as text, so its kind has to be read from its words.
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
    Problem::at(&Origin::new(source, start..start + 1), message)
}

/// What the parser can build, since it knows places and not the file that they are in.
enum Tree {
    Scalar(Content),
    List(Vec<Spanned<Tree>>),
    Table(Vec<(Spanned<String>, Tree)>),
}

impl Tree {
    fn into_node(self, origin: Origin) -> Node {
        let at = |place: Location| {
            let start = place.span().byte_offset().unwrap_or_default() as usize;
            let length = place.span().byte_len().unwrap_or_default() as usize;
            Origin::new(&origin.source, start..start + length)
        };
        let content = match self {
            Self::Scalar(content) => content,
            Self::List(items) => {
                let item = |item: Spanned<Self>| item.value.into_node(at(item.defined));
                Content::List(items.into_iter().map(item).collect())
            }
            Self::Table(pairs) => {
                let entry = |(key, value): (Spanned<String>, Self)| {
                    Entry::new(key.value, value.into_node(at(key.defined)))
                };
                Content::Table(pairs.into_iter().map(entry).collect())
            }
        };
        Node::new(content, &origin)
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> de::Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Null))
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Flag(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Integer(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Tree, E> {
        let too_large = Content::Decimal(number as f64);
        Ok(Tree::Scalar(number.try_into().map_or(too_large, Content::Integer)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Decimal(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Tree, E> {
        Ok(Tree::Scalar(Content::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Tree::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let mut pairs = Vec::new();
        while let Some(pair) = access.next_entry()? {
            pairs.push(pair);
        }
        Ok(Tree::Table(pairs))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::source_of;
    use super::*;

    fn document(text: &str) -> Node {
        documents(&source_of("a.yaml", text)).unwrap().remove(0)
    }

    #[test]
    fn what_comes_through_an_alias_is_in_the_anchor() {
        let file = document("x: &x\n  a: 1\n  b: [2]\ns:\n  <<: *x\n  a: 3\nt: *x");
        assert_eq!(file.get("s").unwrap().to_json(), json!({ "a": 3, "b": [2] }));
        let paths = [&["s", "a"][..], &["s", "b"], &["s", "b", "0"], &["t"], &["t", "a"]];
        assert_eq!(paths.map(|path| file.at(path).unwrap().origin.line()), [6, 3, 3, 7, 2]);
    }

    #[test]
    fn what_compose_files_hold_can_be_read() {
        let text = "a: !reset null\nb: !override\n  - x\nc: !reset []\n1: one\nyes: ~\nd: .inf\n\
                    e: !override { f: g }\nmode: 0644";
        let file = document(text);
        assert_eq!(file.words_of("b"), ["x"]);
        assert_eq!(file.text_of("1"), Some("one"));
        assert_eq!(file.get("mode").unwrap().integer().unwrap(), 0o644);
        assert_eq!(file.members().len(), 8);
    }
}
