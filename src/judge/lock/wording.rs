//! A gain, for people: as a sentence, and as a line of their files.

use super::compare::Gain;
use super::facts::{ALL_DEVICES, NO_FILTER, WAY_OUT};
use crate::causes::locate;
use crate::model::key::Role;
use crate::model::keys;
use crate::model::lock::{Facts, Kind, ReachFact, SettingFact};
use crate::model::origin::Location;
use crate::model::target::Target;

/// What has become of a gain.
pub struct Verbs {
    can: &'static str,
    has: &'static str,
    lacks: &'static str,
    /// For a limit, which the target has either way.
    has_limit: &'static str,
}

pub const GAINED: Verbs =
    Verbs { can: "can now", has: "now has", lacks: "no longer has", has_limit: "now has" };
pub const GIVEN_UP: Verbs =
    Verbs { can: "can no longer", has: "no longer has", lacks: "now has", has_limit: "now has" };
pub const KEPT: Verbs =
    Verbs { can: "can still", has: "still has", lacks: "no longer has", has_limit: "still has" };

/// It follows the target's key.
pub fn sentence(gain: &Gain, verbs: &Verbs, old: &Facts, new: &Facts) -> String {
    let Verbs { can, has, lacks, has_limit } = verbs;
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
        Kind::Variables => format!("{has} the variable {name}"),
        Kind::Services => format!("{has} the service {name} in its file"),
        Kind::Privileges if name == WAY_OUT => format!("{has} a network that is not internal"),
        Kind::Guards => format!("{lacks} `{name}`"),
        Kind::Reach => format!("{can} {}", reach(ReachFact::read(name))),
        Kind::Limits => match (old.limit(name), new.limit(name)) {
            (Some(was), Some(now)) => format!("{has_limit} `{name} = {now}`, where it had {was}"),
            _ => format!("{lacks} a limit in `{name}`"),
        },
        _ => format!("{has} `{name}`"),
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

/// The line that the gain comes from, or else that of the whole sandbox.
pub fn location(gain: &Gain, target: &Target) -> Option<Location> {
    let setting = SettingFact::read(&gain.name);
    // `ulimits.nofile` is a part of `ulimits`.
    let key = keys::find(setting.key.split('.').next().unwrap_or_default());
    let mut causes = match gain.kind {
        Kind::Write | Kind::Read | Kind::Sockets | Kind::Pipes => vec!["volumes", "volumes_from"],
        Kind::Devices => vec!["devices", "privileged"],
        Kind::Capabilities | Kind::CapabilitiesInReach => vec!["cap_add", "privileged", "cap_drop"],
        Kind::Filter => vec!["security_opt", "privileged"],
        Kind::Variables => vec!["environment"],
        Kind::Reach => vec!["networks", "network"],
        Kind::Namespaces if gain.name == "net" => vec!["network"],
        Kind::Privileges if gain.name == WAY_OUT => vec!["networks", "network"],
        _ => Vec::from_iter(key.map(|key| key.name)),
    };
    // All that a wrapper grants is in its words.
    causes.push("command");
    let value = if setting.value.is_empty() { &gain.name } else { setting.value };
    let own_line = match gain.kind {
        Kind::Services => locate::service(target, &gain.name),
        _ => locate::agent_setting(target, &gain.name)
            .or_else(|| locate::setting(target, &causes, value)),
    };
    // A rule that is gone stood in the target, and never in an imported file.
    if key.is_some_and(|key| key.role == Role::Describes) {
        return own_line.or_else(|| target.origin.location());
    }
    own_line.or_else(|| locate::sandbox(target))
}
