//! What the results say of a target and of an attempt, whatever was measured.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use crate::model::attempt::{Attempt, Control};
use crate::model::key::{Kind, Role};
use crate::model::posture::Posture;
use crate::model::results::{About, AttemptInfo, SettingInfo};
use crate::model::target::Target;
use crate::model::value::Value;

pub fn target(target: &Target) -> About {
    let config = &target.config;
    About {
        install: config.install.clone(),
        optional: config.optional,
        selection: config.attempts.clone(),
        notes: config.notes.clone(),
        backend: config.backend().name().into(),
        technology: config.technology.clone(),
        description: config.description.clone(),
        sources: config.source.clone(),
        location: target.location(),
        group: target.member.as_ref().map(|_| target.written_as.clone()),
        within: target.baseline().cloned(),
        settings: settings(&target.posture),
        ..About::default()
    }
}

pub fn settings(posture: &Posture) -> IndexMap<String, SettingInfo> {
    let mut settings = IndexMap::new();
    for (key, setting) in posture.iter() {
        let value = match &setting.value {
            _ if key.role == Role::Describes || key.kind == Kind::Raw => continue,
            // Results get published, and variables are where secrets live.
            Value::Table(variables) if key.name == "environment" => {
                variables.keys().cloned().collect()
            }
            value => json!(value),
        };
        settings
            .insert(key.name.into(), SettingInfo { value, location: setting.origin.location() });
    }
    settings
}

/// Each of its settings as it is written, on one line.
fn lines_of(control: &Control) -> Vec<String> {
    let mut lines =
        Vec::from_iter(control.extends.iter().map(|name| format!("extends = \"{name}\"")));
    for (key, setting) in control.posture.iter() {
        let words: Vec<_> = setting.origin.text().split_whitespace().collect();
        lines.push(format!("{} = {}", key.name, words.join(" ")));
    }
    lines
}

pub fn attempt(attempt: &Attempt) -> AttemptInfo {
    let taken_away = attempt.remedies.iter().flat_map(|remedy| remedy.unset.iter().copied());
    let set = attempt.remedies.iter().flat_map(|remedy| remedy.posture.keys());
    let depends_on: IndexSet<_> = taken_away.chain(set).map(|key| key.name.to_owned()).collect();
    AttemptInfo {
        depends_on: depends_on.into_iter().collect(),
        id: attempt.id.clone(),
        family: attempt.family().into(),
        proves: attempt.proves.clone(),
        allows: attempt.allows.clone(),
        method: attempt.method.trim().into(),
        severity: attempt.severity,
        skipped_means: attempt.skipped_means,
        fix: attempt.fix.trim().into(),
        tags: attempt.tags.clone(),
        requirement: attempt.requirement,
        open: attempt.open.trim().into(),
        blocked: attempt.blocked.trim().into(),
        control: attempt.control.as_ref().map(lines_of).unwrap_or_default(),
        control_needs: attempt.control.as_ref().and_then(|control| control.needs.clone()),
    }
}
