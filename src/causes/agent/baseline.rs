//! The change to an agent's settings that takes its row back within its baseline.

use super::draft::{Addition, Draft};
use super::has_a_broken_file;
use super::wording::SettingsFile;
use crate::model::config::{Agent, AgentSetting, WrittenAs};
use crate::model::lock::{Kind, SettingFact};
use crate::model::origin::{Location, Origin};
use crate::model::target::Target;
use crate::text::evidence;

#[derive(Default)]
pub struct Mend {
    pub location: Option<Location>,
    /// Empty unless one place in the agent's files stands for it, and so for all that was measured.
    pub fix: String,
}

/// `entry` is of the lock: a guard that the row lacks, or something else that it has. None if the
/// row is no agent's.
pub fn mend(row: &Target, baseline: &Target, kind: Kind, entry: &str) -> Option<Mend> {
    let agent = row.config.agent()?;
    let mend = match kind {
        _ if has_a_broken_file(agent) => None,
        Kind::Guards => with_guard(agent, baseline, entry),
        _ => origin_of(row, kind, entry).and_then(|at| without(agent, baseline, at, entry)),
    };
    Some(mend.unwrap_or_default())
}

fn with_guard(agent: &Agent, baseline: &Target, entry: &str) -> Option<Mend> {
    let origin = origin_of(baseline, Kind::Guards, entry)?;
    let theirs = setting_for(entry, origin, baseline.config.agent()?)?;
    let mut draft = Draft::new(agent);
    let displaced = draft.add(copy_of(theirs, agent, &draft)?);
    Some(in_words(draft, displaced, agent))
}

fn without(agent: &Agent, baseline: &Target, origin: &Origin, entry: &str) -> Option<Mend> {
    let Some(own) = setting_for(entry, origin, agent) else {
        // It is a hook, a server or a variable. An empty span stands for a whole file.
        if origin.span.is_empty() {
            return None;
        }
        return Some(Mend { location: Some(origin.location()?), fix: "remove it".into() });
    };
    let mut draft = Draft::new(agent);
    match counterpart(own, baseline).and_then(|theirs| copy_of(theirs, agent, &draft)) {
        Some(addition) => _ = draft.add(addition),
        None => draft.remove(own),
    }
    Some(in_words(draft, Some(own), agent))
}

fn in_words(draft: Draft, displaced: Option<&AgentSetting>, agent: &Agent) -> Mend {
    let change = draft.finish();
    let file = SettingsFile::of_project(agent);
    let location = match displaced {
        Some(setting) => setting.origin.location(),
        None => file.line_for(&change, agent),
    };
    Mend { fix: change.words(agent, &file, location.as_ref()), location }
}

fn origin_of<'a>(target: &'a Target, kind: Kind, entry: &str) -> Option<&'a Origin> {
    let ledger = &target.posture.ledger;
    let name = SettingFact::read(entry).key;
    match kind {
        Kind::Untried => {
            let mut all = ledger.untried.iter();
            Some(&all.find(|it| it.info().entry().is_some_and(|own| own == entry))?.origin)
        }
        Kind::Variables => Some(&ledger.variables.iter().rfind(|it| it.name == name)?.origin),
        _ => Some(&ledger.facts.iter().find(|fact| fact.entry == entry)?.origin),
    }
}

/// A guard may be worded otherwise than the setting that implies it. Flags all have one origin.
fn setting_for<'a>(entry: &str, origin: &Origin, agent: &'a Agent) -> Option<&'a AgentSetting> {
    let mut there = Vec::from_iter(agent.in_force());
    there.retain(|it| it.origin.source.name == origin.source.name && it.origin.span == origin.span);
    match there[..] {
        [only] => Some(only),
        _ => there.into_iter().find(|setting| evidence(&setting.text()) == entry),
    }
}

/// What the baseline has for the same key, unless that is a list.
fn counterpart<'a>(own: &AgentSetting, baseline: &'a Target) -> Option<&'a AgentSetting> {
    baseline.config.agent()?.in_force().rfind(|theirs| theirs.keys == own.keys && !theirs.is_item)
}

/// None for a statement, and for a part of a profile that the row does not use.
fn copy_of<'a>(theirs: &AgentSetting, agent: &Agent, draft: &Draft) -> Option<Addition<'a>> {
    if matches!(theirs.written_as, WrittenAs::Statement) {
        return None;
    }
    if let Some(profiles) = &agent.definition.settings.profiles
        && theirs.keys.first() == Some(&profiles.table)
        && theirs.keys.get(1) != draft.profile().as_ref()
    {
        return None;
    }
    let value = match theirs.is_text {
        true => theirs.value.as_str().into(),
        false => serde_json::from_str(&theirs.value).ok()?,
    };
    let (keys, is_item) = (theirs.keys.clone(), theirs.is_item);
    Some(Addition { keys, value, is_item, replaces: None, is_personal: false })
}
