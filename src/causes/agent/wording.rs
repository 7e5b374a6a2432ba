//! A change to an agent's settings as steps for a person, in the spelling of the files.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::draft::{Addition, Change};
use crate::load::import::agent::is_personal;
use crate::load::source;
use crate::model::config::{Agent, AgentSetting, WrittenAs};
use crate::model::origin::{Location, Source};
use crate::text::printable;

/// The one that gets what is added.
pub struct SettingsFile {
    name: String,
    is_toml: bool,
    /// None if it has yet to be made.
    source: Option<Arc<Source>>,
}

impl SettingsFile {
    pub fn existing(source: &Arc<Source>) -> Self {
        let is_toml = source.path.as_deref().is_some_and(source::is_toml);
        Self { name: source.name.clone(), is_toml, source: Some(source.clone()) }
    }

    /// The first in the workspace, since the paths of a fix start from there.
    pub fn of_project(agent: &Agent) -> Self {
        let mut layers = Vec::from_iter(&agent.layers);
        layers.retain(|(place, layer)| {
            !is_personal(&layer.name) && **place == agent.workspace.join(&layer.name)
        });
        let existing = layers.iter().find(|(_, layer)| layer.source.is_some());
        // In the home folder, the user's own file is the project's.
        let chosen = existing.or(layers.first()).copied().or(agent.layers.last());
        let Some((place, layer)) = chosen else {
            return Self { name: "its settings file".into(), is_toml: false, source: None };
        };
        let name = layer.source.as_ref().map_or_else(|| source::shown(place), |it| it.name.clone());
        Self { name, is_toml: source::is_toml(place), source: layer.source.clone() }
    }

    /// That of the setting which is nearest to what is added, or else its first.
    pub fn line_for(&self, change: &Change, agent: &Agent) -> Option<Location> {
        let path = &self.source.as_ref()?.path;
        let mut line = 1;
        let mut most_shared = 0;
        for setting in agent.settings.iter().filter(|it| it.origin.source.path == *path) {
            for added in &change.added {
                let pairs = added.keys.iter().zip(&setting.keys);
                let shared = pairs.take_while(|(one, other)| one == other).count();
                if shared > most_shared {
                    most_shared = shared;
                    line = setting.origin.line();
                }
            }
        }
        Some(Location { file: self.name.clone(), line })
    }
}

/// As a cause names it.
pub fn quoted(setting: &AgentSetting) -> String {
    match &setting.written_as {
        WrittenAs::Flag(words) => format!("`{words}`"),
        _ => format!("`{}`", setting.text()),
    }
}

/// What several settings have in common, if they can be told as one step.
#[derive(PartialEq, Eq, Hash)]
struct Step {
    action: Action,
    /// Where it is made, unless that goes without saying.
    place: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Action {
    DropFlags,
    RemoveKeys,
    RemoveItems { list: String },
    RemoveStatements { kind: String },
    AddItems { list: String },
    Set { table: String, value: String },
}

struct Steps<'a> {
    agent: &'a Agent,
    file: &'a SettingsFile,
    /// The line that the reader has been given.
    here: Option<&'a Location>,
    /// Each with the keys, items or flags that it is about.
    all: IndexMap<Step, Vec<String>>,
}

impl Change<'_> {
    /// A step names its file unless that is the one of `here`. With no `here`, or once `file` has
    /// been created, it is `file` that goes without saying.
    pub fn words(&self, agent: &Agent, file: &SettingsFile, mut here: Option<&Location>) -> String {
        let mut told = Vec::new();
        let is_for_the_file = |added: &Addition| added.replaces.is_none() && !added.is_personal;
        if file.source.is_none() && self.added.iter().any(is_for_the_file) {
            told.push(format!("create {}", file.name));
            here = None;
        }
        let mut steps = Steps { agent, file, here, all: IndexMap::new() };
        for setting in &self.removed {
            steps.remove(setting);
        }
        for added in &self.added {
            steps.add(added);
        }
        for (step, subjects) in &steps.all {
            let place = step.place.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            told.push(step.action.words(subjects, file.is_toml) + &place);
        }
        printable(&told.join("; "))
    }
}

impl Steps<'_> {
    fn push(&mut self, action: Action, place: Option<String>, subject: String) {
        let subjects = self.all.entry(Step { action, place }).or_default();
        if !subjects.contains(&subject) {
            subjects.push(subject);
        }
    }

    fn unless_here(&self, name: &str) -> Option<String> {
        let here = self.here.map_or(&self.file.name, |at| &at.file);
        (name != here).then(|| name.to_owned())
    }

    fn remove(&mut self, setting: &AgentSetting) {
        let place = self.unless_here(&setting.origin.source.name);
        match &setting.written_as {
            WrittenAs::Flag(words) => self.push(Action::DropFlags, place, words.clone()),
            // A file may have many that look alike, so each gets its line.
            WrittenAs::Statement => {
                let line = setting.origin.location().filter(|at| Some(at) != self.here);
                let place = line.map(|at| format!("{}:{}", at.file, at.line));
                let kind = setting.keys.first().cloned().unwrap_or_default();
                self.push(Action::RemoveStatements { kind }, place, setting.value.clone());
            }
            WrittenAs::Key if setting.is_item => {
                let list = dotted(&setting.keys);
                self.push(Action::RemoveItems { list }, place, string(&setting.value));
            }
            WrittenAs::Key => self.push(Action::RemoveKeys, place, dotted(&setting.keys)),
        }
    }

    fn add(&mut self, added: &Addition) {
        let place = match added.replaces {
            Some(old) => self.unless_here(&old.origin.source.name),
            None if added.is_personal => self.personal_place(),
            None => self.unless_here(&self.file.name),
        };
        let value = spelled(&added.json(), self.file.is_toml);
        if added.is_item {
            return self.push(Action::AddItems { list: dotted(&added.keys) }, place, value);
        }
        let Some((last, above)) = added.keys.split_last() else { return };
        let key = if self.file.is_toml { key(last) } else { string(last) };
        self.push(Action::Set { table: dotted(above), value }, place, key);
    }

    fn personal_place(&self) -> Option<String> {
        let layer = self.agent.personal_layer()?;
        if let Some(source) = &layer.source {
            return self.unless_here(&source.name);
        }
        let name = match (&self.agent.moved_folder, Path::new(&layer.name).file_name()) {
            (Some(folder), Some(file)) => source::shown(&folder.join(file)),
            _ => layer.name.clone(),
        };
        let request = &self.agent.request;
        match request.only || request.without_personal {
            true => Some(format!("{name}, which this target leaves out")),
            false => Some(name),
        }
    }
}

impl Action {
    fn words(&self, subjects: &[String], is_toml: bool) -> String {
        let each = format!("`{}`", subjects.join("`, `"));
        match self {
            Self::DropFlags => format!("start it without {each}"),
            Self::RemoveKeys => format!("take out {each}"),
            Self::RemoveItems { list } => format!("take `{}` out of `{list}`", subjects.join(", ")),
            Self::RemoveStatements { kind } => format!("take out the `{kind}` of {each}"),
            Self::AddItems { list } => format!("add `{}` to `{list}`", subjects.join(", ")),
            Self::Set { table, value } => {
                let what = match subjects {
                    [key] if is_toml => format!("`{key} = {value}`"),
                    [key] => format!("`{key}: {value}`"),
                    _ => format!("{each} to `{value}`"),
                };
                match table.as_str() {
                    "" => format!("set {what} at the top"),
                    _ if is_toml => format!("set {what} in `[{table}]`"),
                    _ => format!("set {what} in `{table}`"),
                }
            }
        }
    }
}

/// It is valid in JSON and in TOML, and cannot end the backticks around it.
fn string(text: &str) -> String {
    Json::from(text).to_string().replace('`', "\\u0060")
}

fn key(name: &str) -> String {
    let is_bare = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    if is_bare && !name.is_empty() { name.into() } else { string(name) }
}

fn dotted(keys: &[String]) -> String {
    Vec::from_iter(keys.iter().map(|name| key(name))).join(".")
}

fn spelled(value: &Json, is_toml: bool) -> String {
    let Json::Object(table) = value else {
        return value.as_str().map_or_else(|| value.to_string(), string);
    };
    let mut entries = Vec::new();
    for (name, value) in table {
        let value = spelled(value, is_toml);
        entries.push(match is_toml {
            true => format!("{} = {value}", key(name)),
            false => format!("{}: {value}", string(name)),
        });
    }
    format!("{{ {} }}", entries.join(", "))
}
