//! The line of the user's files from which something in the lock comes.

use std::path::Path;

use super::format;
use crate::model::edit::Edit;
use crate::model::origin::{Form, Location, Origin};
use crate::model::target::Target;
use crate::model::value::{Setting, Value};

/// The line of the first of `keys` that is set, or of its item that stands for `name`. That is a
/// value, a variable's name, or a path as the lock names it.
pub fn setting(target: &Target, keys: &[&str], name: &str) -> Option<Location> {
    for key in keys {
        let Some(setting) = target.posture.get(key) else { continue };
        if let Some(location) = origin_within(setting, name).location() {
            return Some(location);
        }
    }
    None
}

/// `text` is `KEY = VALUE`, or a value alone.
pub fn agent_setting(target: &Target, text: &str) -> Option<Location> {
    let mut settings = target.config.agent()?.settings.iter();
    settings.rfind(|setting| setting.text() == text || setting.value == text)?.origin.location()
}

/// Another service or server of the imported file.
pub fn service(target: &Target, name: &str) -> Option<Location> {
    target.posture.imported()?.defined_at.get(name)?.location()
}

/// Where the sandbox as a whole is described, for what has no line of its own.
pub fn sandbox(target: &Target) -> Option<Location> {
    format::usual(target).home().location().or_else(|| target.origin.location())
}

/// The line at which the edit is made: that of what it changes, or else of where it would go.
pub fn edit(target: &Target, edit: &Edit) -> Option<Location> {
    let ousted = edit.ousted(&target.posture);
    let old = ousted.as_ref().unwrap_or(edit).old(&target.posture);
    // A target file's list is whole in one place, which may be a target that this one extends.
    let list = target.posture.get(edit.key.name).filter(|list| list.origin.form == Form::Key);
    let own = old.or(list).and_then(|setting| setting.origin.location());
    own.or_else(|| format::of(target, edit).home().location())
}

fn origin_within<'a>(setting: &'a Setting, name: &str) -> &'a Origin {
    let part = match &setting.value {
        Value::Table(entries) => entries.get(name),
        whole => whole.items().iter().find(|item| stands_for(&item.value, name)),
    };
    &part.unwrap_or(setting).origin
}

pub(super) fn stands_for(item: &Value, name: &str) -> bool {
    match item {
        Value::Text(text) => text == name || is_named(text, name) || is_tmpfs_at(text, name),
        Value::Mount(mount) => is_named(mount.source.as_ref().unwrap_or(&mount.target), name),
        Value::Device(device) => device.source == name || device.target == name,
        _ => false,
    }
}

/// `item` is `PATH` or `PATH:OPTIONS`.
pub(super) fn is_tmpfs_at(item: &str, path: &str) -> bool {
    path.starts_with('/') && item.split(':').next() == Some(path)
}

/// The lock names a path from `.`, `..`, `~` or a variable, which are elsewhere on each machine.
fn is_named(path: &str, name: &str) -> bool {
    let is_anchor = |part: &&str| [".", "..", "~"].contains(part) || part.starts_with('$');
    let rest = Vec::from_iter(name.split('/').skip_while(is_anchor)).join("/");
    !rest.is_empty() && Path::new(path).ends_with(rest)
}
