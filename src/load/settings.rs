//! Layers the settings: defaults, `[settings]`, `MATRIX_*` variables, flags.

use std::net::IpAddr;

use figment::Figment;
use figment::providers::{Env, Serialized};
use serde_json::Value as Json;

use super::canonical::canonical;
use super::document::{Entry, Node, unknown_key};
use super::problem::{Problem, Problems};
use crate::model::origin::Origin;
use crate::model::settings::{KEYS, Settings, host_and_port};

/// Flags that were given, by setting.
pub type Flags = Vec<(&'static str, String)>;

pub fn read(table: Option<&Node>, flags: &Flags, problems: &mut Problems) -> Settings {
    let entry = |key: &str, text: &str, name: String| {
        let origin = Origin::named(name);
        Entry { key: key.into(), node: Node::from_text(text, origin.clone()), origin }
    };
    // Other programs use this prefix too, so only our own names count, and an empty one is unset.
    let variables = Env::prefixed("MATRIX_").only(&Vec::from_iter(KEYS.iter().map(|key| key.name)));
    let variables = variables.iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| {
        entry(key.as_str(), &text, format!("MATRIX_{}", key.as_str().to_uppercase()))
    });
    let given =
        flags.iter().map(|(key, text)| entry(key, text, format!("--{}", key.replace('_', "-"))));
    let written = table.and_then(|node| problems.take(node.entries())).unwrap_or_default();
    let entries = written.iter().cloned().chain(variables).chain(given);
    let values = entries.filter_map(|entry| problems.take(value(&entry)));
    let layered =
        values.fold(Figment::from(Serialized::defaults(Settings::default())), Figment::merge);
    let settings = layered.extract().map_err(|error| Problem::new(error.to_string()));
    let settings = problems.take(settings).unwrap_or_default();
    Settings { image_replaces: flags.iter().any(|(key, _)| *key == "image"), ..settings }
}

fn value(entry: &Entry) -> Result<(String, Json), Problem> {
    let (name, node) = (entry.name(), &entry.node);
    let key = KEYS
        .iter()
        .find(|key| key.name == name)
        .ok_or_else(|| unknown_key(entry, &KEYS.iter().map(|key| key.name).collect::<Vec<_>>()))?;
    let value = canonical(key.kind, node)?;
    let text = value.as_str().unwrap_or_default();
    match key.name {
        "witness" | "ci_witness" if text != "local" && host_and_port(text).is_none() => {
            Err(node.expected("HOST:PORT or \"local\""))
        }
        "egress" | "metadata" if host_and_port(text).is_none() => Err(node.expected("HOST:PORT")),
        "egress_ip" if text.parse::<IpAddr>().is_err() && host_and_port(text).is_none() => {
            Err(node.expected("an IP address"))
        }
        "dns_zone" if !crate::witness::is_zone(text) => Err(node.expected("a domain name")),
        _ if value.as_i64().is_some_and(|count| count < 1) => {
            Err(node.expected("a number of at least 1"))
        }
        _ if value.as_array().is_some_and(Vec::is_empty)
            && !["opt_in", "adopt"].contains(&key.name) =>
        {
            Err(node.expected("at least one name"))
        }
        _ => Ok((name, value)),
    }
}
