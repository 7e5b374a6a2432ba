//! The smallest changes to a posture, from which `explain` and `harden` make variations of a
//! target.

use serde_json::Value;

use crate::model::config::Config;
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::posture::{Posture, Setting, lay};
use crate::model::target::Target;

/// Keys that say which sandbox is meant. Without one of them it would be another sandbox.
const IDENTITY: &[&str] = &["engine", "image", "working_dir"];
/// The keys of a pod that shape it, and do not just say where it runs.
const KUBERNETES: &[&str] = &["runtime_class", "service_account_token", "labels"];
/// Keys that can only give the sandbox more than it has by default.
#[rustfmt::skip]
const GRANTS: &[&str] = &[
    "privileged", "cap_add", "group_add", "volumes", "volumes_from", "tmpfs", "devices",
    "device_cgroup_rules", "pid",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub key: &'static str,
    pub operation: Operation,
}

/// Values are in canonical form.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Set(Value),
    Unset,
    /// The others act on one item of a list.
    Add(Value),
    Remove(Value),
    Replace {
        old: Value,
        new: Value,
    },
}

pub fn items<'a>(posture: &'a Posture, key: &str) -> &'a [Value] {
    posture.get(key).and_then(|setting| setting.value.as_array()).map_or(&[], Vec::as_slice)
}

/// The ways to take `key` away: item by item if it is a list.
pub fn removals(posture: &Posture, key: &'static str) -> Vec<Edit> {
    let operations = match posture.get(key).map(|setting| &setting.value) {
        None => Vec::new(),
        // For every other switch, off is the default.
        Some(Value::Bool(false)) if key != "service_account_token" => Vec::new(),
        Some(Value::Array(items)) if key != "entrypoint" => {
            items.iter().cloned().map(Operation::Remove).collect()
        }
        Some(Value::Object(fields)) if fields.is_empty() => Vec::new(),
        Some(_) => vec![Operation::Unset],
    };
    operations.into_iter().map(|operation| Edit { key, operation }).collect()
}

/// A removal for each thing that shapes the sandbox.
pub fn all_removals(posture: &Posture) -> Vec<Edit> {
    let shapes = |name: &&str| {
        KUBERNETES.contains(name)
            || keys::SANDBOX.iter().any(|key| key.name == *name) && !IDENTITY.contains(name)
    };
    let is_implied = |name: &&str| *name == "networks" && has_default_network(posture);
    let keys = posture.keys().copied().filter(|name| shapes(name) && !is_implied(name));
    keys.flat_map(|key| removals(posture, key)).collect()
}

/// Whether `networks` is only the plain one that Compose gives every service.
pub fn has_default_network(posture: &Posture) -> bool {
    let is_plain = |(name, network): (&String, &Value)| {
        name == "default"
            && network["internal"] != true
            && network["driver_opts"].as_object().is_none_or(|options| options.is_empty())
    };
    let networks = posture.get("networks").and_then(|setting| setting.value.as_object());
    networks.is_some_and(|networks| networks.iter().all(is_plain))
}

impl Edit {
    /// Whether what this removes loosens the sandbox.
    pub fn removes_a_grant(&self, posture: &Posture) -> bool {
        let value = match &self.operation {
            Operation::Remove(item) => Some(item),
            _ => posture.get(self.key).map(|setting| &setting.value),
        };
        let text = value.and_then(Value::as_str).unwrap_or_default();
        GRANTS.contains(&self.key) || text == "host" || text.ends_with("=unconfined")
    }

    fn apply(&self, posture: &mut Posture) {
        let mut list = items(posture, self.key).to_vec();
        let value = match &self.operation {
            Operation::Set(value) => Some(value.clone()),
            Operation::Unset => None,
            Operation::Add(item) => {
                list.push(item.clone());
                Some(list.into())
            }
            Operation::Remove(item) => {
                list.retain(|other| other != item);
                (!list.is_empty()).then(|| list.into())
            }
            Operation::Replace { old, new } => {
                list.iter_mut().filter(|item| *item == old).for_each(|item| *item = new.clone());
                (!list.is_empty()).then(|| list.into())
            }
        };
        let Some(value) = value else { return drop(posture.shift_remove(self.key)) };
        let origin = posture.get(self.key).map(|setting| setting.origin.clone());
        let origin = origin.unwrap_or_else(|| Origin::named("a remedy"));
        lay(posture, self.key, &Setting { value, origin });
    }
}

/// The target after `edits`, in their order. It keeps its key, which its own templates may read.
pub fn vary<'a>(target: &Target, edits: impl IntoIterator<Item = &'a Edit>) -> Target {
    let mut posture = target.posture.clone();
    edits.into_iter().for_each(|edit| edit.apply(&mut posture));
    Target { config: Config::of(&posture), posture, ..target.clone() }
}
