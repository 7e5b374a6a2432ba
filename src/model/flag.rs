//! Settings as the flags of `docker run`, for people to read and paste.

use super::key::Key;
use super::mount::Mount;
use super::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    /// Without the dashes.
    pub name: &'static str,
    /// None for a switch.
    pub value: Option<String>,
}

impl Flag {
    fn with(name: &'static str, value: impl ToString) -> Self {
        Self { name, value: Some(value.to_string()) }
    }

    pub fn words(&self) -> Vec<String> {
        let mut words = vec![format!("--{}", self.name)];
        words.extend(self.value.clone());
        words
    }
}

/// The flags for the key's value, or for one item of it. None if it has no flag.
pub fn flags(key: &Key, value: &Value) -> Vec<Flag> {
    // Each network is joined by the flag of `network`.
    let name = if key.name == "networks" { Some(&"network") } else { key.spelling.flags.first() };
    let Some(&name) = name else { return Vec::new() };
    match value {
        Value::Flag(true) => vec![Flag { name, value: None }],
        Value::Text(text) => vec![Flag::with(name, text)],
        Value::Integer(number) if *number != 0 => vec![Flag::with(name, number)],
        Value::Decimal(number) if *number != 0.0 => vec![Flag::with(name, number)],
        Value::Mount(mount) => vec![of_mount(mount)],
        Value::Device(device) => vec![Flag::with(name, device.short_form())],
        Value::List(items) => items.iter().flat_map(|item| flags(key, &item.value)).collect(),
        Value::Table(entries) => {
            let each = entries.iter().map(|(entry, setting)| pair(key, entry, &setting.value));
            each.map(|pair| Flag::with(name, pair)).collect()
        }
        _ => Vec::new(),
    }
}

fn of_mount(mount: &Mount) -> Flag {
    if mount.has_short_form() {
        return Flag::with("volume", mount.short_form());
    }
    Flag::with("mount", mount.csv_form())
}

fn pair(key: &Key, name: &str, value: &Value) -> String {
    match value {
        // A variable's value may be a secret.
        Value::Text(text) if key.name != "environment" => format!("{name}={text}"),
        Value::Ulimit(limit) => format!("{name}={}:{}", limit.soft, limit.hard),
        _ => name.into(),
    }
}
