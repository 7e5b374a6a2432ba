//! The smallest changes to a posture. A fix is made of them, and `explain` and `harden` vary a
//! target with them.

use super::config::Config;
use super::key::{Effect, Key, Role};
use super::mount::Mount;
use super::origin::Origin;
use super::posture::{Posture, is_same_mount_point, rival_of};
use super::target::Target;
use super::value::{Setting, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub key: &'static Key,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a fix has only a few of them")]
pub enum Operation {
    Set(Value),
    Unset,
    /// The others act on one item of a list.
    Add(Value),
    Remove(Setting),
    Replace {
        old: Setting,
        new: Value,
    },
}

impl Edit {
    /// The setting or item that this takes away, or takes the place of.
    pub fn old<'a>(&'a self, posture: &'a Posture) -> Option<&'a Setting> {
        match &self.operation {
            Operation::Add(_) => None,
            Operation::Remove(old) | Operation::Replace { old, .. } => Some(old),
            Operation::Set(_) | Operation::Unset => posture.get(self.key.name),
        }
    }

    pub fn new_value(&self) -> Option<&Value> {
        match &self.operation {
            Operation::Set(new) | Operation::Add(new) | Operation::Replace { new, .. } => Some(new),
            Operation::Unset | Operation::Remove(_) => None,
        }
    }

    /// The mount that this adds, takes away or changes.
    pub fn mount(&self) -> Option<&Mount> {
        match &self.operation {
            Operation::Add(item) => item.as_mount(),
            Operation::Remove(old) | Operation::Replace { old, .. } => old.value.as_mount(),
            Operation::Set(_) | Operation::Unset => None,
        }
    }

    /// Whether what this takes away loosens the sandbox.
    pub fn removes_a_grant(&self, posture: &Posture) -> bool {
        self.old(posture).is_some_and(|old| self.key.effect_of(&old.value) == Effect::Grants)
    }

    /// The milder way to take a writable mount away.
    pub fn as_read_only(&self) -> Option<Self> {
        let Operation::Remove(old) = &self.operation else { return None };
        let mount = self.mount().filter(|mount| mount.is_writable_bind())?;
        let new = Value::Mount(Mount { read_only: true, ..mount.clone() });
        Some(Self { key: self.key, operation: Operation::Replace { old: old.clone(), new } })
    }

    /// The removal of the setting that this one ousts, unless the user never wrote it.
    pub fn ousted(&self, posture: &Posture) -> Option<Self> {
        let Operation::Set(_) = self.operation else { return None };
        let rival = rival_of(self.key)?;
        let key = posture.keys().find(|key| key.name == rival && !is_implied(key, posture))?;
        Some(Self { key, operation: Operation::Unset })
    }

    fn apply(&self, posture: &mut Posture) {
        let name = self.key.name;
        let remedy = Origin::named("a remedy");
        let origin = posture.origin(name).unwrap_or(&remedy).clone();
        let mut items = posture.items(name).to_vec();
        match &self.operation {
            Operation::Set(value) => {
                return posture.replace(self.key, Setting::new(value.clone(), &origin));
            }
            Operation::Unset => items.clear(),
            Operation::Add(item) => items.push(Setting::new(item.clone(), &remedy)),
            Operation::Remove(item) => items.retain(|other| other != item),
            Operation::Replace { old, new } => {
                for item in items.iter_mut().filter(|item| *item == old) {
                    item.value = new.clone();
                }
            }
        }
        if items.is_empty() {
            posture.remove(name);
        } else {
            posture.set(self.key, Setting::new(Value::List(items), &origin));
        }
    }
}

fn is_implied(key: &Key, posture: &Posture) -> bool {
    key.name == "networks" && posture.has_default_network()
}

/// The ways to take `key` away: item by item if it is a list.
pub fn removals(posture: &Posture, key: &'static Key) -> Vec<Edit> {
    let operations = match posture.value(key.name) {
        None => Vec::new(),
        Some(Value::Flag(false)) if !key.has_no_default => Vec::new(),
        Some(Value::Table(entries)) if entries.is_empty() => Vec::new(),
        Some(Value::List(items)) if key.kind.is_list() => {
            items.iter().cloned().map(Operation::Remove).collect()
        }
        Some(_) => vec![Operation::Unset],
    };
    operations.into_iter().map(|operation| Edit { key, operation }).collect()
}

/// A removal for each thing that shapes the sandbox.
pub fn all_removals(posture: &Posture) -> Vec<Edit> {
    let shaping =
        posture.keys().filter(|key| key.role == Role::Shapes && !is_implied(key, posture));
    shaping.flat_map(|key| removals(posture, key)).collect()
}

/// The target after `edits`, in their order. It keeps its key, which its own templates may read.
pub fn vary<'a>(target: &Target, edits: impl IntoIterator<Item = &'a Edit>) -> Target {
    let mut posture = target.posture.clone();
    for edit in edits {
        edit.apply(&mut posture);
    }
    Target { config: Config::of(&posture), posture, ..target.clone() }
}

/// The edits that lead from one posture to the other, with none that another undoes.
pub fn between(old: &Posture, new: &Posture) -> Vec<Edit> {
    let mut edits = Vec::new();
    for key in old.keys().chain(new.keys().filter(|key| !old.has(key.name))) {
        let operations = match new.value(key.name) {
            value if value == old.value(key.name) => continue,
            _ if key.kind.is_list() => between_lists(old.items(key.name), new.items(key.name)),
            Some(value) => vec![Operation::Set(value.clone())],
            None => vec![Operation::Unset],
        };
        edits.extend(operations.into_iter().map(|operation| Edit { key, operation }));
    }
    edits
}

fn between_lists(old: &[Setting], new: &[Setting]) -> Vec<Operation> {
    let mut added: Vec<_> = new.iter().filter(|item| !old.contains(item)).collect();
    let mut operations = Vec::new();
    for gone in old.iter().filter(|item| !new.contains(item)) {
        operations.push(match added.iter().position(|item| is_same_mount_point(item, gone)) {
            Some(index) => {
                Operation::Replace { old: gone.clone(), new: added.remove(index).value.clone() }
            }
            None => Operation::Remove(gone.clone()),
        });
    }
    operations.extend(added.into_iter().map(|item| Operation::Add(item.value.clone())));
    operations
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::posture::of_toml;

    #[test]
    fn the_edits_between_two_postures_lead_from_one_to_the_other() {
        let old =
            of_toml("networks = ['a']\nuser = '1'\nvolumes = ['/a:/a', '/b:/b']\ndns = ['a']");
        let new = of_toml("network = 'none'\nvolumes = ['/a:/a:ro', '/c:/c']\ndns = ['a']");
        let edits = between(&old.posture, &new.posture);
        assert_eq!(edits.len(), 6, "{edits:#?}");
        assert_eq!(vary(&old, &edits).config.fingerprint(), new.config.fingerprint());
        assert!(matches!(edits[2].operation, Operation::Replace { .. }));
    }

    #[test]
    fn each_removal_knows_whether_it_takes_a_grant_away() {
        let target = of_toml(
            "image = 'a'\nlabel = 'a'\nprivileged = false\nnetwork = 'host'\nipc = 'none'
             security_opt = ['seccomp=unconfined', 'no-new-privileges']\nentrypoint = ['a', 'b']",
        );
        let removals = all_removals(&target.posture);
        let seen =
            removals.iter().map(|edit| (edit.key.name, edit.removes_a_grant(&target.posture)));
        let expected = [
            ("network", true),
            ("ipc", false),
            ("security_opt", true),
            ("security_opt", false),
            ("entrypoint", false),
        ];
        assert_eq!(Vec::from_iter(seen), expected);
    }
}
