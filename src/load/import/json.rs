//! Reads the loosely typed JSON of Compose and of dev containers.

use serde_json::Value as Json;

/// Text as it is, and a number or a flag as it is written.
pub fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// One value serves as a list of one.
pub fn list(value: &Json) -> &[Json] {
    match value {
        Json::Array(items) => items,
        Json::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub fn fields(value: &Json) -> impl Iterator<Item = (&str, &Json)> {
    let all = value.as_object().into_iter().flatten();
    all.map(|(name, value)| (name.as_str(), value)).filter(|(name, _)| !name.starts_with("x-"))
}

/// A table as a list of `NAME=VALUE`, or of `NAME` where there is no value.
pub fn pairs(table: &Json) -> Vec<String> {
    let pair = |(name, value): (&String, &Json)| match value {
        Json::Null => name.clone(),
        _ => format!("{name}={}", plain(value)),
    };
    table.as_object().into_iter().flatten().map(pair).collect()
}

pub fn words(value: &Json) -> Vec<String> {
    list(value).iter().map(plain).collect()
}

pub fn map_texts(value: &Json, change: &impl Fn(&str) -> String) -> Json {
    match value {
        Json::String(text) => change(text).into(),
        Json::Array(items) => items.iter().map(|item| map_texts(item, change)).collect(),
        Json::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), map_texts(value, change))).collect()
        }
        other => other.clone(),
    }
}
