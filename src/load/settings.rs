//! Layers the settings: defaults, `[settings]`, `MATRIX_*` variables, flags.

use std::net::IpAddr;

use figment::Figment;
use figment::providers::{Env, Serialized};
use serde_json::{Map, Value as Json};

use super::node::{Entry, Node, unknown_key};
use super::problem::{Problem, Problems};
use super::values;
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
    let variables =
        Env::prefixed("MATRIX_").only(&KEYS.iter().map(|key| key.name).collect::<Vec<_>>());
    let variables = variables.iter().filter(|(_, text)| !text.is_empty());
    let layers: [Vec<Entry>; 3] = [
        table.and_then(|node| problems.take(node.entries())).unwrap_or_default().to_vec(),
        variables
            .map(|(key, text)| {
                entry(key.as_str(), &text, format!("MATRIX_{}", key.as_str().to_uppercase()))
            })
            .collect(),
        flags
            .iter()
            .map(|(key, text)| entry(key, text, format!("--{}", key.replace('_', "-"))))
            .collect(),
    ];
    let mut figment = Figment::from(Serialized::defaults(Settings::default()));
    for layer in layers {
        let values: Map<_, _> =
            layer.iter().filter_map(|entry| problems.take(value(entry))).collect();
        figment = figment.merge(Serialized::defaults(values));
    }
    let settings = problems
        .take(figment.extract().map_err(|error| Problem::new(error.to_string())))
        .unwrap_or_default();
    Settings { image_replaces: flags.iter().any(|(key, _)| *key == "image"), ..settings }
}

fn value(entry: &Entry) -> Result<(String, Json), Problem> {
    let (name, node) = (entry.name(), &entry.node);
    let key = KEYS
        .iter()
        .find(|key| key.name == name)
        .ok_or_else(|| unknown_key(entry, &KEYS.iter().map(|key| key.name).collect::<Vec<_>>()))?;
    let value = values::canonical(key.kind, node)?;
    let text = value.as_str().unwrap_or_default();
    match key.name {
        "witness" if text != "local" && host_and_port(text).is_none() => {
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
        _ if value.as_array().is_some_and(Vec::is_empty) && key.name != "opt_in" => {
            Err(node.expected("at least one name"))
        }
        _ => Ok((name, value)),
    }
}
