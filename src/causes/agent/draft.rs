//! Makes fixes to an agent's settings on paper, so that each sees what the earlier ones did.

use std::path::Path;

use serde_json::{Map, Value as Json};

use super::places::Places;
use crate::model::config::{Agent, AgentSetting, Fix, WrittenAs};

/// What some fixes come to.
#[derive(Default)]
pub struct Change<'a> {
    pub removed: Vec<&'a AgentSetting>,
    pub added: Vec<Addition<'a>>,
}

/// A value to set, or an item to add to a list.
pub struct Addition<'a> {
    pub keys: Vec<String>,
    pub value: toml::Value,
    pub is_item: bool,
    /// The setting in whose place it goes.
    pub replaces: Option<&'a AgentSetting>,
    /// The agent heeds it only in the user's own file.
    pub is_personal: bool,
}

pub struct Draft<'a> {
    agent: &'a Agent,
    /// The one file that may be changed, if the others may not.
    only_in: Option<&'a Path>,
    change: Change<'a>,
}

/// A fix that changed something.
pub struct Made<'a> {
    /// The first of the user's settings that it took out or replaced.
    pub displaced: Option<&'a AgentSetting>,
}

/// A setting as the draft stands, whether it is the user's or was added.
struct Current<'a> {
    keys: &'a [String],
    value: String,
    is_item: bool,
}

impl<'a> Draft<'a> {
    pub fn new(agent: &'a Agent) -> Self {
        Self { agent, only_in: None, change: Change::default() }
    }

    pub fn only_in(self, file: Option<&'a Path>) -> Self {
        Self { only_in: file, ..self }
    }

    /// For the holes of these attempts. None if it changes nothing.
    pub fn make(
        &mut self,
        fix: &Fix,
        ids: &[&str],
        places: &Places,
    ) -> Result<Option<Made<'a>>, String> {
        if fix.personal && self.only_in.is_some_and(|file| Some(file) != self.personal_file()) {
            return Ok(None);
        }
        let additions = self.additions(fix, places)?;
        let mut displaced = self.matching(fix, ids, places);
        let mut has_changed = !displaced.is_empty();
        self.change.removed.extend(&displaced);
        if let Some(pattern) = &fix.remove
            && !fix.where_reached
        {
            for undone in self.change.added.extract_if(.., |added| pattern.matches(&added.text())) {
                self.change.removed.extend(undone.replaces);
            }
        }
        for addition in additions {
            if !self.has(&addition) {
                displaced.extend(self.add(addition));
                has_changed = true;
            }
        }
        Ok(has_changed.then(|| Made { displaced: displaced.first().copied() }))
    }

    pub(super) fn remove(&mut self, setting: &'a AgentSetting) {
        self.change.removed.push(setting);
    }

    pub fn finish(mut self) -> Change<'a> {
        // A setting that goes would uncover those of earlier layers.
        for setting in self.agent.settings.iter().filter(|it| !it.is_in_force) {
            let is_uncovered = self.change.removed.iter().any(|it| it.keys == setting.keys)
                && self.current().iter().all(|it| it.keys != setting.keys);
            if is_uncovered && self.may_edit(setting) {
                self.change.removed.push(setting);
            }
        }
        self.change
    }

    fn personal_file(&self) -> Option<&'a Path> {
        self.agent.personal_layer()?.source.as_ref()?.path.as_deref()
    }

    fn may_edit(&self, setting: &AgentSetting) -> bool {
        self.only_in.is_none_or(|file| setting.origin.source.path.as_deref() == Some(file))
    }

    /// It has been neither taken out nor replaced.
    fn keeps(&self, setting: &AgentSetting) -> bool {
        let replaced = self.change.added.iter().filter_map(|added| added.replaces);
        !self.change.removed.iter().copied().chain(replaced).any(|it| std::ptr::eq(it, setting))
    }

    fn kept(&self) -> Vec<&'a AgentSetting> {
        self.agent.in_force().filter(|setting| self.keeps(setting)).collect()
    }

    fn current(&self) -> Vec<Current<'_>> {
        let mut all = Vec::new();
        for AgentSetting { keys, value, is_item, .. } in self.kept() {
            all.push(Current { keys, value: value.clone(), is_item: *is_item });
        }
        for added in &self.change.added {
            all.push(Current { keys: &added.keys, value: added.plain(), is_item: added.is_item });
        }
        all
    }

    fn matching(&self, fix: &Fix, ids: &[&str], places: &Places) -> Vec<&'a AgentSetting> {
        let Some(pattern) = &fix.remove else { return Vec::new() };
        let mut settings = self.kept();
        settings.extend(self.agent.secret_variables.iter().filter(|it| self.keeps(it)));
        settings.retain(|setting| {
            pattern.matches(&setting.text())
                && self.may_edit(setting)
                && !places.stayed_inside(setting)
                && (!fix.where_reached || places.leads_to_a_hole(setting, self.agent, ids))
        });
        settings
    }

    fn additions(&self, fix: &Fix, places: &Places) -> Result<Vec<Addition<'a>>, String> {
        let scope = places.scope(self.agent, &self.kept());
        let scope = scope.with("settings", self.by_dotted_key()).with("profile", self.profile());
        let text = scope.text(&format!("{}{}", self.agent.definition.fix_macros, fix.add))?;
        let table = toml::from_str(&text).map_err(|why| format!("`add`: {}", why.message()))?;
        let mut additions = Vec::new();
        flatten(&[], table, fix.personal, &mut additions);
        Ok(additions)
    }

    fn has(&self, addition: &Addition) -> bool {
        if addition.is_personal {
            let mut settings = self.agent.settings.iter();
            return settings.any(|it| {
                it.text() == addition.text()
                    && it.origin.source.path.as_deref() == self.personal_file()
            });
        }
        self.current().iter().any(|it| it.keys == addition.keys && it.value == addition.plain())
    }

    /// Returns the user's setting that it does away with, if any.
    pub(super) fn add(&mut self, mut addition: Addition<'a>) -> Option<&'a AgentSetting> {
        let mut old = None;
        if !addition.is_item && !addition.is_personal {
            self.change.added.retain(|added| added.keys != addition.keys);
            old = self.agent.in_force().rfind(|it| it.keys == addition.keys && self.may_edit(it));
        }
        // The user's own file serves other projects too, and the project's wins over it.
        let is_personal = |old: &&AgentSetting| {
            self.personal_file().is_some_and(|file| old.origin.source.path.as_deref() == Some(file))
        };
        if let Some(old) = old.filter(|old| !is_personal(old)) {
            self.change.removed.retain(|it| !std::ptr::eq(*it, old));
            match old.written_as {
                WrittenAs::Key => addition.replaces = Some(old),
                _ => self.change.removed.push(old),
            }
        }
        self.change.added.push(addition);
        old
    }

    /// A list stands for the items of all layers.
    fn by_dotted_key(&self) -> Map<String, Json> {
        let value = |setting: &Current| match setting.value.parse::<bool>() {
            Ok(flag) => Json::from(flag),
            Err(_) => setting.value.as_str().into(),
        };
        let current = self.current();
        let mut table = Map::new();
        for setting in &current {
            let whole = match setting.is_item {
                true => current.iter().filter(|it| it.keys == setting.keys).map(value).collect(),
                false => value(setting),
            };
            table.insert(setting.keys.join("."), whole);
        }
        table
    }

    /// The name of the chosen one, if the settings themselves define it.
    pub(super) fn profile(&self) -> Option<String> {
        let profiles = self.agent.definition.settings.profiles.as_ref()?;
        let current = self.current();
        let name = &current.iter().rfind(|it| it.keys == [profiles.chosen_by.as_str()])?.value;
        let its_table = [profiles.table.clone(), name.clone()];
        current.iter().any(|it| it.keys.starts_with(&its_table)).then(|| name.clone())
    }
}

fn flatten(above: &[String], table: toml::Table, is_personal: bool, all: &mut Vec<Addition>) {
    for (key, value) in table {
        let keys = [above, &[key]].concat();
        let addition = |value, is_item| Addition {
            keys: keys.clone(),
            value,
            is_item,
            replaces: None,
            is_personal,
        };
        match value {
            toml::Value::Table(inner) => flatten(&keys, inner, is_personal, all),
            toml::Value::Array(items) => all.extend(items.into_iter().map(|it| addition(it, true))),
            value => all.push(addition(value, false)),
        }
    }
}

impl Addition<'_> {
    pub fn json(&self) -> Json {
        serde_json::to_value(&self.value).unwrap_or_default()
    }

    /// As `AgentSetting::value` would be.
    fn plain(&self) -> String {
        self.value.as_str().map_or_else(|| self.json().to_string(), String::from)
    }

    fn text(&self) -> String {
        format!("{} = {}", self.keys.join("."), self.plain())
    }
}

impl Change<'_> {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    /// The dotted keys of all that it changes.
    pub fn keys(&self) -> Vec<String> {
        let removed = self.removed.iter().map(|setting| setting.keys.join("."));
        removed.chain(self.added.iter().map(|added| added.keys.join("."))).collect()
    }

    /// What is added, as a document would hold it.
    pub fn added_table(&self) -> toml::Table {
        let mut top = toml::Table::new();
        for added in &self.added {
            insert(&mut top, &added.keys, added);
        }
        top
    }
}

fn insert(table: &mut toml::Table, keys: &[String], added: &Addition) {
    let Some((key, rest)) = keys.split_first() else { return };
    if !rest.is_empty() {
        if let Some(inner) = table.entry(key).or_insert(toml::Table::new().into()).as_table_mut() {
            insert(inner, rest, added);
        }
    } else if !added.is_item {
        table.insert(key.clone(), added.value.clone());
    } else if let Some(list) =
        table.entry(key).or_insert(toml::Value::Array(Vec::new())).as_array_mut()
    {
        list.push(added.value.clone());
    }
}
