//! The changes as a Compose override file.

use std::path::Path;

use serde_json::{Value, json};

use crate::commands::session::spelling::Speller;
use crate::load::document::yaml;
use crate::load::source;
use crate::model::target::Target;
use crate::plan::edit;
use crate::text::printable;

/// A key whose value differs. None if it is taken away.
pub type Changed<'a> = (&'static str, Option<&'a Value>);

/// Values are written as JSON, which YAML reads, and which leaves no doubt about `65532:65532` or
/// `no`.
pub fn override_file(file: &Path, service: &str, old: &Target, changed: &[Changed]) -> String {
    let speller = Speller { folder: file.parent().unwrap_or(file).into() };
    let written = as_written(file, service).unwrap_or_default();
    let mut text = format!(
        "# An override for {}: save it beside that file, or make the same changes there.\n\
         services:\n  {}:\n",
        printable(&source::shown(file)),
        json!(service)
    );
    let is_implied = |key: &str| {
        key == "networks" && written[key].is_null() && edit::has_default_network(&old.posture)
    };
    for (key, value) in changed.iter().filter(|(key, _)| !is_implied(key)) {
        let other_mounts = ["volumes_from", "secrets", "configs"]
            .into_iter()
            .filter(|other| !written[other].is_null());
        for other in other_mounts.filter(|_| *key == "volumes") {
            text += &format!("    # A mount that comes from `{other}` has to be changed there.\n");
        }
        let name = if *key == "network" { "network_mode" } else { key };
        let earlier = edit::items(&old.posture, key);
        let spell = |item: &Value| {
            let own_words = (*key == "volumes").then(|| mount(item, &written["volumes"])).flatten();
            format!("      - {}\n", own_words.unwrap_or_else(|| speller.value(key, item)))
        };
        text += &match value {
            None => format!("    {name}: !reset null\n"),
            // Compose appends one file's list to another's, unless it is told to replace it.
            Some(Value::Array(items)) => {
                let (tag, items) = items
                    .strip_prefix(earlier)
                    .map_or((" !override", &items[..]), |added| ("", added));
                format!("    {name}:{tag}\n{}", items.iter().map(spell).collect::<String>())
            }
            Some(value) => format!("    {name}: {}\n", speller.value(key, value)),
        };
    }
    text
}

fn as_written(file: &Path, service: &str) -> Option<Value> {
    let documents = yaml::documents(&source::read(file).ok()?).ok()?;
    Some(documents.first()?["services"][service].clone())
}

/// The file's own entry for a mount, which keeps its variables and the names of its volumes.
fn mount(volume: &Value, written: &Value) -> Option<Value> {
    let target = volume["target"].as_str()?;
    let is_it = |entry: &&Value| match entry.as_str() {
        Some(short) => short.split(':').rfind(|part| part.starts_with('/')) == Some(target),
        None => entry["target"] == target,
    };
    let mut entry = written.as_array()?.iter().find(is_it)?.clone();
    match &mut entry {
        _ if volume["read_only"] != true => {}
        Value::String(short) => {
            let (source, options) = short.rsplit_once(target)?;
            let others =
                options.split([':', ',']).filter(|option| !["", "rw", "ro"].contains(option));
            let options: Vec<_> = ["ro"].into_iter().chain(others).collect();
            *short = format!("{source}{target}:{}", options.join(","));
        }
        long => long["read_only"] = true.into(),
    }
    Some(entry)
}
