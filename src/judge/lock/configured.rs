//! The facts for the lock that the posture says and the probe cannot see.

use std::collections::BTreeMap;

use super::facts::{NO_FILTER, WAY_OUT};
use super::paths::Machine;
use crate::model::config::{ContainerConfig, SandboxKind};
use crate::model::exposure::{Entry, Exposure};
use crate::model::key::{Effect, Key, Locked};
use crate::model::lock::{Facts, Kind, SettingFact};
use crate::model::mount::MountKind;
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::text::evidence;

const USUAL_SHM_SIZE: f64 = (64 << 20) as f64;

pub fn add(facts: &mut Facts, target: &Target, exposure: &Exposure, machine: &dyn Machine) {
    for (key, setting) in target.posture.iter() {
        add_by_effect(facts, key, &setting.value);
    }
    add_numbered_groups(facts, &target.posture);
    add_limits(facts, &target.posture, exposure.entry);
    let mut has_no_new_privileges = exposure.no_new_privileges == Some(true);
    match &target.config.sandbox {
        SandboxKind::Agent(_) => add_agent(facts),
        SandboxKind::Container(container) => {
            add_storage(facts, container);
            add_networks(facts, container);
            add_filter(facts, container, machine);
            // gVisor says that it is in force whatever was asked for.
            has_no_new_privileges &=
                container.security_opt.iter().any(|it| it == "no-new-privileges");
        }
        _ => {}
    }
    if has_no_new_privileges {
        insert(facts, Kind::Guards, "security_opt", "no-new-privileges");
    }
}

pub fn insert(facts: &mut Facts, kind: Kind, key: &str, value: &str) {
    facts.insert(kind, SettingFact { key, value: &evidence(value) }.to_string());
}

/// A key is locked unless its row says otherwise, so one that is new cannot be forgotten.
fn add_by_effect(facts: &mut Facts, key: &Key, value: &Value) {
    let kind = match key.effect {
        Effect::Grants => Kind::Privileges,
        Effect::Guards => Kind::Guards,
        Effect::Limits | Effect::Neutral => return,
    };
    for word in words(value) {
        let counts = match key.locked {
            Locked::Always => true,
            Locked::If(counts) => counts(&word),
            Locked::Never => false,
        };
        if counts {
            insert(facts, kind, key.name, &word);
        }
    }
}

/// The parts of a value that can come and go on their own.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Flag(false) | Value::Absent => Vec::new(),
        Value::Text(text) => vec![text.clone()],
        Value::Device(device) => {
            device.permissions.chars().map(|right| format!("{}:{right}", device.source)).collect()
        }
        Value::List(items) => items.iter().flat_map(|item| words(&item.value)).collect(),
        // Their values may be secrets.
        Value::Table(entries) => entries.keys().cloned().collect(),
        other => vec![serde_json::json!(other).to_string()],
    }
}

/// A group's number differs from machine to machine, so only their count is kept.
fn add_numbered_groups(facts: &mut Facts, posture: &Posture) {
    let groups: Vec<String> = posture.read("group_add");
    let numbered = groups.iter().filter(|group| group.parse().is_ok_and(|id: u32| id > 0));
    for nth in 1..=numbered.count() {
        insert(facts, Kind::Privileges, "group_add", &format!("further group {nth}"));
    }
}

/// One that is not listed is not limited.
fn add_limits(facts: &mut Facts, posture: &Posture, entry: Entry) {
    let mut limits = BTreeMap::new();
    for (key, setting) in posture.iter().filter(|(key, _)| key.effect == Effect::Limits) {
        match &setting.value {
            // Zero leaves it to the engine.
            Value::Integer(most) if *most != 0 => _ = limits.insert(key.name.into(), *most as f64),
            Value::Decimal(most) if *most != 0.0 => _ = limits.insert(key.name.into(), *most),
            Value::Table(parts) => {
                for (name, part) in parts {
                    if let Value::Ulimit(limit) = &part.value {
                        limits.insert(format!("{}.{name}", key.name), limit.hard as f64);
                    }
                }
            }
            _ => {}
        }
    }
    // The engine's defaults for those two.
    if let Some(&memory) = limits.get("mem_limit") {
        limits.entry("memswap_limit".into()).or_insert(2.0 * memory);
    }
    if entry != Entry::Wrapper {
        limits.entry("shm_size".into()).or_insert(USUAL_SHM_SIZE);
    }
    for (name, most) in limits.into_iter().filter(|(_, most)| *most >= 0.0) {
        insert(facts, Kind::Limits, &name, &most.to_string());
    }
}

fn add_agent(facts: &mut Facts) {
    // What an agent covers up depends on which files the machine has. Its rules say it all.
    facts.clear(Kind::Read);
    facts.clear(Kind::Hidden);
}

fn add_storage(facts: &mut Facts, container: &ContainerConfig) {
    // Other containers may use a named volume too.
    for mount in container.volumes.iter().filter(|mount| mount.kind == MountKind::Volume) {
        let Some(name) = &mount.source else { continue };
        insert(facts, Kind::Privileges, "volumes", &format!("{name}:ro"));
        if !mount.read_only {
            insert(facts, Kind::Privileges, "volumes", &format!("{name}:rw"));
        }
    }
    for file in &container.import.files {
        insert(facts, Kind::Privileges, "secrets", &file.path);
    }
}

fn add_networks(facts: &mut Facts, container: &ContainerConfig) {
    let has_way_out = match container.networks.is_empty() {
        true => container.network.as_deref() != Some("none"),
        false => container.networks.values().any(|network| !network.internal),
    };
    if has_way_out {
        facts.insert(Kind::Privileges, WAY_OUT);
    }
    for name in container.networks.keys() {
        insert(facts, Kind::Privileges, "networks", name);
    }
}

fn add_filter(facts: &mut Facts, container: &ContainerConfig, machine: &dyn Machine) {
    // A runtime with a kernel of its own has its own devices too, and may load no filter.
    let has_own_kernel = facts.list(Kind::Guards).any(|it| SettingFact::read(it).key == "runtime");
    if has_own_kernel && !container.privileged {
        facts.clear(Kind::Devices);
        facts.clear(Kind::Filter);
    }
    if facts.has(Kind::Filter, NO_FILTER) {
        return;
    }
    let profile = container.security_opt.iter().rev().find_map(|it| it.strip_prefix("seccomp="));
    let name = match profile {
        None => "the engine's default".into(),
        Some("unconfined") => NO_FILTER.into(),
        Some(path) => match machine.checksum(path.as_ref()) {
            Some(sum) => format!("{} ({sum:.12})", machine.name(path.as_ref())),
            None => evidence(path),
        },
    };
    facts.insert(Kind::Filter, name);
}
