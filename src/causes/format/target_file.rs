//! A target's own TOML.

use std::path::PathBuf;

use serde_json::{Value as Json, json};

use super::{Format, keys_of, readable};
use crate::causes::paths::{Paths, double_dollars};
use crate::model::edit::{Edit, Operation};
use crate::model::key::Key;
use crate::model::origin::{Form, Origin};
use crate::model::posture::{Posture, rival_of};
use crate::model::target::Target;
use crate::model::value::Value;
use crate::text::listed;

pub struct TargetFile<'a> {
    target: &'a Target,
    paths: Paths,
}

impl<'a> TargetFile<'a> {
    pub fn beside(target: &'a Target) -> Self {
        Self::in_folder(target, target.origin.folder())
    }

    pub fn in_folder(target: &'a Target, folder: PathBuf) -> Self {
        let paths = Paths {
            folder,
            folder_name: ".",
            home_name: "~",
            stays_absolute: false,
            escape: double_dollars,
            can_repeat: |paths, origin| origin.form == Form::Key && origin.folder() == paths.folder,
        };
        Self { target, paths }
    }

    /// What the edit takes away, such as `network = "none"`.
    pub fn setting(&self, edit: &Edit) -> String {
        let key = edit.key.name;
        match (&edit.operation, self.target.posture.value(key)) {
            (Operation::Remove(item), Some(list)) if list.items().len() > 1 => {
                format!("{} in {key}", self.spelled(&item.value))
            }
            // Tables are long, and variables may be secrets.
            (_, None | Some(Value::Table(_))) => key.into(),
            (_, Some(value)) => format!("{key} = {}", self.spelled(value)),
        }
    }

    /// Whether a file of the user's has the key.
    fn sets(&self, key: &str) -> bool {
        self.target.posture.origin(key).is_some_and(|origin| origin.location().is_some())
    }

    fn spelled(&self, value: &Value) -> String {
        on_one_line(&as_in_compose(&self.paths.written(value)))
    }
}

impl Format for TargetFile<'_> {
    fn home(&self) -> &Origin {
        &self.target.origin
    }

    fn name(&self, key: &Key) -> String {
        key.name.into()
    }

    fn quote(&self, edit: &Edit) -> String {
        format!("`{}`", self.setting(edit))
    }

    fn fix(&self, edit: &Edit) -> String {
        let key = edit.key.name;
        match &edit.operation {
            Operation::Set(value) => match rival_of(edit.key).filter(|rival| self.sets(rival)) {
                Some(rival) => format!("replace {rival} with {key} = {}", self.spelled(value)),
                None => format!("set {key} = {}", self.spelled(&readable(edit.key, value))),
            },
            Operation::Unset => format!("remove {}", self.setting(edit)),
            Operation::Add(_) | Operation::Remove(_) => self.fix_all(std::slice::from_ref(edit)),
            Operation::Replace { old, new } => {
                format!("change {} to {} in {key}", self.spelled(&old.value), self.spelled(new))
            }
        }
    }

    fn fix_all(&self, edits: &[Edit]) -> String {
        let key = edits[0].key.name;
        if let Operation::Remove(_) = edits[0].operation {
            let gone = edits.iter().filter_map(|edit| edit.old(&self.target.posture));
            return format!(
                "remove {} from {key}",
                listed(gone.map(|old| self.spelled(&old.value)))
            );
        }
        let added = edits.iter().filter_map(Edit::new_value);
        // A list of one's own takes the place of one from a built-in target.
        if self.target.posture.has(key) && !self.sets(key) && self.target.location().is_some() {
            let all = self.target.posture.items(key).iter().map(|item| &item.value).chain(added);
            return format!(
                "set {key} = [{}]",
                Vec::from_iter(all.map(|it| self.spelled(it))).join(", ")
            );
        }
        format!("add {} to {key}", listed(added.map(|it| self.spelled(it))))
    }

    fn proposal(&self, edits: &[Edit], after: &Posture) -> String {
        let mut set = String::new();
        let mut unset = Vec::new();
        for key in keys_of(edits) {
            match after.value(key.name) {
                Some(value) => set += &format!("{} = {}\n", key.name, self.spelled(value)),
                None => unset.push(key.name),
            }
        }
        let name = &self.target.key;
        let mut text;
        // One combination of a target's axes cannot be extended.
        if self.target.expect_table.iter().any(|table| table == "expect_for") {
            text = format!("# In the table that makes {name}, for all its rows.\n");
            if !unset.is_empty() {
                text += &format!("# Take out: {}\n", unset.join(", "));
            }
        } else {
            text = "# Save this as a new target, or make the same changes in the old one.\n".into();
            text += &format!("extends = {}\n", json!(name));
            if !unset.is_empty() {
                text += &format!("unset = {}\n", on_one_line(&json!(unset)));
            }
        }
        text + &set
    }
}

/// A target file spells its values as Compose does.
pub(super) fn as_in_compose(value: &Value) -> Json {
    match value {
        Value::Mount(mount) if mount.has_short_form() => mount.short_form().into(),
        Value::Mount(mount) => mount.long_form(),
        Value::Device(device) => device.short_form().into(),
        Value::List(items) => items.iter().map(|item| as_in_compose(&item.value)).collect(),
        other => json!(other),
    }
}

fn on_one_line(value: &Json) -> String {
    match value {
        Json::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(on_one_line)).join(", "))
        }
        Json::Object(fields) => {
            let mut pairs = Vec::new();
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                pairs.push(format!("{} = {}", toml_edit::Key::new(name), on_one_line(value)));
            }
            format!("{{ {} }}", pairs.join(", "))
        }
        // JSON's scalars are TOML's too.
        scalar => scalar.to_string(),
    }
}
