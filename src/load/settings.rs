//! Layers the settings: defaults, `[settings]`, `MATRIX_*` variables, flags.

use std::net::IpAddr;

use figment::Figment;
use figment::providers::{Env, Serialized};

use super::document::{Entry, Node, unknown_key};
use super::problem::{Problem, Problems};
use super::value;
use crate::model::origin::Origin;
use crate::model::settings::{KEYS, Settings, host_and_port};
use crate::model::value::Value;

/// Flags that were given, by setting.
pub type Flags = Vec<(&'static str, String)>;

pub fn read(table: Option<&Node>, flags: &Flags, problems: &mut Problems) -> Settings {
    let written = table.and_then(|node| problems.take(node.entries())).unwrap_or_default();
    let settings = layer(&[written, &variables(), &given(flags)].concat(), problems);
    Settings { image_replaces: flags.iter().any(|(key, _)| *key == "image"), ..settings }
}

pub fn of_flags_alone(flags: &Flags, problems: &mut Problems) -> Settings {
    layer(&given(flags), problems)
}

fn layer(entries: &[Entry], problems: &mut Problems) -> Settings {
    let mut layered = Figment::from(Serialized::defaults(Settings::default()));
    for entry in entries {
        if let Some(value) = problems.take(value_of(entry)) {
            layered = layered.merge((entry.name(), serde_json::json!(value)));
        }
    }
    let settings = layered.extract().map_err(|error| Problem::new(error.to_string()));
    problems.take(settings).unwrap_or_default()
}

fn names() -> Vec<&'static str> {
    KEYS.iter().map(|key| key.name).collect()
}

/// Other programs use this prefix too, so only our own names count, and an empty one is unset.
fn variables() -> Vec<Entry> {
    let mut entries = Vec::new();
    for (key, text) in Env::prefixed("MATRIX_").only(&names()).iter() {
        let origin = Origin::named(format!("MATRIX_{}", key.as_str().to_uppercase()));
        if !text.is_empty() {
            entries.push(Entry::new(key.as_str(), Node::from_text(text, &origin)));
        }
    }
    entries
}

fn given(flags: &Flags) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (key, text) in flags {
        let origin = Origin::named(format!("--{}", key.replace('_', "-")));
        entries.push(Entry::new(*key, Node::from_text(text, &origin)));
    }
    entries
}

fn value_of(entry: &Entry) -> Result<Value, Problem> {
    let Some(key) = KEYS.iter().find(|key| key.name == entry.name()) else {
        return Err(unknown_key(entry, &names()));
    };
    let value = value::of_kind(key.kind, &entry.node, &entry.node.origin.folder())?;
    match lack_of(key.name, &value) {
        Some(wanted) => Err(entry.node.expected(wanted)),
        None => Ok(value),
    }
}

/// What the value should have been, if its kind alone does not make it valid.
fn lack_of(key: &str, value: &Value) -> Option<&'static str> {
    let text = value.as_text().unwrap_or_default();
    let is_endpoint = host_and_port(text).is_some();
    match (key, value) {
        ("witness" | "ci_witness", _) if text != "local" && !is_endpoint => {
            Some("HOST:PORT or \"local\"")
        }
        ("egress" | "metadata", _) if !is_endpoint => Some("HOST:PORT"),
        ("egress_ip", _) if text.parse::<IpAddr>().is_err() && !is_endpoint => {
            Some("an IP address")
        }
        ("dns_zone", _) if !crate::witness::is_zone(text) => Some("a domain name"),
        ("opt_in" | "adopt", _) => None,
        (_, Value::Integer(count)) if *count < 1 => Some("a number of at least 1"),
        (_, Value::List(names)) if names.is_empty() => Some("at least one name"),
        _ => None,
    }
}
