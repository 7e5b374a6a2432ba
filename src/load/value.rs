//! Turns each way of writing a setting into the one value that a posture holds.

use std::path::Path;

use indexmap::IndexMap;

use super::document::Node;
use super::problem::Problem;
use super::{commands, container, mount, paths, scalars};
use crate::expand;
use crate::model::command::Command;
use crate::model::key::{Key, Kind};
use crate::model::value::{Setting, Value};

/// For one of our own files, where relative paths start beside the file.
pub fn setting(key: &Key, node: &Node) -> Result<Setting, Problem> {
    setting_in(key, node, &node.origin.folder())
}

/// Relative paths start in `folder`.
pub fn setting_in(key: &Key, node: &Node, folder: &Path) -> Result<Setting, Problem> {
    let mut value = match key.has_variables {
        true => with_variables(key, node)?,
        false => of_kind(key.kind, node, folder)?,
    };
    if key.has_templates {
        for text in value.texts_mut() {
            match node.origin.form.is_expanded() {
                true => *text = expand::literal(text),
                false => commands::check_template(text, &node.origin)?,
            }
        }
    }
    Ok(Setting::new(value, &node.origin))
}

fn with_variables(key: &Key, node: &Node) -> Result<Value, Problem> {
    let text = paths::variables(node.text()?.trim(), &node.origin)?;
    if text.is_empty() {
        let problem = node.problem(format!("`{}` is empty", key.name));
        return Err(problem.fix("give it a value, or leave it out"));
    }
    Ok(Value::Text(text))
}

pub fn of_kind(kind: Kind, node: &Node, folder: &Path) -> Result<Value, Problem> {
    Ok(match kind {
        Kind::Text => Value::Text(node.text()?),
        Kind::Flag => Value::Flag(node.flag()?),
        Kind::Count => Value::Integer(node.integer()?),
        Kind::Decimal => Value::Decimal(scalars::decimal(node)?),
        Kind::Size => Value::Integer(scalars::size(node)?),
        Kind::Duration => Value::Decimal(scalars::seconds(node)?),
        Kind::Choice(words) => Value::text(node.choice(words)?),
        Kind::Path => Value::Text(paths::read(node)?),
        Kind::List | Kind::Words => list(node, |item| item.text().map(Value::Text))?,
        Kind::Names => texts(node, Node::names)?,
        Kind::Map => map(node)?,
        Kind::Capabilities => texts(node, container::capabilities)?,
        Kind::Mounts => list(node, |item| mount::read(item, folder).map(Value::Mount))?,
        Kind::Devices => list(node, |item| container::device(item).map(Value::Device))?,
        Kind::SecurityOptions => {
            list(node, |item| container::security_option(item, folder).map(Value::Text))?
        }
        Kind::ExtraHosts => Value::List(container::extra_hosts(node)?),
        Kind::Ulimits => table(node, |limit| container::ulimit(limit).map(Value::Ulimit))?,
        Kind::Networks => container::networks(node)?,
        Kind::Command => command(commands::on_host(node)?, node),
        Kind::CommandInside => command(commands::inside(node)?, node),
        Kind::Steps => {
            let steps = commands::steps(node)?.into_iter().map(Value::Step);
            Value::List(steps.map(|step| Setting::new(step, &node.origin)).collect())
        }
        Kind::Hooks => table(node, |hook| Ok(command(commands::on_host(hook)?, hook)))?,
        Kind::Raw => Value::Raw(node.to_json()),
    })
}

fn list(node: &Node, read: impl Fn(&Node) -> Result<Value, Problem>) -> Result<Value, Problem> {
    node.each(|item| Ok(Setting::new(read(item)?, &item.origin))).map(Value::List)
}

/// A list in which one written item may give several.
fn texts(node: &Node, read: fn(&Node) -> Result<Vec<String>, Problem>) -> Result<Value, Problem> {
    let mut items = Vec::new();
    for item in node.items() {
        for text in read(item)? {
            items.push(Setting::new(Value::Text(text), &item.origin));
        }
    }
    Ok(Value::List(items))
}

pub fn table(
    node: &Node,
    read: impl Fn(&Node) -> Result<Value, Problem>,
) -> Result<Value, Problem> {
    let mut table = IndexMap::new();
    for entry in node.entries()? {
        table.insert(entry.key.clone(), Setting::new(read(&entry.node)?, &entry.node.origin));
    }
    Ok(Value::Table(table))
}

/// A table, or a list of `NAME=VALUE`. A name may come without a value.
pub fn map(node: &Node) -> Result<Value, Problem> {
    let mut table = IndexMap::new();
    let mut insert = |name: &str, text: Option<&str>, written: &Node| {
        let value = match text {
            Some(text) => Value::Text(paths::variables(text, &written.origin)?),
            None => Value::Absent,
        };
        table.insert(name.to_owned(), Setting::new(value, &written.origin));
        Ok::<_, Problem>(())
    };
    if node.is_table() {
        for entry in node.dotted(&|_| false)? {
            let text = if entry.node.is_null() { None } else { Some(entry.node.scalar()?) };
            insert(&entry.key, text.as_deref(), &entry.node)?;
        }
    } else {
        for item in node.items() {
            let pair = item.text()?;
            match pair.split_once('=') {
                Some((name, text)) => insert(name, Some(text), item)?,
                None => insert(&pair, None, item)?,
            }
        }
    }
    Ok(Value::Table(table))
}

/// Each word keeps its own place.
fn command(command: Command, node: &Node) -> Value {
    match command {
        Command::Shell(script) => Value::Text(script),
        Command::Words(words) => {
            let placed = words.into_iter().zip(node.items());
            let word =
                |(word, item): (String, &Node)| Setting::new(Value::Text(word), &item.origin);
            Value::List(placed.map(word).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::model::config::{Config, ContainerConfig, PodConfig, WrapperOptions};
    use crate::model::keys;
    use crate::model::origin::Origin;
    use crate::model::posture::Posture;

    /// Each of these panics if a field does not have the type of its key's kind.
    fn read_into_every_struct(key: &'static Key, setting: Setting) -> Config {
        let mut posture = Posture::default();
        posture.set(key, setting);
        ContainerConfig::of(&posture);
        PodConfig::of(&posture);
        WrapperOptions::of(&posture);
        Config::of(&posture)
    }

    #[test]
    fn every_key_fits_its_field() {
        for key in keys::all() {
            let sample = match key.kind {
                Kind::Choice(words) => json!(words[0]),
                Kind::Capabilities => json!("KILL"),
                Kind::Mounts | Kind::Devices => json!("/a:/b"),
                Kind::SecurityOptions => json!("label=disable"),
                Kind::ExtraHosts => json!("a:b"),
                Kind::Ulimits | Kind::Hooks => json!({ "a": 1 }),
                _ => json!("1"),
            };
            let node = Node::from_json(&sample, &Origin::named("test"));
            let config = read_into_every_struct(key, setting(key, &node).unwrap());
            let is_default = config.fingerprint() == Config::of(&Posture::default()).fingerprint();
            let is_a_field = Config::KEYS.contains(key) || ContainerConfig::KEYS.contains(key);
            assert!(!is_a_field || !is_default, "{} is lost", key.name);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn any_text_for_any_key_is_refused_or_fits(text in r"[a-c0-9:=,/.~${} é-]{0,10}") {
            for key in keys::all() {
                match setting(key, &Node::from_text(&text, &Origin::named("test"))) {
                    Ok(setting) => drop(read_into_every_struct(key, setting)),
                    Err(problem) => prop_assert!(problem.origin.is_some()),
                }
            }
        }
    }
}
