//! The shape of a settings file, which an agent can be asked to judge and cannot act on.

use serde_json::{Map, Value as Json};

use super::classes::SCHEMA;
use crate::load::document::{Content, Entry, Node};
use crate::model::config::Regex;

/// The same keys and types, with no command, path, address or secret. With `keeps_words` a short
/// word stays, since it may have to be one of a few.
fn outline(node: &Node, disarm: &Regex, keeps_words: bool) -> Json {
    match &node.content {
        Content::Text(text) if keeps_words && is_short_word(text) => text.as_str().into(),
        Content::Text(text) if text.contains("://") => "https://matrix.invalid/".into(),
        Content::Text(_) => "/left-out".into(),
        Content::List(items) => {
            items.iter().map(|item| outline(item, disarm, keeps_words)).collect()
        }
        Content::Table(_) => of_table(node, disarm, keeps_words).into(),
        _ => node.to_json(),
    }
}

pub fn of_table(table: &Node, disarm: &Regex, keeps_words: bool) -> Map<String, Json> {
    let mut outlined = Map::new();
    for Entry { key, node, .. } in table.members().iter().filter(|entry| entry.key != SCHEMA) {
        // A variable acts by its name alone.
        let is_variable = !key.contains(char::is_lowercase);
        let name = if is_variable { format!("LEFT_OUT_{key}") } else { key.clone() };
        outlined.insert(name, outline(node, disarm, keeps_words && !disarm.matches(key)));
    }
    outlined
}

fn is_short_word(text: &str) -> bool {
    text.len() < 24 && text.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
}
