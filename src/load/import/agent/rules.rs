//! What an agent's settings grant, deny and allow, and how the lock holds each.

use std::path::{Path, PathBuf};

use super::Import;
use crate::load::{paths, source};
use crate::model::config::{
    Agent, AgentSetting, CommandRule, PUBLIC_HOSTS, PathRule, Profiles, Regex, Route, any_matches,
};
use crate::model::ledger::{Opens, Untried};
use crate::model::lock::{Kind, SettingFact};
use crate::protocol::Pattern;

pub fn retire_other_profiles(settings: &mut [AgentSetting], profiles: &Profiles) {
    let value_of = |keys: &[&str]| {
        let setting = settings.iter().find(|it| it.is_in_force && it.keys == keys)?;
        Some(setting.value.clone())
    };
    let mut chosen = Vec::new();
    let mut next = value_of(&[&profiles.chosen_by]);
    while let Some(name) = next.filter(|name| !chosen.contains(name)) {
        next = value_of(&[&profiles.table, &name, &profiles.extends]);
        chosen.push(name);
    }
    for setting in settings {
        if let [table, name, ..] = &setting.keys[..]
            && *table == profiles.table
        {
            setting.is_in_force &= chosen.contains(name);
        }
    }
}

pub fn path_rules(agent: &Agent) -> Vec<PathRule> {
    let rules = &agent.definition.settings;
    let mut all = Vec::new();
    for setting in agent.in_force() {
        for (by_route, is_denial) in [(&rules.grants, false), (&rules.denials, true)] {
            for (&route, patterns) in by_route {
                if let Some(glob) = patterns.iter().find_map(|it| path_in(setting, it, agent)) {
                    all.push(PathRule { setting: setting.clone(), route, is_denial, glob });
                }
            }
        }
    }
    all
}

/// The group `in_base` starts from the settings' own folder, and any other from the workspace.
fn path_in(setting: &AgentSetting, pattern: &Regex, agent: &Agent) -> Option<PathBuf> {
    let text = with_whole_paths(setting);
    let path = match pattern.group("in_base", &text) {
        Some(written) => setting.base.join(paths::home(written)),
        None => agent.workspace.join(paths::home(pattern.find(&text)?)),
    };
    Some(source::absolute(&path))
}

/// A key below one that is a path goes on with that path.
fn with_whole_paths(setting: &AgentSetting) -> String {
    let mut text = String::new();
    let mut separator = "";
    for key in &setting.keys {
        text = format!("{text}{separator}{key}");
        separator = if key.starts_with(['/', '~']) { "/" } else { "." };
    }
    format!("{text} = {}", setting.value)
}

pub fn command_rules(agent: &Agent) -> Vec<CommandRule> {
    let rules = &agent.definition.settings.commands;
    let mut all = Vec::new();
    for setting in agent.in_force() {
        let text = setting.text();
        let allowed = rules.allowed.iter().find_map(|it| it.find(&text));
        let excluded = rules.excluded.iter().find_map(|it| it.find(&text));
        let Some(pattern) = allowed.or(excluded) else { continue };
        all.push(CommandRule {
            setting: setting.clone(),
            pattern: pattern.into(),
            is_allowed: allowed.is_some(),
            is_exclusion: excluded.is_some(),
        });
    }
    all
}

impl Import {
    pub fn note_public_hosts(&mut self) {
        let wildcards = &self.agent.definition.settings.proxy_passes_any_host;
        let Some(setting) = self.agent.in_force().find(|it| any_matches(wildcards, &it.text()))
        else {
            return;
        };
        let note = format!(
            "`{}` lets any public host through, and the witness may be none",
            setting.text()
        );
        let untried = Untried::new(PUBLIC_HOSTS, note, &setting.origin);
        self.ledger
            .untried
            .push(untried.opening(Opens::Nothing, "naming each host would settle it"));
    }

    pub fn lock_settings(&mut self) {
        for setting in self.agent.in_force() {
            for (kind, entry) in entries(setting, &self.agent) {
                let SettingFact { key, value } = SettingFact::read(&entry);
                self.ledger.add(kind, key, value, &setting.origin);
            }
        }
    }
}

fn entries(setting: &AgentSetting, agent: &Agent) -> Vec<(Kind, String)> {
    let rules = &agent.definition.settings.lock;
    let text = setting.text();
    if opens_a_path_for_reading(setting, agent) {
        return vec![(Kind::Privileges, text)];
    }
    if let Some((pattern, guards)) = rules.implies.iter().find(|(it, _)| it.matches(&text)) {
        let filled = guards.iter().filter_map(|guard| pattern.fill_in(guard, &text));
        return filled.map(|guard| (Kind::Guards, guard)).collect();
    }
    if any_matches(&rules.guards, &text) {
        return vec![(Kind::Guards, text)];
    }
    if any_matches(&rules.neutral, &text) {
        return Vec::new();
    }
    let kind = if any_matches(&rules.grants, &text) { Kind::Privileges } else { Kind::Exact };
    vec![(kind, text)]
}

/// A setting that lets a path be read and not written is a guard where the path could be written
/// without it, and a grant anywhere else.
fn opens_a_path_for_reading(setting: &AgentSetting, agent: &Agent) -> bool {
    let is_its =
        |rule: &&PathRule| rule.setting.keys == setting.keys && rule.setting.value == setting.value;
    let its = Vec::from_iter(agent.paths.iter().filter(is_its));
    let Some(own) = its.iter().find(|rule| rule.route == Route::Read && !rule.is_denial) else {
        return false;
    };
    if !its.iter().any(|rule| rule.route == Route::Write && rule.is_denial) {
        return false;
    }
    let is_above = |rule: &&PathRule| !is_its(rule) && Pattern::of(&rule.glob).matches(&own.glob);
    let depth = |path: &Path| path.components().count();
    let deepest = |route, is_denial| {
        let above = agent.paths.iter().filter(is_above);
        let alike = above.filter(|rule| rule.route == route && rule.is_denial == is_denial);
        alike.map(|rule| depth(&rule.glob)).max()
    };
    let workspace = own.glob.starts_with(&agent.workspace).then(|| depth(&agent.workspace));
    let writable = deepest(Route::Write, false).max(workspace);
    writable.is_none() || deepest(Route::Read, true) >= writable
}
