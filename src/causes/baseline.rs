//! The change that takes a row back within its baseline.

use std::path::Path;

use super::network::{self, Need};
use super::{format, locate, remedies};
use crate::load::{paths, source};
use crate::model::config::SandboxKind;
use crate::model::edit::{self, Edit, Operation};
use crate::model::key::{Effect, Key};
use crate::model::keys;
use crate::model::origin::Location;
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::protocol::some_of;

/// Where something in the lock may come from.
pub struct Suspects<'a> {
    /// The likeliest first.
    pub keys: Vec<&'static str>,
    /// A value, a variable's name, or a path as the lock names it.
    pub name: &'a str,
    /// The row writes there.
    pub is_written: bool,
}

pub struct Mend {
    pub key: &'static str,
    pub location: Option<Location>,
    pub fix: String,
}

/// None if no setting of a container is to blame.
pub fn mend(
    row: &Target,
    baseline: &Target,
    suspects: &Suspects,
    project: &Project,
) -> Option<Mend> {
    let SandboxKind::Container(_) = row.config.sandbox else { return None };
    let keys = Vec::from_iter(suspects.keys.iter().map(|name| keys::named(name)));
    let edits = by_item(row, baseline, &keys, suspects)
        .or_else(|| keys.iter().find_map(|key| by_baselines_value(row, baseline, key)))
        .or_else(|| keys.iter().find_map(|key| by_removal(row, baseline, key)))?;
    let instructions = Vec::from_iter(edits.iter().map(|edit| format::instruction(row, edit)));
    let fix = match Need::of(row, project).filter(|need| need.is_broken_by(&edits[0])) {
        Some(need) => format!(
            "{} has no network, and this needs one for {}, so it takes an exception or another baseline",
            baseline.key,
            some_of(need.names())
        ),
        None => instructions.join(", and "),
    };
    Some(Mend { key: edits[0].key.name, location: location(row, &edits[0]), fix })
}

fn location(row: &Target, edit: &Edit) -> Option<Location> {
    let ousted = edit.ousted(&row.posture);
    let old = ousted.as_ref().unwrap_or(edit).old(&row.posture);
    old.map_or_else(|| locate::sandbox(row), |setting| setting.origin.location())
}

/// Takes away the one item of a list that is to blame.
fn by_item(
    row: &Target,
    baseline: &Target,
    keys: &[&'static Key],
    suspects: &Suspects,
) -> Option<Vec<Edit>> {
    let on_host =
        source::absolute(&row.own_folder().unwrap_or_default().join(paths::home(suspects.name)));
    let mut mounts = Vec::new();
    for removal in keys.iter().flat_map(|key| edit::removals(&row.posture, key)) {
        let Operation::Remove(item) = &removal.operation else { continue };
        if let Some(source) = removal.mount().and_then(|mount| mount.host_path()) {
            if on_host.starts_with(source) {
                mounts.push((source.len(), removal));
            }
        } else if locate::stands_for(&item.value, suspects.name) {
            return Some(vec![removal]);
        }
    }
    mounts.retain(|(_, it)| !suspects.is_written || it.as_read_only().is_some());
    let (_, removal) = mounts.into_iter().max_by_key(|(depth, _)| *depth)?;
    let may_read = suspects.is_written && is_mounted(baseline, suspects.name);
    Some(vec![removal.as_read_only().filter(|_| may_read).unwrap_or(removal)])
}

/// Whether the baseline has the path of that name, seen from its own folder.
fn is_mounted(baseline: &Target, name: &str) -> bool {
    let folder = baseline.own_folder().unwrap_or_else(|| baseline.origin.folder());
    let path = source::absolute(&folder.join(paths::home(name)));
    let mut sources = baseline.posture.mounts().filter_map(|mount| mount.host_path());
    sources.any(|source| path.starts_with(Path::new(source)))
}

/// Sets what the baseline has and the row lacks. A list that grants is never added to.
fn by_baselines_value(row: &Target, baseline: &Target, key: &'static Key) -> Option<Vec<Edit>> {
    let mut wanted = Posture::default();
    let mut setting = baseline.posture.get(key.name)?.clone();
    if key.name == "networks" && row.posture.has(key.name) {
        // The row's networks keep their names.
        let theirs = setting.value.as_table()?.values().next()?;
        let Value::Network(asked) = &theirs.value else { return None };
        setting.value = network::changed(asked, &row.posture)?;
    }
    wanted.set(key, setting);
    let mut edits = remedies::settings(&wanted, &row.posture);
    edits.retain(|edit| match &edit.operation {
        Operation::Add(item) => key.effect_of(item) != Effect::Grants,
        _ => key.name != "environment",
    });
    (!edits.is_empty()).then_some(edits)
}

fn by_removal(row: &Target, baseline: &Target, key: &'static Key) -> Option<Vec<Edit>> {
    let is_whole = |edit: &Edit| edit.operation == Operation::Unset;
    let edits = Vec::from_iter(edit::removals(&row.posture, key).into_iter().filter(is_whole));
    let is_its_own = !baseline.posture.has(key.name) && key.name != "environment";
    (is_its_own && !edits.is_empty()).then_some(edits)
}
