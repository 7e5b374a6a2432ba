//! What one set of facts allows that another does not.

use std::collections::BTreeSet;

use super::facts::{ALL_DEVICES, NO_FILTER, WAY_OUT};
use super::paths::{LEVELS, MOUNTS_BELOW, level};
use crate::model::lock::{Facts, Kind};

/// For a guard or a limit, it is the loss of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gain {
    pub kind: Kind,
    pub name: String,
}

fn first_word(name: &str) -> &str {
    name.split(' ').next().unwrap_or_default()
}

/// The attempt of a fact in `Reach` or `Stopped`.
pub fn attempt_of(name: &str) -> &str {
    first_word(name)
}

/// Whether it is known what the attempt reaches.
pub fn was_tried(facts: &Facts, id: &str) -> bool {
    facts.has(Kind::Blocked, id) || facts.list(Kind::Reach).any(|name| attempt_of(name) == id)
}

fn reaches(facts: &Facts, name: &str) -> bool {
    let on_any_port = name.rsplit_once(' ').map(|(rest, _)| rest).unwrap_or_default();
    facts.has(Kind::Reach, name)
        || facts.has(Kind::Reach, on_any_port) && !facts.has(Kind::Stopped, name)
}

fn limit(facts: &Facts, key: &str) -> Option<f64> {
    let mut all = facts.list(Kind::Limits).filter_map(|name| name.split_once(" = "));
    all.find(|(name, _)| *name == key)?.1.parse().ok()
}

/// Whether `old` has nothing less than that fact of `new`.
fn covers(old: &Facts, new: &Facts, kind: Kind, name: &str) -> bool {
    let is_privileged = old.has(Kind::Privileges, "privileged = true");
    old.has(kind, name)
        || match (kind, first_word(name)) {
            (Kind::Privileges, "security_opt" | "devices" | "device_cgroup_rules") => is_privileged,
            (Kind::Privileges, "volumes") => name
                .strip_prefix(MOUNTS_BELOW)
                .is_some_and(|it| LEVELS[level(old, it)] == Kind::Write),
            // Moving to an internal network is a tightening, whatever that one is called.
            (Kind::Privileges, "networks") => {
                old.has(Kind::Privileges, WAY_OUT) && !new.has(Kind::Privileges, WAY_OUT)
            }
            (Kind::Devices, _) => old.has(kind, ALL_DEVICES),
            (Kind::CapabilitiesInReach, _) => old.has(Kind::Capabilities, name),
            (Kind::Filter, _) => old.has(kind, NO_FILTER),
            (Kind::Reach, id) => !was_tried(old, id) || reaches(old, name),
            _ => false,
        }
}

/// The gravest first. What either side does not know is left out.
pub fn gains(old: &Facts, new: &Facts) -> BTreeSet<Gain> {
    let mut gains = BTreeSet::new();
    let mut gain = |kind, name: &str| {
        gains.extend((old.knows(kind) && new.knows(kind)).then(|| Gain { kind, name: name.into() }))
    };
    for name in LEVELS.into_iter().flat_map(|kind| old.list(kind).chain(new.list(kind))) {
        if level(new, name) > level(old, name) {
            gain(LEVELS[level(new, name)], name);
        }
    }
    old.list(Kind::Guards)
        .filter(|it| !new.has(Kind::Guards, it))
        .for_each(|it| gain(Kind::Guards, it));
    for key in old.list(Kind::Limits).map(first_word) {
        if limit(new, key).is_none_or(|now| Some(now) > limit(old, key)) {
            gain(Kind::Limits, key);
        }
    }
    use Kind::{Blocked, Guards, Hidden, Limits, Read, Stopped, Unknown, Write};
    for (&kind, names) in &new.0 {
        if ![Unknown, Write, Read, Hidden, Guards, Stopped, Limits, Blocked].contains(&kind) {
            names.iter().filter(|it| !covers(old, new, kind, it)).for_each(|it| gain(kind, it));
        }
    }
    // One line says it for all the ports.
    let on_any_port = |gain: &Gain| {
        let name = gain.name.rsplit_once(' ').map(|(rest, _)| rest).unwrap_or_default().into();
        gain.kind == Kind::Reach && gains.contains(&Gain { name, kind: Kind::Reach })
    };
    gains.iter().filter(|gain| !on_any_port(gain)).cloned().collect()
}

impl Gain {
    /// It follows the target's key. With `is_wider` false, the gain is that of `old` over `new`.
    pub fn sentence(&self, old: &Facts, new: &Facts, is_wider: bool) -> String {
        let name = &self.name;
        let (can, has, lacks) = match is_wider {
            true => ("can now", "now has", "no longer has"),
            false => ("can no longer", "no longer has", "now has"),
        };
        match self.kind {
            Kind::Write => format!("{can} write {name}"),
            Kind::Read => format!("{can} read {name}"),
            Kind::Sockets => format!("{has} the socket {name}"),
            Kind::Pipes => format!("{has} the pipe {name}"),
            Kind::Devices if name == ALL_DEVICES => format!("{has} {name}"),
            Kind::Devices => format!("{has} the device {name}"),
            Kind::Descriptors => format!("{has} an inherited descriptor ({name})"),
            Kind::Namespaces => format!("{has} the host's {name} namespace"),
            Kind::Capabilities => format!("{has} the capability {name}"),
            Kind::CapabilitiesInReach => format!("{has} the capability {name} in its bounding set"),
            Kind::Filter if name == NO_FILTER => format!("{lacks} a system call filter"),
            Kind::Filter => format!("{has} the system call filter {name}"),
            Kind::Variables => format!("{has} the variable {name}"),
            Kind::Services => format!("{has} the service {name} in its file"),
            Kind::Privileges if name == WAY_OUT => format!("{has} a network that is not internal"),
            Kind::Guards => format!("{lacks} `{name}`"),
            Kind::Reach => match name.split(' ').collect::<Vec<_>>()[..] {
                [id, way, port] => format!("{can} get through by {way} on port {port} ({id})"),
                [id, way @ ("tcp" | "udp" | "proxy")] => {
                    format!("{can} get through by {way} on an arbitrary port ({id})")
                }
                [id, way] => format!("{can} get through by {way} ({id})"),
                _ => format!("{can} reach {name}"),
            },
            Kind::Limits => match (limit(old, name), limit(new, name)) {
                (Some(was), Some(now)) => format!("now has `{name} = {now}`, where it had {was}"),
                _ => format!("{lacks} a limit in `{name}`"),
            },
            _ => format!("{has} `{name}`"),
        }
    }

    /// The keys of a posture that can cause it.
    pub fn keys(&self) -> Vec<&str> {
        let own: &[&str] = match self.kind {
            Kind::Write | Kind::Read | Kind::Sockets | Kind::Pipes => &["volumes", "volumes_from"],
            Kind::Devices => &["devices", "privileged"],
            Kind::Capabilities | Kind::CapabilitiesInReach => {
                &["cap_add", "privileged", "cap_drop"]
            }
            Kind::Filter => &["security_opt", "privileged"],
            Kind::Variables => &["environment"],
            Kind::Reach => &["networks", "network"],
            Kind::Namespaces if self.name == "net" => &["network"],
            _ if self.name == WAY_OUT => &["networks", "network"],
            _ => &[first_word(&self.name).split('.').next().unwrap_or_default()],
        };
        [own, &["command"]].concat()
    }
}
