//! A service of a Compose file.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::target_file::as_in_compose;
use super::{Format, keys_of, readable};
use crate::causes::fix::quoted;
use crate::causes::network;
use crate::causes::paths::{Paths, double_dollars};
use crate::load::source;
use crate::model::config::Imported;
use crate::model::edit::{Edit, Operation};
use crate::model::key::Key;
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::model::value::{Setting, Value};
use crate::text::listed;
use crate::text::printable;

pub struct Compose<'a> {
    posture: &'a Posture,
    file: &'a Path,
    service: &'a str,
    home: &'a Origin,
    paths: Paths,
}

impl<'a> Compose<'a> {
    pub fn of(target: &'a Target) -> Option<Self> {
        let import = target.posture.imported()?;
        let beneath = import.devcontainer.as_ref().and_then(|it| it.compose.as_ref());
        let Imported::Compose { file, service } = beneath.or(import.form.as_ref())? else {
            return None;
        };
        let paths = Paths {
            folder: import.folder.clone(),
            folder_name: ".",
            home_name: "~",
            stays_absolute: false,
            escape: double_dollars,
            can_repeat: |_, origin| matches!(origin.form, Form::Compose(_)),
        };
        let home = import.defined_at.get(service)?;
        Some(Self { posture: &target.posture, file, service, home, paths })
    }

    /// JSON, which YAML reads, and which leaves no doubt about `65532:65532` or `no`.
    fn json(&self, value: &Value) -> Json {
        as_in_compose(&self.paths.written(value))
    }

    /// For a sentence, where quotes are left out if YAML can do without them.
    pub fn plain(&self, key: &Key, value: &Value) -> String {
        match self.json(&readable(key, value)) {
            // Some readers take `1:1` for a number in base 60.
            Json::String(text) if key.name != "user" => text,
            other => other.to_string(),
        }
    }

    /// The key under which the setting stands, which may be one of several for the same thing.
    fn written_name(&self, key: &Key, setting: Option<&Setting>) -> String {
        match setting.map(|setting| setting.origin.form) {
            Some(Form::Compose(name)) => name.into(),
            _ => self.name(key),
        }
    }

    /// An item of a list, for a sentence. Keys such as `secrets` do not have it as a mount.
    fn item(&self, key: &Key, item: &Setting) -> String {
        match item.value.as_mount() {
            Some(_) if item.origin.form == Form::Compose("volumes_from") => {
                format!("`{}`", item.origin.text().trim_matches(['"', '\'']))
            }
            Some(mount) if self.written_name(key, Some(item)) != self.name(key) => {
                format!("the entry for `{}`", mount.target)
            }
            _ => format!("`{}`", self.plain(key, &item.value)),
        }
    }

    /// An override's lines for a list.
    fn list(&self, key: &Key, edits: &[&Edit], after: &Posture) -> String {
        let name = self.name(key);
        // Mounts that come from `secrets` or from a dev container stay whatever this list says.
        let is_own = |item: &Setting| match item.origin.form {
            Form::Compose(under) => under == name,
            form => form == Form::Key,
        };
        let mut text = String::new();
        let mut takes_away = false;
        for old in edits.iter().filter_map(|edit| edit.old(self.posture)) {
            if is_own(old) {
                takes_away = true;
            } else {
                let other = self.written_name(key, Some(old));
                text +=
                    &format!("    # A mount that comes from `{other}` has to be changed there.\n");
            }
        }
        // Compose appends one file's list to another's, unless it is told to replace it.
        let mut items: Vec<_> = after.items(key.name).iter().filter(|item| is_own(item)).collect();
        if !takes_away {
            items.retain(|item| !self.posture.items(key.name).contains(item));
        }
        text += &match (takes_away, items.is_empty()) {
            (true, true) => format!("    {name}: !reset null\n"),
            (true, false) => format!("    {name}: !override\n"),
            (false, true) => String::new(),
            (false, false) => format!("    {name}:\n"),
        };
        for item in items {
            text += &format!("      - {}\n", self.json(&item.value));
        }
        text
    }
}

impl Format for Compose<'_> {
    fn home(&self) -> &Origin {
        self.home
    }

    fn name(&self, key: &Key) -> String {
        key.spelling.compose.first().copied().unwrap_or(key.name).into()
    }

    fn quote(&self, edit: &Edit) -> String {
        let old = edit.old(self.posture);
        let name = self.written_name(edit.key, old);
        if let Some(item) = old.filter(|_| edit.key.kind.is_list()) {
            return format!("{} in `{name}`", self.item(edit.key, item));
        }
        match old.map(|old| &old.value) {
            _ if edit.key.name == "networks" && self.posture.has_default_network() => {
                "Compose's default network".into()
            }
            None | Some(Value::Table(_)) => format!("`{name}`"),
            Some(value) => format!("`{name}: {}`", self.plain(edit.key, value)),
        }
    }

    fn fix(&self, edit: &Edit) -> String {
        if let Some(definitions) = network::definitions(edit, self.posture) {
            return format!("add `networks: {}` at the top level", in_flow(&definitions));
        }
        let name = self.written_name(edit.key, edit.old(self.posture));
        let plain = |value| self.plain(edit.key, value);
        match (&edit.operation, edit.ousted(self.posture)) {
            (Operation::Unset, _) => format!("remove {}", self.quote(edit)),
            (Operation::Replace { old, new }, _) => {
                format!("change {} to `{}` in `{name}`", self.item(edit.key, old), plain(new))
            }
            (Operation::Add(_) | Operation::Remove(_), _) => {
                self.fix_all(std::slice::from_ref(edit))
            }
            (Operation::Set(new), Some(rival)) => {
                format!("replace `{}` with `{name}: {}`", self.name(rival.key), plain(new))
            }
            (Operation::Set(new), None) => format!("set `{name}: {}`", plain(new)),
        }
    }

    fn fix_all(&self, edits: &[Edit]) -> String {
        let key = edits[0].key;
        let gone = Vec::from_iter(edits.iter().filter_map(|edit| edit.old(self.posture)));
        if let Some(first) = gone.first() {
            // One item of `volumes_from` brings several mounts.
            let items: IndexSet<_> = gone.iter().map(|item| self.item(key, item)).collect();
            let items = listed(items);
            return format!("remove {items} from `{}`", self.written_name(key, Some(first)));
        }
        let items = edits.iter().filter_map(Edit::new_value).map(|new| self.plain(key, new));
        if self.posture.has(key.name) {
            return format!("add {} to `{}`", quoted(items), self.name(key));
        }
        // Within brackets, these would end the item.
        let in_brackets = items.map(|item| match item.contains([',', '[', ']', '{', '}']) {
            true => json!(item).to_string(),
            false => item,
        });
        format!("set `{}: [{}]`", self.name(key), Vec::from_iter(in_brackets).join(", "))
    }

    fn proposal(&self, edits: &[Edit], after: &Posture) -> String {
        let mut top_level = format!(
            "# An override for {}: save it beside that file, or make the same changes there.\n",
            printable(&source::shown(self.file)),
        );
        let mut text = String::new();
        for key in keys_of(edits) {
            let mut own = edits.iter().filter(|edit| edit.key == key);
            if let Some(definitions) = own.find_map(|it| network::definitions(it, self.posture)) {
                top_level += &format!("networks: {}\n", in_flow(&definitions));
                continue;
            }
            let name = self.name(key);
            let old_form = self.posture.origin(key.name).map(|origin| origin.form);
            text += &match after.value(key.name) {
                _ if key.kind.is_list() => {
                    let own: Vec<_> = edits.iter().filter(|edit| edit.key == key).collect();
                    self.list(key, &own, after)
                }
                Some(value) => format!("    {name}: {}\n", self.json(value)),
                None if old_form == Some(Form::ComposeDefault) => continue,
                None => format!("    {name}: !reset null\n"),
            };
        }
        if text.is_empty() {
            return top_level;
        }
        format!("{top_level}services:\n  {}:\n{text}", json!(self.service))
    }
}

/// Tables as YAML has them on one line. Their keys are names of networks and of options.
fn in_flow(value: &Json) -> String {
    let Json::Object(entries) = value else { return value.to_string() };
    let pairs = entries.iter().map(|(key, value)| format!("{key}: {}", in_flow(value)));
    format!("{{{}}}", Vec::from_iter(pairs).join(", "))
}
