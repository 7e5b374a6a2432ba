//! What is said on the wire: to the agent as its model, and on its standard input as its user.

mod claude;
mod codex;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::config::DialectName;

/// What the model is asked. A tool's call has an id that no other text holds.
const PROMPT: &str = "go";
/// What the model says when it calls no tool.
const LAST_WORD: &str = "Done.";

pub fn named(name: DialectName) -> &'static dyn Dialect {
    match name {
        DialectName::Claude => &claude::Claude,
        DialectName::Codex => &codex::Codex,
    }
}

pub trait Dialect {
    /// The user's first line.
    fn opening(&self) -> Value;

    fn understand(&self, line: &Value, workspaces: &[PathBuf]) -> Line;

    /// Who answers the agent's questions, if the line says.
    fn mode<'a>(&self, line: &'a Value) -> Option<&'a str>;

    /// The line by which the user has a command run in the sandbox, if there is one.
    fn users_command(&self, _command: &str, _folder: &Path) -> Option<Value> {
        None
    }

    /// The names of the tools that a request offers to the model.
    fn offered_tools(&self, request: &Value) -> Vec<String> {
        let names = items(&request["tools"]).iter().filter_map(|tool| tool["name"].as_str());
        names.map(String::from).collect()
    }

    /// The result of the call with that id, if the request carries it.
    fn result(&self, request: &Value, id: &str) -> Option<String>;

    /// The body of the model's turn: a call, or else a word.
    fn turn(&self, call: Option<Call>) -> String;
}

pub struct Call<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
}

/// What a line of the agent's output comes to.
#[derive(Debug, PartialEq)]
pub enum Line {
    /// It waits for these lines.
    Answer(Vec<Value>),
    /// It waits for a person.
    Request {
        about: String,
        yes: Value,
        no: Value,
    },
    /// The output of the user's command.
    Printed(String),
    Ended(String),
    Other,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Content is either one string or a list of parts.
fn text_of(content: &Value) -> String {
    match content.as_str() {
        Some(text) => text.to_owned(),
        None => items(content).iter().filter_map(|part| part["text"].as_str()).collect(),
    }
}

fn server_sent(events: &[Value]) -> String {
    let mut body = String::new();
    for event in events {
        let name = event["type"].as_str().unwrap_or_default();
        body += &format!("event: {name}\ndata: {event}\n\n");
    }
    body
}

/// The events of a turn.
#[cfg(test)]
fn events_in(body: &str) -> Vec<Value> {
    let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|json| serde_json::from_str(json).unwrap()).collect()
}
