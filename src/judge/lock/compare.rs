//! What one set of facts allows that another does not.

use std::collections::BTreeSet;

use super::facts::{
    ALL_DEVICES, NO_FILTER, OWN_NETWORK, PRIVILEGED, ROOT, ROOT_GROUP, USUAL_NETWORK, WAY_OUT,
};
use super::paths::{Access, MOUNTS_BELOW, access_at};
use crate::model::lock::{ANYWHERE, Facts, Kind, ReachFact, Reason, SettingFact};

/// For a guard or a limit, it is the loss of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gain {
    pub kind: Kind,
    /// The entry of that list. Of a limit, it is the key alone.
    pub name: String,
}

impl Gain {
    fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }

    pub fn of_reason(reason: &Reason) -> Self {
        Self::new(reason.kind, &reason.name)
    }
}

/// The gravest first. What either side does not know is left out.
pub fn gains(old: &Facts, new: &Facts) -> BTreeSet<Gain> {
    let all = all_gains(old, new);
    all.iter().filter(|gain| !is_told_by_another(gain, &all)).cloned().collect()
}

/// With those that another already tells of.
pub fn all_gains(old: &Facts, new: &Facts) -> BTreeSet<Gain> {
    let mut all = [wider_paths(old, new), lost_guards(old, new), new_entries(old, new)].concat();
    all.retain(|gain| old.knows(gain.kind) && new.knows(gain.kind));
    BTreeSet::from_iter(all)
}

fn wider_paths(old: &Facts, new: &Facts) -> Vec<Gain> {
    let mut gains = Vec::new();
    for kind in Access::ALL.map(Access::kind) {
        for path in old.list(kind).chain(new.list(kind)) {
            let now = access_at(new, path);
            if now > access_at(old, path) {
                gains.push(Gain::new(now.kind(), path));
            }
        }
    }
    gains
}

/// Limits that rose count too.
fn lost_guards(old: &Facts, new: &Facts) -> Vec<Gain> {
    let mut gains = Vec::new();
    for guard in old.list(Kind::Guards) {
        if !new.has(Kind::Guards, guard) {
            gains.push(Gain::new(Kind::Guards, guard));
        }
    }
    // One that has another value now is told of as new.
    for entry in old.list(Kind::Exact).filter(|entry| !new.has(Kind::Exact, entry)) {
        let start = format!("{} = ", SettingFact::read(entry).key);
        if new.starting_with(Kind::Exact, &start).all(|other| old.has(Kind::Exact, other)) {
            gains.push(Gain::new(Kind::Guards, entry));
        }
    }
    for SettingFact { key, .. } in old.list(Kind::Limits).map(SettingFact::read) {
        if new.limit(key).is_none() || new.limit(key) > old.limit(key) {
            gains.push(Gain::new(Kind::Limits, key));
        }
    }
    gains.retain(|gain| match gain.name.split_once(": ") {
        Some((part, _)) => new.has(Kind::Parts, part) || !old.has(Kind::Parts, part),
        None => true,
    });
    gains
}

/// In the lists in which each entry is something that the sandbox has.
fn new_entries(old: &Facts, new: &Facts) -> Vec<Gain> {
    use Kind::{
        Blocked, Guards, Hidden, Limits, Moot, Parts, Read, Stopped, Unknown, Versions, Write,
    };
    let mut gains = Vec::new();
    for (&kind, names) in &new.0 {
        let is_of_paths = matches!(kind, Write | Read | Hidden);
        if is_of_paths
            || matches!(
                kind,
                Unknown | Guards | Stopped | Parts | Limits | Moot | Versions | Blocked
            )
        {
            continue;
        }
        for name in names {
            if !old.has(kind, name) && !is_included(old, new, kind, name) {
                gains.push(Gain::new(kind, name));
            }
        }
    }
    gains
}

/// Whether `old` has something wider than that entry of `new`.
fn is_included(old: &Facts, new: &Facts, kind: Kind, name: &str) -> bool {
    match kind {
        Kind::Privileges => includes_privilege(old, new, name),
        Kind::Devices => old.has(kind, ALL_DEVICES),
        Kind::CapabilitiesInReach => old.has(Kind::Capabilities, name),
        Kind::Filter => old.has(kind, NO_FILTER),
        Kind::Reach => {
            let reach = ReachFact::read(name);
            let has_any_port = reach.on_any_port().is_some_and(|any| old.has(kind, &any));
            !was_tried(old, reach.attempt) || has_any_port && !old.has(Kind::Stopped, name)
        }
        _ => false,
    }
}

fn includes_privilege(old: &Facts, new: &Facts, name: &str) -> bool {
    // A writable mount leaves the mounts below it writable without being told to.
    let told = name.strip_prefix("mount ").and_then(|it| it.strip_suffix(": recursive=writable"));
    if let Some(share) = name.strip_prefix(MOUNTS_BELOW).or(told) {
        return access_at(old, share) == Access::Write;
    }
    match SettingFact::read(name).key {
        _ if name == ROOT_GROUP => old.has(Kind::Privileges, ROOT),
        _ if name == USUAL_NETWORK => old.has(Kind::Namespaces, "net"),
        "security_opt" | "devices" | "device_cgroup_rules" => old.has(Kind::Privileges, PRIVILEGED),
        // Moving to an internal network is a tightening, whatever that one is called.
        "networks" => old.has(Kind::Privileges, WAY_OUT) && !new.has(Kind::Privileges, WAY_OUT),
        key if key.starts_with("NetworkPolicy ") => {
            // With no policy for a direction, everything passes.
            let direction = SettingFact::read(name).value.split(' ').next().unwrap_or_default();
            let policy = SettingFact { key, value: direction };
            !old.has(Kind::Guards, &policy.to_string())
                || old.has(Kind::Privileges, &format!("{policy} {ANYWHERE}"))
        }
        _ => false,
    }
}

/// One line says it for all the ports, for all that comes with a service, and so on.
fn is_told_by_another(Gain { kind, name }: &Gain, all: &BTreeSet<Gain>) -> bool {
    let has = |kind, name: &str| all.contains(&Gain::new(kind, name));
    let SettingFact { key, value } = SettingFact::read(name);
    match kind {
        Kind::Reach => ReachFact::read(name).on_any_port().is_some_and(|any| has(*kind, &any)),
        Kind::Variables => !value.is_empty() && has(*kind, key),
        Kind::Privileges => match name.split_once(": ") {
            Some((_, "not internal")) => has(*kind, WAY_OUT),
            Some((owner, _)) => {
                owner.strip_prefix("service ").is_some_and(|it| has(Kind::Services, it))
            }
            None => [USUAL_NETWORK, OWN_NETWORK].contains(&name.as_str()) && has(*kind, WAY_OUT),
        },
        _ => false,
    }
}

/// Whether it is known what the attempt reaches.
pub fn was_tried(facts: &Facts, id: &str) -> bool {
    facts.has(Kind::Blocked, id)
        || facts.has(Kind::Reach, id)
        || facts.starting_with(Kind::Reach, &format!("{id} ")).next().is_some()
}
