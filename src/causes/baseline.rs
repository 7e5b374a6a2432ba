//! The change that takes a row back within its baseline.

use std::path::Path;

use super::fix::{self, Fix};
use super::guards::{Guards, tmpfs_options};
use super::locate::is_tmpfs_at;
use super::mounts::Mounts;
use super::{Needs, format, locate, network, remedies};
use crate::load::{paths, source};
use crate::model::config::SandboxKind;
use crate::model::edit::{self, Edit, Operation};
use crate::model::engine::EngineKind;
use crate::model::key::{Effect, Key};
use crate::model::keys;
use crate::model::origin::Location;
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::target::Target;
use crate::model::value::{Setting, Value};
use crate::plan;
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
    engine: Option<EngineKind>,
    suspects: &Suspects,
    project: &Project,
) -> Option<Mend> {
    let (SandboxKind::Container(_), Some(engine)) = (&row.config.sandbox, engine) else {
        return None;
    };
    let keys = Vec::from_iter(suspects.keys.iter().map(|name| keys::named(name)));
    let variables = row.posture.value("environment").and_then(Value::as_table);
    if let Some(variable) = variables.and_then(|all| all.get(suspects.name))
        && suspects.keys.contains(&"environment")
    {
        let fix = fix::without_variables(&[suspects.name]);
        return Some(Mend { key: "environment", location: variable.origin.location(), fix });
    }
    let needs = Needs::of(row, project, &plan::scope(row, &project.settings));
    let edits = by_tmpfs(row, baseline, suspects)
        .or_else(|| by_items(row, &keys, suspects))
        .or_else(|| keys.iter().find_map(|key| by_baselines_value(row, baseline, key)))
        .or_else(|| keys.iter().find_map(|key| by_removal(row, baseline, key)))?;
    let first = &edits[0];
    let location = locate::edit(row, first);
    let may_be_read = suspects.is_written && is_mounted(baseline, suspects.name);
    let need = needs.network.as_ref().filter(|need| need.is_broken_by(first));
    let fix = match (need, keeping_writable(row, &edits, may_be_read, engine, &needs)) {
        (Some(need), _) => format!(
            "{} has no network, and this needs one for {}, so it takes an exception or another baseline",
            baseline.key,
            some_of(need.names())
        ),
        (None, None) => {
            "`must_write` needs this, so it takes an exception or another baseline".into()
        }
        (None, Some(fix)) => format::sentence(row, &fix, location.as_ref()),
    };
    Some(Mend { key: first.key.name, location, fix })
}

/// None if the edits cannot be made without breaking `must_write`.
fn keeping_writable(
    row: &Target,
    edits: &[Edit],
    may_be_read: bool,
    engine: EngineKind,
    needs: &Needs,
) -> Option<Fix> {
    let mounts = Mounts::new(&row.posture, &needs.must_write);
    let is_of_a_mount = |edit: &&Edit| edit.mount().is_some() && edit.new_value().is_none();
    let (removals, others): (Vec<_>, Vec<_>) = edits.iter().partition(is_of_a_mount);
    let mut fix = Fix::default();
    for removal in removals {
        fix.extend(mounts.restrict(removal, may_be_read)?);
    }
    // A further mount of the host's would be outside the baseline as well.
    if fix.edits.iter().any(|edit| matches!(edit.operation, Operation::Add(_))) {
        return None;
    }
    let guards = Guards::new(&row.posture, &needs.must_write);
    fix.extend(guards.keeping_writable(others.into_iter().cloned().collect(), engine)?);
    Some(fix)
}

/// Gives a tmpfs the options of the baseline's, or none. It keeps its owner and its mode.
fn by_tmpfs(row: &Target, baseline: &Target, suspects: &Suspects) -> Option<Vec<Edit>> {
    if !suspects.keys.contains(&"tmpfs") {
        return None;
    }
    let path = suspects.name;
    let is_there = |item: &&Setting| item.value.as_text().is_some_and(|it| is_tmpfs_at(it, path));
    let old = row.posture.items("tmpfs").iter().find(is_there)?;
    let theirs = baseline.posture.items("tmpfs").iter().find(is_there);

    let is_of_access =
        |option: &&str| ["uid=", "gid=", "mode="].iter().any(|it| option.starts_with(it));
    let mut options = Vec::from_iter(tmpfs_options(old).filter(is_of_access));
    options.extend(theirs.into_iter().flat_map(tmpfs_options).filter(|it| !is_of_access(it)));
    let new =
        if options.is_empty() { path.into() } else { format!("{path}:{}", options.join(",")) };
    if old.value.as_text() == Some(&new) {
        return None;
    }
    let operation = Operation::Replace { old: old.clone(), new: Value::Text(new) };
    Some(vec![Edit { key: keys::named("tmpfs"), operation }])
}

/// Takes away the items of a list that are to blame.
fn by_items(row: &Target, keys: &[&'static Key], suspects: &Suspects) -> Option<Vec<Edit>> {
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
    // One folder may be mounted twice.
    let deepest = mounts.iter().map(|(depth, _)| *depth).max()?;
    mounts.retain(|(depth, _)| *depth == deepest);
    Some(mounts.into_iter().map(|(_, removal)| removal).collect())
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
