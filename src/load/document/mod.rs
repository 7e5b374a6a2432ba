//! A file or a command line of any format, in which every key, value and item knows its place.

mod fields;
pub mod json;
pub mod shell;
pub mod toml;
pub mod yaml;

use serde_json::Value as Json;

use super::problem::Problem;
use crate::model::origin::{Form, Origin};
pub use fields::{Fields, read_table, unknown_key};

#[derive(Clone, Debug)]
pub struct Node {
    pub content: Content,
    /// In YAML and JSON, the value of a key is said to be where the key is.
    pub origin: Origin,
    /// The text as the file has it, if variables have been expanded in it since.
    pub written: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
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
    pub fn new(key: impl Into<String>, node: Node) -> Self {
        Self { key: key.into(), origin: node.origin.clone(), node }
    }

    /// `cap-drop` and `Cap_Drop` are `cap_drop`.
    pub fn name(&self) -> String {
        self.key.to_lowercase().replace('-', "_")
    }
}

/// Making and changing nodes.
impl Node {
    pub fn new(content: Content, origin: &Origin) -> Self {
        Self { content, origin: origin.clone(), written: None }
    }

    pub fn from_text(text: impl Into<String>, origin: &Origin) -> Self {
        Self::new(Content::Text(text.into()), origin)
    }

    /// Every part gets the same origin.
    pub fn from_json(json: &Json, origin: &Origin) -> Self {
        let content = match json {
            Json::Null => Content::Null,
            Json::Bool(flag) => Content::Flag(*flag),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => Content::Integer(whole),
                None => Content::Decimal(number.as_f64().unwrap_or_default()),
            },
            Json::String(text) => Content::Text(text.clone()),
            Json::Array(items) => {
                Content::List(items.iter().map(|item| Self::from_json(item, origin)).collect())
            }
            Json::Object(fields) => {
                let entry = |(key, value)| Entry::new(key, Self::from_json(value, origin));
                Content::Table(fields.iter().map(entry).collect())
            }
        };
        Self::new(content, origin)
    }

    pub fn to_json(&self) -> Json {
        match &self.content {
            Content::Null => Json::Null,
            Content::Text(text) => text.as_str().into(),
            Content::Integer(number) => (*number).into(),
            Content::Decimal(number) => (*number).into(),
            Content::Flag(flag) => (*flag).into(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Table(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.node.to_json())).collect()
            }
        }
    }

    /// Visits this node and every node in it.
    fn visit(&mut self, change: &mut dyn FnMut(&mut Self)) {
        change(self);
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(|item| item.visit(change)),
            Content::Table(entries) => {
                entries.iter_mut().for_each(|entry| entry.node.visit(change))
            }
            _ => {}
        }
    }

    pub fn in_form(mut self, form: Form) -> Self {
        self.visit(&mut |node| node.origin.form = form);
        self
    }

    /// Expands every text in it, and remembers what was written.
    pub fn expand(&mut self, expanded: &dyn Fn(&str) -> String) {
        self.visit(&mut |node| {
            let Content::Text(text) = &mut node.content else { return };
            let new = expanded(text);
            if new != *text {
                let old = std::mem::replace(text, new);
                node.written.get_or_insert(old);
            }
        });
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Content::Table(entries) = &mut self.content else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
    }

    /// Does nothing unless this is a table.
    pub fn set(&mut self, key: &str, node: Self) {
        if let Some(old) = self.get_mut(key) {
            *old = node;
        } else if let Content::Table(entries) = &mut self.content {
            entries.push(Entry::new(key, node));
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let Content::Table(entries) = &mut self.content else { return None };
        let position = entries.iter().position(|entry| entry.key == key)?;
        Some(entries.remove(position).node)
    }
}

/// Reading another tool's file, which that tool has validated or will. What is null, missing or of
/// the wrong type is simply not there.
impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_))
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn as_flag(&self) -> Option<bool> {
        if let Content::Flag(flag) = self.content { Some(flag) } else { None }
    }

    /// Text as it is, and anything else as JSON has it.
    pub fn plain(&self) -> String {
        self.as_text().map_or_else(|| self.to_json().to_string(), str::to_owned)
    }

    pub fn as_written(&self) -> String {
        self.written.clone().unwrap_or_else(|| self.plain())
    }

    /// One value serves as a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            Content::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn words(&self) -> Vec<String> {
        self.items().iter().map(Self::plain).collect()
    }

    /// Those that are null too.
    pub fn members(&self) -> &[Entry] {
        if let Content::Table(entries) = &self.content { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let entry = self.members().iter().find(|entry| entry.key == key)?;
        Some(&entry.node).filter(|node| !node.is_null())
    }

    /// What the keys lead to. A number picks an item of a list.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        let mut node = self;
        for key in path {
            node = match &node.content {
                Content::List(items) => items.get(key.parse::<usize>().ok()?)?,
                _ => node.get(key)?,
            };
        }
        Some(node)
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    pub fn flag_of(&self, key: &str) -> Option<bool> {
        self.get(key)?.as_flag()
    }

    pub fn items_of(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub fn words_of(&self, key: &str) -> Vec<String> {
        self.get(key).map(Self::words).unwrap_or_default()
    }

    pub fn members_of(&self, key: &str) -> &[Entry] {
        self.get(key).map_or(&[], Self::members)
    }

    /// Where the key is, or else this table.
    pub fn origin_of(&self, key: &str) -> &Origin {
        self.get(key).map_or(&self.origin, |node| &node.origin)
    }

    /// A table as a list of `NAME=VALUE`, or of `NAME` where there is no value.
    pub fn pairs(&self) -> Vec<String> {
        let pair = |Entry { key, node, .. }: &Entry| match node.is_null() {
            true => key.clone(),
            false => format!("{key}={}", node.plain()),
        };
        self.members().iter().map(pair).collect()
    }
}

/// Reading a value that has to be of some type.
impl Node {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::at(&self.origin, message)
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        let found = match &self.content {
            Content::List(_) => "a list".into(),
            Content::Table(_) => "a table".into(),
            _ => self.to_json().to_string(),
        };
        self.problem(format!("expected {wanted}, found {found}"))
    }

    /// A number serves as text, as in `user = 1000`.
    pub fn text(&self) -> Result<String, Problem> {
        match &self.content {
            Content::Text(text) if text.contains('\0') => {
                Err(self.problem("text cannot hold a NUL character"))
            }
            Content::Text(text) => Ok(text.clone()),
            Content::Integer(number) => Ok(number.to_string()),
            Content::Decimal(number) => Ok(number.to_string()),
            _ => Err(self.expected("text")),
        }
    }

    /// Text, a number, `true` or `false`, as text.
    pub fn scalar(&self) -> Result<String, Problem> {
        match self.content {
            Content::Flag(flag) => Ok(flag.to_string()),
            _ => self.text(),
        }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        match self.scalar().unwrap_or_default().trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer(&self) -> Result<i64, Problem> {
        let text = self.text().unwrap_or_default();
        text.trim().parse().map_err(|_| self.expected("a whole number"))
    }

    pub fn choice(&self, words: &[&'static str]) -> Result<&'static str, Problem> {
        let written = self.text()?.trim().to_lowercase();
        for word in words {
            if word.replace('-', "_") == written.replace('-', "_") {
                return Ok(word);
            }
        }
        Err(self.problem(format!("unknown value `{written}`")).suggest(&written, words))
    }

    /// Reads each item that is not null.
    pub fn each<T>(
        &self,
        read: impl FnMut(&Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        self.items().iter().filter(|item| !item.is_null()).map(read).collect()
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
        if self.is_table() { Ok(self.members()) } else { Err(self.expected("a table")) }
    }

    /// In one of our own files, where a key has several spellings.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.members().iter().find(|entry| entry.name() == name).map(|entry| &entry.node)
    }

    /// An unquoted `net.nic = …` is a nested table. This gives such keys back whole.
    pub fn dotted(&self, is_leaf: &impl Fn(&Self) -> bool) -> Result<Vec<Entry>, Problem> {
        let mut flat = Vec::new();
        for entry in self.entries()? {
            if !entry.node.is_table() || is_leaf(&entry.node) {
                flat.push(entry.clone());
                continue;
            }
            for inner in entry.node.dotted(is_leaf)? {
                flat.push(Entry { key: format!("{}.{}", entry.key, inner.key), ..inner });
            }
        }
        Ok(flat)
    }
}

#[cfg(test)]
pub fn source_of(name: &str, text: &str) -> std::sync::Arc<crate::model::origin::Source> {
    let path = Some(std::path::Path::new("/project").join(name));
    crate::model::origin::Source { name: name.into(), path, text: text.into() }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_values_and_the_line_of_each_item() {
        let in_toml = "# é\na.list = [\n  'x',\n  2,\n]\nb = true";
        let in_yaml = "a: # é\n  list:\n  - x\n  - 2\n\nb: true";
        let in_json = "{ \"a\": { // é\n\"list\": [\n\"x\",\n2,\n]},\n\"b\": true }";
        for document in [
            toml::parse(&source_of("a.toml", in_toml)).unwrap(),
            yaml::documents(&source_of("a.yaml", in_yaml)).unwrap().remove(0),
            json::parse(&source_of("a.json", in_json)).unwrap(),
        ] {
            let expected = serde_json::json!({ "a": { "list": ["x", 2] }, "b": true });
            assert_eq!(document.to_json(), expected);
            let paths = [&["a", "list"][..], &["a", "list", "0"], &["a", "list", "1"], &["b"]];
            assert_eq!(paths.map(|path| document.at(path).unwrap().origin.line()), [2, 3, 4, 6]);
        }
    }

    #[test]
    fn what_was_written_outlasts_two_expansions() {
        let mut node = Node::from_text("$A$B", &Origin::named("test"));
        node.expand(&|text| text.replace("$A", "a"));
        node.expand(&|text| text.replace("$B", "b"));
        assert_eq!([node.plain(), node.as_written()], ["ab", "$A$B"]);
    }
}
