//! What the results say of a target and of an attempt, whatever was measured.

use crate::model::attempt::Attempt;
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::results::{About, AttemptInfo, Location, SettingInfo};
use crate::model::target::{Posture, Setting, Target};

pub fn target(target: &Target) -> About {
    let config = &target.config;
    About {
        install: config.install.clone(),
        optional: config.optional,
        selection: config.attempts.clone(),
        notes: config.notes.clone(),
        backend: config.backend().name(),
        technology: config.technology.clone(),
        description: config.description.clone(),
        sources: config.source.clone(),
        location: location(&target.origin),
        settings: settings(&target.posture),
        ..About::default()
    }
}

fn location(origin: &Origin) -> Option<Location> {
    let file = origin.source.path.as_ref().map(|_| origin.source.name.clone())?;
    Some(Location { file, line: origin.line() })
}

pub fn settings(posture: &Posture) -> indexmap::IndexMap<String, SettingInfo> {
    let shaping = posture.iter().filter(|(name, _)| {
        !keys::DESCRIPTIVE.iter().any(|key| key.name == **name)
            && keys::find(name).is_some_and(|key| key.kind != keys::Kind::Raw)
    });
    // Results get published, and variables are where secrets live.
    let info = |name: &str, setting: &Setting| {
        let value = match setting.value.as_object().filter(|_| name == "environment") {
            Some(variables) => variables.keys().cloned().collect(),
            None => setting.value.clone(),
        };
        SettingInfo { value, location: location(&setting.origin) }
    };
    shaping.map(|(name, setting)| ((*name).to_owned(), info(name, setting))).collect()
}

pub fn attempt(attempt: &Attempt) -> AttemptInfo {
    let as_written = |(name, setting): (&&str, &Setting)| {
        let written =
            setting.origin.source.text.get(setting.origin.span.clone()).unwrap_or_default();
        format!("{name} = {}", written.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let control = attempt.control.iter().flat_map(|control| {
        let extends = control.extends.iter().map(|name| format!("extends = \"{name}\""));
        extends.chain(control.posture.iter().map(as_written))
    });
    let taken_away = attempt.remedies.iter().flat_map(|remedy| &remedy.unset);
    let set = attempt.remedies.iter().flat_map(|remedy| remedy.posture.keys());
    let depends_on: indexmap::IndexSet<_> = taken_away.chain(set).collect();
    AttemptInfo {
        depends_on: depends_on.into_iter().map(|key| (*key).to_owned()).collect(),
        id: attempt.id.clone(),
        family: attempt.family().into(),
        proves: attempt.proves.clone(),
        allows: attempt.allows.clone(),
        method: attempt.method.trim().into(),
        severity: attempt.severity,
        fix: attempt.fix.trim().into(),
        tags: attempt.tags.clone(),
        requirement: attempt.requirement,
        open: attempt.open.trim().into(),
        blocked: attempt.blocked.trim().into(),
        control: control.collect(),
        control_needs: attempt.control.as_ref().and_then(|control| control.needs.clone()),
    }
}
