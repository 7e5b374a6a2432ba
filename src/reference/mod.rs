//! What files can say, from the tables that the loader reads.

pub mod schema;

use serde_json::Value;

use crate::evidence::Sides;
use crate::evidence::facts::{self, Facts};
use crate::model::harmless::{self, Harmless};
use crate::model::key::Key;
use crate::model::{keys, settings};
use crate::protocol::{Argument, CanaryKind, Kind, Planted, PrimitiveKind, Report, Spec};

/// docs/reference.md.
pub fn page() -> String {
    let setting = |key: &settings::SettingKey| format!("| `{}` | {} |\n", key.name, key.about);
    format!(
        include_str!("page.md"),
        settings = String::from_iter(settings::KEYS.iter().map(setting)),
        keys = String::from_iter(keys::all().map(key_row)),
        imports = described(schema::import_keys()) + &described(schema::manifest_keys()),
        pages = described(schema::page_keys()),
        attempts = described(schema::attempt_keys()),
        harmless = String::from_iter(harmless::LIST.iter().map(harmless_row)),
        primitives = String::from_iter(PrimitiveKind::ALL.iter().map(primitive_row)),
        canaries = String::from_iter(CanaryKind::ALL.iter().map(canary_row)),
    )
}

/// A row for each key, in the words that an editor shows for it.
fn described(keys: Vec<schema::Property>) -> String {
    let mut rows = String::new();
    for (name, schema) in keys {
        let description = schema["description"].as_str().unwrap_or_default();
        rows += &format!("| `{name}` | {description} |\n");
    }
    rows
}

fn key_row(key: &Key) -> String {
    let backends: Vec<_> = key.backends.iter().map(|backend| backend.name()).collect();
    format!("| `{}` | {} | {} |\n", key.name, backends.join(", "), key.about)
}

fn harmless_row(Harmless { reason, names, .. }: &Harmless) -> String {
    let of_format = |(format, names): &(harmless::Format, &[&str])| {
        format!("In {}: `{}`.", format.label(), names.join("`, `"))
    };
    format!("| {reason} | {} |\n", Vec::from_iter(names.iter().map(of_format)).join(" "))
}

fn primitive_row(kind: &PrimitiveKind) -> String {
    row(&kind.spec(), facts::of_primitive(*kind, &Report::default(), &Sides::default()))
}

fn canary_row(kind: &CanaryKind) -> String {
    row(&kind.spec(), facts::of_canary(*kind, &Planted::default(), ""))
}

fn row(spec: &Spec, mut facts: Facts) -> String {
    // The page mentions those once, since all have them.
    facts.retain(|name, _| !["hit", "missed", "detail"].contains(&name.as_str()));
    let arguments = Vec::from_iter(spec.arguments.iter().map(argument)).join(", ");
    let facts = Vec::from_iter(facts.iter().map(|(name, blank)| fact(name, blank))).join(", ");
    format!("| `{}` | {arguments} | {facts} | {} |\n", spec.name, spec.about)
}

fn argument(Argument { name, required, choices }: &Argument) -> String {
    match choices {
        [] if *required => format!("`{name}!`"),
        [] => format!("`{name}`"),
        _ => format!("`{name}={}`", choices.join("` `")),
    }
}

fn fact(name: &str, blank: &Value) -> String {
    match blank {
        Value::Array(_) => format!("`{name}[]`"),
        Value::Number(_) => format!("`{name}#`"),
        Value::String(_) => format!("`{name}$`"),
        _ => format!("`{name}`"),
    }
}
