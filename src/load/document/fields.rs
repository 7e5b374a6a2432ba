//! Reads a table strictly, so that a misspelt key is an error.

use super::{Entry, Node};
use crate::load::problem::{Problem, Problems};
use crate::model::origin::Origin;

/// Reads a table key by key. Whatever is not asked for by the end is an unknown key.
pub struct Fields<'a, 'p> {
    origin: &'a Origin,
    rest: Vec<&'a Entry>,
    asked: Vec<&'static str>,
    pub problems: &'p mut Problems,
}

impl<'a, 'p> Fields<'a, 'p> {
    pub fn new(node: &'a Node, problems: &'p mut Problems) -> Self {
        let entries = problems.take(node.entries()).unwrap_or_default();
        let rest = entries.iter().filter(|entry| !entry.node.is_null()).collect();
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
        read: impl FnOnce(&'a Node) -> Result<T, Problem>,
    ) -> Option<T> {
        let outcome = read(self.node(name)?);
        self.problems.take(outcome)
    }

    /// A switch that is off unless it is set.
    pub fn flag(&mut self, name: &'static str) -> bool {
        self.get(name, Node::flag).unwrap_or_default()
    }

    /// None of them if the key is missing.
    pub fn items(&mut self, name: &'static str) -> &'a [Node] {
        self.node(name).map_or(&[], Node::items)
    }

    pub fn require<T>(
        &mut self,
        name: &'static str,
        example: &str,
        read: impl FnOnce(&'a Node) -> Result<T, Problem>,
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
