//! A target as it is written, before `extends`, `unset` and `axes` are worked out.

use super::document::{Content, Entry, Fields, Node, unknown_key};
use super::import::from::{self, Imports};
use super::problem::{Problem, Problems};
use super::{baseline, expectations, posture, value, written};
use crate::model::key::Key;
use crate::model::keys;
use crate::model::origin::{Located, Origin};
use crate::model::posture::Posture;
use crate::model::settings::endpoint_host;
use crate::model::target::{Expectation, Within};
use crate::model::value::Setting;

#[derive(Clone, Debug)]
pub struct Draft {
    /// Empty for the files of folders on the command line, whose rows have their own names alone.
    pub key: String,
    pub origin: Origin,
    /// The keys that lead to its table in its file.
    pub table: Vec<String>,
    pub extends: Option<Located<String>>,
    pub unset: Vec<Located<&'static Key>>,
    /// What `from` gives. It lies over what is inherited, and under the target's own keys.
    pub imported: Imports,
    pub within: Option<Within>,
    pub posture: Posture,
    pub expectations: Vec<Expectation>,
    pub axes: Vec<Axis>,
    pub expect_for: Vec<ExpectFor>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub key: &'static Key,
    pub values: Vec<AxisValue>,
}

#[derive(Clone, Debug)]
pub struct AxisValue {
    /// What it adds to the row's key.
    pub word: String,
    pub setting: Setting,
}

/// Expectations for one row, or for one combination of the axes.
#[derive(Clone, Debug)]
pub struct ExpectFor {
    pub combination: Located<String>,
    pub expectations: Vec<Expectation>,
}

pub fn check_name(name: &str, what: &str, origin: &Origin) -> Result<(), Problem> {
    if name.starts_with(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "._- ".contains(character))
    {
        return Ok(());
    }
    Err(Problem::at(origin, format!("`{name}` cannot be {what}"))
        .fix("start with a letter or digit, and use only those, spaces, `.`, `_` and `-`"))
}

impl Draft {
    pub fn of_import(key: String, imported: Imports, origin: Origin) -> Self {
        Self {
            key,
            origin,
            table: Vec::new(),
            extends: None,
            unset: Vec::new(),
            imported,
            within: None,
            posture: Posture::default(),
            expectations: Vec::new(),
            axes: Vec::new(),
            expect_for: Vec::new(),
        }
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.imported, Imports::Rows(_))
    }

    pub fn read(key: &str, node: &Node, table: Vec<String>, problems: &mut Problems) -> Self {
        problems.take(check_name(key, "a target's key", &node.origin));
        let mut draft = Self::of_import(key.into(), Imports::default(), node.origin.clone());
        draft.table = table;

        let located_key = |name: &Node| Ok(Located::new(posture::named_key(name)?, &name.origin));
        let mut fields = Fields::new(node, problems);
        draft.extends = fields.get("extends", |name| Ok(Located::new(name.text()?, &name.origin)));
        draft.unset = fields.get("unset", |list| list.each(located_key)).unwrap_or_default();
        let expect = fields.node("expect");
        let axes = fields.get("axes", Node::entries).unwrap_or_default();
        let expect_for = fields.get("expect_for", Node::entries).unwrap_or_default();
        let from = fields.node("from");
        let baseline = fields.get("within", |name| Ok(Located::new(name.text()?, &name.origin)));
        let (rest, asked) = fields.rest();

        if let Some(from) = from {
            draft.imported = from::read(from, hosts_in_rules(node), problems);
        }
        draft.within = baseline.map(|baseline| Within { terms: baseline::terms(node), baseline });
        draft.posture = posture::read(rest, &asked, problems);
        if let Some(expect) = expect {
            draft.expectations = expectations::read(expect, problems);
        }
        draft.axes = axes.iter().filter_map(|entry| problems.take(Axis::read(entry))).collect();
        for (entry, key) in axes.iter().filter_map(|it| Some((it, keys::find(&it.name())?))) {
            written::record_key(draft.posture.ledger_mut(), key, &entry.node);
        }
        for entry in expect_for {
            draft.expect_for.push(ExpectFor {
                combination: Located::new(entry.key.clone(), &entry.origin),
                expectations: expectations::read(&entry.node, problems),
            });
        }
        draft
    }
}

fn hosts_in_rules(target: &Node) -> Vec<String> {
    let rules = ["must_reach", "must_not_reach"].into_iter().filter_map(|key| target.field(key));
    let endpoints = Vec::from_iter(rules.flat_map(Node::words));
    endpoints.iter().filter_map(|it| endpoint_host(it)).map(String::from).collect()
}

impl Axis {
    fn read(entry: &Entry) -> Result<Self, Problem> {
        let Some(key) = keys::find(&entry.name()) else {
            return Err(unknown_key(entry, &Vec::from_iter(keys::names())));
        };
        let values = entry.node.each(|node| {
            Ok(AxisValue { word: word_for(key.name, node), setting: value::setting(key, node)? })
        })?;
        if values.is_empty() {
            return Err(entry.node.problem("an axis needs at least one value"));
        }
        Ok(Self { key, values })
    }
}

fn word_for(key: &str, node: &Node) -> String {
    let text = match &node.content {
        Content::Flag(true) => key.to_owned(),
        Content::Flag(false) => format!("no {key}"),
        Content::List(items) if items.is_empty() => format!("no {key}"),
        _ => node.to_json().to_string(),
    };
    let words = text.split(|character: char| !character.is_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase()
}
