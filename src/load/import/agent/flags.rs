//! The flags with which the user starts an agent. Each comes to settings, and is sorted like them.

use std::sync::Arc;

use serde_json::Value as Json;

use super::layer::{self, Standing};
use super::{Import, places};
use crate::expand::Scope;
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::{paths, source};
use crate::model::config::{Flag, PassedAs, Takes, WrittenAs};
use crate::model::origin::Source;

/// One use of a flag.
pub struct Given {
    flag: Flag,
    /// As they were written, the flag itself first.
    words: Vec<String>,
    values: Vec<String>,
}

impl Given {
    /// Without settings that are given whole, which may hold a secret.
    fn shown(&self) -> String {
        if self.flag.file.is_some() {
            return self.words[0].split('=').next().unwrap_or_default().into();
        }
        shell_words::join(&self.words)
    }
}

impl Import {
    /// A flag that is not known goes to the agent as it is, and any change to those is drift.
    pub fn split_flags(&mut self) -> Result<Vec<Given>, Problem> {
        let mut all = Vec::new();
        let mut unknown = Vec::new();
        let mut words = self.agent.request.arguments.iter().cloned().peekable();
        while let Some(word) = words.next() {
            let (name, attached) =
                word.split_once('=').map_or((&*word, None), |it| (it.0, Some(it.1)));
            let mut known = self.agent.definition.flags.iter();
            let Some(flag) = known.find(|flag| flag.names.iter().any(|it| it == name)) else {
                unknown.push(word);
                continue;
            };
            let mut values = Vec::from_iter(attached.map(String::from));
            let mut written = vec![word.clone()];
            while flag.takes == Takes::Many || flag.takes == Takes::One && values.is_empty() {
                let Some(value) = words.next_if(|next| !next.starts_with('-')) else { break };
                written.push(value.clone());
                values.push(value);
            }
            if flag.takes != Takes::None && values.is_empty() {
                return Err(Problem::at(&self.agent.origin, format!("`{name}` needs a value")));
            }
            all.push(Given { flag: flag.clone(), words: written, values });
        }
        if !unknown.is_empty() {
            self.ledger.exact("arguments", &unknown.join(" "), &self.agent.origin);
            self.agent.flags.words = unknown;
        }
        Ok(all)
    }

    /// Takes in those that stand below the project's settings, or else the others.
    pub fn add_flags(&mut self, all: &[Given], below_project: bool) -> Result<(), Problem> {
        let base = self.agent.workspace.clone();
        let standing = Standing { base: &base, is_in_lock_1: false, companion: None };
        for given in
            all.iter().filter(|it| below_project == (it.flag.passed_as == PassedAs::UsersSettings))
        {
            for document in self.documents(given)? {
                let earlier = self.agent.settings.len();
                let copied = self.take_in(&document, standing);
                // Those of a file that the flag names can be changed there.
                if Arc::ptr_eq(&document.origin.source, &self.agent.origin.source) {
                    for setting in &mut self.agent.settings[earlier..] {
                        setting.written_as = WrittenAs::Flag(given.shown());
                    }
                }
                match given.flag.passed_as {
                    PassedAs::Settings => layer::merge(&mut self.agent.flags.settings, copied),
                    PassedAs::UsersSettings => layer::merge(&mut self.users_settings, copied),
                    PassedAs::Itself | PassedAs::Workspace => {}
                }
            }
            let flags = &mut self.agent.flags;
            match given.flag.passed_as {
                PassedAs::Itself => {
                    flags.words.extend(given.words.iter().map(|word| paths::home(word)))
                }
                PassedAs::Workspace => {
                    let folders =
                        given.values.iter().map(|value| paths::resolve(value, &base).into());
                    flags.workspaces.extend::<Vec<_>>(folders.collect());
                }
                PassedAs::Settings | PassedAs::UsersSettings => {}
            }
        }
        Ok(())
    }

    fn documents(&self, Given { flag, words, values }: &Given) -> Result<Vec<Node>, Problem> {
        let problem =
            |why: String| Problem::at(&self.agent.origin, format!("`{}`: {why}", words[0]));
        let mut items = Vec::new();
        for value in values {
            items.extend(flag.each.as_ref().map_or(vec![value.as_str()], |it| it.find_all(value)));
        }
        if values.is_empty() {
            items.push("");
        }
        let mut documents = Vec::new();
        for item in items {
            let scope = Scope::default().with("value", item);
            if let Some(template) = &flag.means {
                let table = as_table(&scope.text(template).map_err(problem)?).map_err(problem)?;
                documents.push(Node::from_json(&table, &self.agent.origin));
            }
            if let Some(template) = &flag.file {
                let read = self.read_named(&scope.text(template).map_err(problem)?)?;
                documents.push(read.ok_or_else(|| problem("it names no valid JSON".into()))?);
            }
        }
        Ok(documents)
    }

    fn read_named(&self, name: &str) -> Result<Option<Node>, Problem> {
        if name.trim_start().starts_with('{') {
            let source = Source { name: String::new(), path: None, text: name.into() };
            let parsed = layer::parse(&Arc::new(source), false)?;
            return Ok(parsed.map(|node| Node::from_json(&node.to_json(), &self.agent.origin)));
        }
        let path = self.agent.workspace.join(places::in_home(&self.agent, name));
        layer::parse(&self.read(&path)?, source::is_toml(&path))
    }
}

/// As for Codex's `-c`, a value that is no TOML is text.
fn as_table(text: &str) -> Result<Json, String> {
    let quoted = || {
        let (key, value) = text.split_once('=')?;
        toml::from_str(&format!("{key} = {}", Json::from(value.trim()))).ok()
    };
    toml::from_str(text).or_else(|why| quoted().ok_or(why.message().to_owned()))
}
