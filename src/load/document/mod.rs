//! A parsed file in which every key and value remembers its place.

pub mod yaml;

use std::borrow::Borrow;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::problem::{Problem, Problems};
use crate::model::origin::{Origin, Source};

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// Dates too.
    Text(String),
    Integer(i64),
    Decimal(f64),
    Flag(bool),
    List(Vec<Node>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub origin: Origin,
    pub node: Node,
}

impl Entry {
    /// `cap-drop` and `Cap_Drop` are `cap_drop`.
    pub fn name(&self) -> String {
        self.key.to_lowercase().replace('-', "_")
    }
}

impl Node {
    pub fn parse(source: &Arc<Source>) -> Result<Self, Problem> {
        let table = DeTable::parse(&source.text).map_err(|error| {
            let origin = Origin { source: source.clone(), span: error.span().unwrap_or_default() };
            if error.message().contains("recursion") {
                return Problem::at(&origin, "this is nested deeper than the limit of 80 levels");
            }
            let problem =
                Problem::at(&origin, format!("this is not valid TOML: {}", error.message()));
            if source.text.contains(['“', '”', '‘', '’', '\u{a0}']) {
                problem.fix("replace curly quotes and no-break spaces with plain ones")
            } else {
                problem
            }
        })?;
        Self::convert(Spanned::new(0..0, DeValue::Table(table.into_inner())), source)
    }

    fn convert(spanned: Spanned<DeValue>, source: &Arc<Source>) -> Result<Self, Problem> {
        let at = |span| Origin { source: source.clone(), span };
        let origin = at(spanned.span());
        let too_large = || Problem::at(&origin, "this number is too large");
        let value = match spanned.into_inner() {
            DeValue::String(text) => Value::Text(text.into_owned()),
            DeValue::Datetime(date) => Value::Text(date.to_string()),
            DeValue::Integer(number) => Value::Integer(
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| too_large())?,
            ),
            DeValue::Float(number) => {
                Value::Decimal(number.as_str().parse().map_err(|_| too_large())?)
            }
            DeValue::Boolean(flag) => Value::Flag(flag),
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| Self::convert(item, source));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    Ok(Entry {
                        origin: at(key.span()),
                        key: key.into_inner().into_owned(),
                        node: Self::convert(value, source)?,
                    })
                });
                Value::Table(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Self { value, origin })
    }

    pub fn from_text(text: impl Into<String>, origin: Origin) -> Self {
        Self { value: Value::Text(text.into()), origin }
    }

    /// Every part gets the same origin. A null in a list or a table is left out.
    pub fn from_json(json: impl Borrow<serde_json::Value>, origin: impl Borrow<Origin>) -> Self {
        use serde_json::Value as Json;
        let origin = origin.borrow();
        let value = match json.borrow() {
            Json::Null => Value::Table(Vec::new()),
            Json::Bool(flag) => Value::Flag(*flag),
            Json::Number(number) => number.as_i64().map_or_else(
                || Value::Decimal(number.as_f64().unwrap_or_default()),
                Value::Integer,
            ),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => {
                let present = items.iter().filter(|item| !item.is_null());
                Value::List(present.map(|item| Self::from_json(item, origin)).collect())
            }
            Json::Object(fields) => {
                let entry = |(key, value): (&String, &Json)| Entry {
                    key: key.clone(),
                    origin: origin.clone(),
                    node: Self::from_json(value, origin),
                };
                Value::Table(
                    fields.iter().filter(|(_, value)| !value.is_null()).map(entry).collect(),
                )
            }
        };
        Self { value, origin: origin.clone() }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Text(text) => text.as_str().into(),
            Value::Integer(number) => (*number).into(),
            Value::Decimal(number) => (*number).into(),
            Value::Flag(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.node.to_json())).collect()
            }
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::at(&self.origin, message)
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        let found = match &self.value {
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
            _ => self.to_json().to_string(),
        };
        self.problem(format!("expected {wanted}, found {found}"))
    }

    /// A number serves as text, as in `user = 1000`.
    pub fn text(&self) -> Result<String, Problem> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => {
                Err(self.problem("text cannot hold a NUL character"))
            }
            Value::Text(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Decimal(number) => Ok(number.to_string()),
            _ => Err(self.expected("text")),
        }
    }

    /// Text, a number, `true` or `false`, as text.
    pub fn scalar(&self) -> Result<String, Problem> {
        if let Value::Flag(flag) = self.value { Ok(flag.to_string()) } else { self.text() }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        match self.scalar().unwrap_or_default().trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer(&self) -> Result<i64, Problem> {
        self.text()
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .ok_or_else(|| self.expected("a whole number"))
    }

    pub fn choice(&self, words: &[&'static str]) -> Result<&'static str, Problem> {
        let written = self.text()?.trim().to_lowercase();
        let same = |word: &&&str| word.replace('-', "_") == written.replace('-', "_");
        words.iter().find(same).copied().ok_or_else(|| {
            self.problem(format!("unknown value `{written}`")).suggest(&written, words)
        })
    }

    /// One value serves as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    pub fn each<T>(&self, read: impl Fn(&Self) -> Result<T, Problem>) -> Result<Vec<T>, Problem> {
        self.items().iter().map(read).collect()
    }

    pub fn list(&self) -> Result<Vec<String>, Problem> {
        self.each(Self::text)
    }

    /// A list of names, any of which may be several with commas between them.
    pub fn names(&self) -> Result<Vec<String>, Problem> {
        let joined = self.list()?.join(",");
        let names = joined.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(names.map(String::from).collect())
    }

    pub fn entries(&self) -> Result<&[Entry], Problem> {
        if let Value::Table(entries) = &self.value {
            Ok(entries)
        } else {
            Err(self.expected("a table"))
        }
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.entries().ok()?.iter().find(|entry| entry.name() == name).map(|entry| &entry.node)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// An unquoted `net.nic = …` is a nested table. This gives such keys back whole.
    pub fn dotted(&self, is_leaf: &impl Fn(&Self) -> bool) -> Result<Vec<Entry>, Problem> {
        let mut flat = Vec::new();
        for entry in self.entries()? {
            if entry.node.is_table() && !is_leaf(&entry.node) {
                for inner in entry.node.dotted(is_leaf)? {
                    flat.push(Entry { key: format!("{}.{}", entry.key, inner.key), ..inner });
                }
            } else {
                flat.push(entry.clone());
            }
        }
        Ok(flat)
    }
}

/// Reads a table key by key. Whatever is not asked for by the end is an unknown key.
pub struct Fields<'a, 'p> {
    origin: &'a Origin,
    rest: Vec<&'a Entry>,
    asked: Vec<&'static str>,
    pub problems: &'p mut Problems,
}

impl<'a, 'p> Fields<'a, 'p> {
    pub fn new(node: &'a Node, problems: &'p mut Problems) -> Self {
        let rest = problems.take(node.entries()).unwrap_or_default().iter().collect();
        Self { origin: &node.origin, rest, asked: Vec::new(), problems }
    }

    pub fn node(&mut self, name: &'static str) -> Option<&'a Node> {
        self.asked.push(name);
        let same = |entry: &&Entry| entry.key.len() == name.len() && entry.name() == name;
        let found: Vec<_> = self.rest.extract_if(.., |entry| same(entry)).collect();
        if let Some(again) = found.get(1) {
            let problem = Problem::at(&again.origin, format!("`{name}` is set twice"));
            self.problems.add(problem.fix("keep one of the two spellings"));
        }
        found.first().map(|entry| &entry.node)
    }

    pub fn get<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Option<T> {
        let outcome = read(self.node(name)?);
        self.problems.take(outcome)
    }

    pub fn require<T>(
        &mut self,
        name: &'static str,
        example: &str,
        read: impl FnOnce(&Node) -> Result<T, Problem>,
    ) -> Option<T> {
        if !self.rest.iter().any(|entry| entry.name() == name) {
            let problem = Problem::at(self.origin, format!("`{name}` is missing"));
            self.problems.add(problem.fix(format!("add a line such as: {name} = {example}")));
        }
        self.get(name, read)
    }

    /// The entries not asked for, and the names that were.
    pub fn rest(self) -> (Vec<&'a Entry>, Vec<&'static str>) {
        (self.rest, self.asked)
    }

    pub fn finish(self) {
        for entry in self.rest {
            self.problems.add(unknown_key(entry, &self.asked));
        }
    }
}

pub fn unknown_key(entry: &Entry, known: &[&str]) -> Problem {
    Problem::at(&entry.origin, format!("unknown key `{}`", entry.key)).suggest(&entry.name(), known)
}

/// Reads a small table, and gives its first problem if it has any.
pub fn read_table<T>(
    node: &Node,
    read: impl FnOnce(&mut Fields) -> Option<T>,
) -> Result<T, Problem> {
    let mut problems = Problems::default();
    let mut fields = Fields::new(node, &mut problems);
    let value = read(&mut fields);
    fields.finish();
    // A misspelt key comes last, and explains any that is missing.
    match (problems.0.pop(), value) {
        (None, Some(value)) => Ok(value),
        (problem, _) => Err(problem.unwrap_or_else(|| node.problem("this table is incomplete"))),
    }
}
