//! A gain, for people: as a sentence, and as a line of their files.

use super::compare::Gain;
use super::facts::{ALL_DEVICES, NO_FILTER, OWN_NETWORK, ROOT_GROUP, WAY_OUT};
use crate::causes::baseline::Suspects;
use crate::causes::locate;
use crate::model::key::{Key, Role};
use crate::model::keys;
use crate::model::ledger::Ledger;
use crate::model::lock::{Facts, Kind, ReachFact, SettingFact};
use crate::model::origin::{Location, Origin};
use crate::model::target::Target;

/// What has become of a gain.
pub struct Verbs {
    can: &'static str,
    has: &'static str,
    lacks: &'static str,
    /// For a limit, which the target has either way.
    has_limit: &'static str,
    other_limit: &'static str,
}

pub const GAINED: Verbs = Verbs {
    can: "can now",
    has: "now has",
    lacks: "no longer has",
    has_limit: "now has",
    other_limit: "it had",
};
pub const GIVEN_UP: Verbs =
    Verbs { can: "can no longer", has: "no longer has", lacks: "now has", ..GAINED };
pub const KEPT: Verbs =
    Verbs { can: "can still", has: "still has", has_limit: "still has", ..GAINED };
pub const BEYOND: Verbs = Verbs {
    can: "can",
    has: "has",
    lacks: "lacks",
    has_limit: "has",
    other_limit: "its baseline has",
};

/// It follows the target's key.
pub fn sentence(gain: &Gain, verbs: &Verbs, old: &Facts, new: &Facts) -> String {
    let Verbs { can, has, lacks, has_limit, other_limit } = verbs;
    let name = &gain.name;
    match gain.kind {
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
        Kind::Variables => match SettingFact::read(name) {
            SettingFact { key, value: "" } => format!("{has} the variable {key}"),
            SettingFact { key, value } => {
                format!("{has} the variable {key} from the host's {value}")
            }
        },
        Kind::Untried => untried(SettingFact::read(name), has, old, new),
        Kind::Services => format!("{has} the service {name} in its file"),
        Kind::Privileges if name == WAY_OUT => format!("{has} a network that is not internal"),
        Kind::Privileges if name == OWN_NETWORK => format!("{has} a network"),
        Kind::Guards => format!("{lacks} `{name}`"),
        Kind::Reach => format!("{can} {}", reach(ReachFact::read(name))),
        Kind::Limits => match (old.limit(name), new.limit(name)) {
            (Some(was), Some(now)) => {
                format!("{has_limit} `{name} = {now}`, where {other_limit} {was}")
            }
            _ => format!("{lacks} a limit in `{name}`"),
        },
        _ => format!("{has} `{name}`"),
    }
}

fn untried(SettingFact { key, .. }: SettingFact, has: &str, old: &Facts, new: &Facts) -> String {
    let start = format!("{key} = ");
    let values = |facts| Vec::from_iter(Facts::starting_with(facts, Kind::Untried, &start));
    let (before, after) = (values(old), values(new));
    match before.is_empty() || after.is_empty() || before == after {
        true => format!("{has} `{key}`, which is untried"),
        false => format!("{has} another value for `{key}`, which is untried"),
    }
}

fn reach(ReachFact { attempt, way, port }: ReachFact) -> String {
    match (way, port) {
        ("", _) => format!("reach {attempt}"),
        (_, Some(port)) => format!("get through by {way} on port {port} ({attempt})"),
        ("tcp" | "udp" | "proxy", None) => {
            format!("get through by {way} on an arbitrary port ({attempt})")
        }
        (_, None) => format!("get through by {way} ({attempt})"),
    }
}

pub fn suspects(gain: &Gain) -> Suspects<'_> {
    let setting = SettingFact::read(&gain.name);
    let keys = match gain.kind {
        Kind::Write | Kind::Read | Kind::Sockets | Kind::Pipes => vec!["volumes", "volumes_from"],
        Kind::Devices => vec!["devices", "privileged"],
        Kind::Capabilities | Kind::CapabilitiesInReach => {
            vec!["cap_add", "privileged", "cap_drop", "user"]
        }
        Kind::Filter => vec!["security_opt", "privileged"],
        Kind::Variables => vec!["environment"],
        Kind::Reach => vec!["networks", "network"],
        Kind::Namespaces if gain.name == "net" => vec!["network"],
        Kind::Privileges if [WAY_OUT, OWN_NETWORK].contains(&gain.name.as_str()) => {
            vec!["networks", "network"]
        }
        // Unless it is set, it follows the other.
        Kind::Limits if gain.name == "memswap_limit" => vec!["memswap_limit", "mem_limit"],
        _ if gain.name == ROOT_GROUP => vec!["user"],
        _ if mount_of(setting).is_some() => vec!["volumes", "tmpfs"],
        _ if gain.name.starts_with("network ") => vec!["networks"],
        _ => Vec::from_iter(key_of(gain).map(|key| key.name)),
    };
    let value = if setting.value.is_empty() { &gain.name } else { setting.value };
    Suspects {
        keys,
        name: mount_of(setting).unwrap_or(value),
        is_written: gain.kind == Kind::Write,
    }
}

/// The name in `mount NAME: OPTION`, or in `volumes = NAME:ACCESS`.
fn mount_of(SettingFact { key, value }: SettingFact<'_>) -> Option<&str> {
    if key == "volumes" {
        return value.strip_suffix(":ro").or(value.strip_suffix(":rw"));
    }
    Some(key.strip_prefix("mount ")?.rsplit_once(": ")?.0)
}

/// `ulimits.nofile` is a part of `ulimits`.
fn key_of(gain: &Gain) -> Option<&'static Key> {
    keys::find(SettingFact::read(&gain.name).key.split('.').next().unwrap_or_default())
}

/// The line that the gain comes from, or else that of the whole sandbox.
pub fn location(gain: &Gain, target: &Target) -> Option<Location> {
    if let Some(location) = in_ledger(gain, &target.posture.ledger).and_then(Origin::location) {
        return Some(location);
    }
    let Suspects { keys: mut causes, name: value, .. } = suspects(gain);
    // All that a wrapper grants is in its words.
    causes.push("command");
    let own_line = match gain.kind {
        Kind::Services => locate::service(target, &gain.name),
        _ => locate::agent_setting(target, &gain.name)
            .or_else(|| locate::setting(target, &causes, value)),
    };
    // A rule that is gone stood in the target, and never in an imported file.
    if key_of(gain).is_some_and(|key| key.role == Role::Describes) {
        return own_line.or_else(|| target.origin.location());
    }
    own_line.or_else(|| locate::sandbox(target))
}

/// Whether a line of the user's does nothing but grant it.
pub fn has_a_line_of_its_own(gain: &Gain, target: &Target) -> bool {
    !matches!(gain.kind, Kind::Guards | Kind::Limits)
        && in_ledger(gain, &target.posture.ledger).is_some()
}

fn in_ledger<'a>(gain: &Gain, ledger: &'a Ledger) -> Option<&'a Origin> {
    let SettingFact { key, value } = SettingFact::read(&gain.name);
    match gain.kind {
        Kind::Untried => Some(&ledger.untried.iter().find(|it| it.name == key)?.origin),
        Kind::Variables => Some(&ledger.variables.iter().rfind(|it| it.name == key)?.origin),
        _ => match ledger.facts.iter().find(|fact| fact.entry == gain.name) {
            Some(fact) => Some(&fact.origin),
            None => {
                Some(&ledger.values.iter().find(|it| it.key == key && it.text == value)?.origin)
            }
        },
    }
}
