//! A devcontainer.json. What no property of its own can say goes into `runArgs`.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::Format;
use super::compose::Compose;
use super::run_flags::{Exchange, arguments, flag_name};
use crate::causes::fix::quoted;
use crate::causes::paths::Paths;
use crate::load::source;
use crate::model::config::Imported;
use crate::model::edit::{Edit, Operation};
use crate::model::flag::Flag;
use crate::model::key::Key;
use crate::model::origin::{Form, Origin};
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::text::printable;

const USER: &str = "remoteUser";

pub struct DevContainer<'a> {
    posture: &'a Posture,
    file: &'a Path,
    home: &'a Origin,
    /// The service that it lies on top of.
    compose: Option<Compose<'a>>,
    paths: Paths,
}

/// Where in the file an edit is made.
enum Place {
    RunArguments,
    /// In a property that holds a list.
    List(&'static str),
    /// In one that holds a single value.
    Property(&'static str),
}

impl<'a> DevContainer<'a> {
    pub fn of(target: &'a Target) -> Option<Self> {
        let import = target.posture.import.as_ref()?;
        let Some(Imported::Devcontainer { file }) = &import.value.form else { return None };
        let paths = Paths {
            folder: import.value.devcontainer.as_ref()?.workspace.clone(),
            folder_name: "${localWorkspaceFolder}",
            home_name: "${localEnv:HOME}",
            stays_absolute: false,
            // The format has no escape.
            escape: str::to_owned,
            can_repeat: |_, origin| matches!(origin.form, Form::Property(_) | Form::Flag),
        };
        let compose = Compose::of(target);
        Some(Self { posture: &target.posture, file, home: &import.origin, compose, paths })
    }

    fn place(&self, edit: &Edit) -> Place {
        let form = edit.old(self.posture).map(|old| old.origin.form);
        match (form, edit.key.spelling.property) {
            (Some(Form::Property(name)), Some(usual))
                if name == usual && edit.key.kind.is_list() =>
            {
                Place::List(name)
            }
            (Some(Form::Property(name) | Form::PropertyDefault(name)), _) => Place::Property(name),
            (None, Some(usual)) if edit.mount().is_some() => Place::List(usual),
            // An image's label may name a user for terminals, and only this outranks that.
            _ if edit.key.name == "user" && form.is_none() => Place::Property(USER),
            _ => Place::RunArguments,
        }
    }

    fn json(&self, value: &Value) -> Json {
        match self.paths.written(value) {
            Value::Mount(mount) => mount.csv_form().into(),
            other => json!(other),
        }
    }

    /// What a single property is set to by the edit.
    fn new_value(&self, edit: &Edit) -> Json {
        match (edit.new_value(), edit.old(self.posture).map(|old| &old.value)) {
            (Some(new), _) => self.json(new),
            (None, Some(Value::Flag(_))) => false.into(),
            // Without the property, the tools would mount the workspace as usual.
            (None, Some(Value::Mount(_))) => "".into(),
            (None, _) => Json::Null,
        }
    }

    fn exchange(&self, edit: &Edit) -> Exchange {
        Exchange::of([edit], self.posture, &self.paths)
    }
}

impl Format for DevContainer<'_> {
    fn home(&self) -> &Origin {
        self.home
    }

    fn name(&self, key: &Key) -> String {
        if key.name == "user" { USER.into() } else { flag_name(key) }
    }

    fn quote(&self, edit: &Edit) -> String {
        let old = edit.old(self.posture);
        match (old.map(|old| (old.origin.form, &old.value)), self.place(edit)) {
            (Some((Form::PropertyDefault(name), _)), _) => format!("default: there is no `{name}`"),
            (Some((_, Value::Table(_))), Place::Property(name)) => format!("`{name}`"),
            (Some((_, value)), Place::List(name) | Place::Property(name)) => {
                format!("`{}` in `{name}`", self.json(value))
            }
            _ => arguments(&self.exchange(edit).gone),
        }
    }

    fn fix(&self, edit: &Edit) -> String {
        match (self.place(edit), &edit.operation, &self.compose) {
            // There the tools drop `readonly`.
            (Place::List(name), Operation::Replace { old, new }, Some(compose)) => format!(
                "move `{}` from `{name}` to the Compose file's `volumes` as `{}`",
                self.json(&old.value),
                compose.plain(edit.key, new)
            ),
            (Place::RunArguments, ..) => self.exchange(edit).fix_in("runArgs"),
            (Place::List(_), Operation::Add(_) | Operation::Remove(_), _) => {
                self.fix_all(std::slice::from_ref(edit))
            }
            (Place::List(name), Operation::Replace { old, new }, _) => {
                format!("change `{}` to `{}` in `{name}`", self.json(&old.value), self.json(new))
            }
            (Place::List(name), ..) | (Place::Property(name), Operation::Unset, _) => {
                format!("remove `{name}`")
            }
            (Place::Property(name), ..) => format!("set `\"{name}\": {}`", self.new_value(edit)),
        }
    }

    fn fix_all(&self, edits: &[Edit]) -> String {
        let Place::List(name) = self.place(&edits[0]) else {
            return Exchange::of(edits, self.posture, &self.paths).fix_in("runArgs");
        };
        if let Operation::Remove(_) = edits[0].operation {
            let gone = edits.iter().filter_map(|edit| edit.old(self.posture));
            let items = gone.map(|old| self.json(&old.value).to_string());
            return format!("remove {} from `{name}`", quoted(items));
        }
        let items = edits.iter().filter_map(Edit::new_value).map(|new| self.json(new).to_string());
        format!("add {} to `{name}`", quoted(items))
    }

    fn proposal(&self, edits: &[Edit], _: &Posture) -> String {
        let mut changes = json!({ "remove": [], "runArgs": [] });
        let mut of_flags = Vec::new();
        for edit in edits {
            match self.place(edit) {
                Place::RunArguments => of_flags.push(edit),
                Place::Property(name) => changes[name] = self.new_value(edit),
                Place::List(name) => {
                    let old = edit.old(self.posture).map(|old| self.json(&old.value));
                    append(&mut changes["remove"], old);
                    if let Some(new) = edit.new_value() {
                        append(&mut changes[name], [self.json(new)]);
                    }
                }
            }
        }
        let Exchange { gone, added } = Exchange::of(of_flags, self.posture, &self.paths);
        append(&mut changes["remove"], gone.iter().flat_map(Flag::words).map(Json::from));
        append(&mut changes["runArgs"], added.iter().flat_map(Flag::words).map(Json::from));

        let fields = changes.as_object().into_iter().flatten();
        let lines: Vec<_> = fields.map(|(name, value)| format!("  \"{name}\": {value}")).collect();
        format!(
            "// In {}, take out what stands for `remove`, add to the other lists, and set the \
             rest.\n{{\n{}\n}}\n",
            printable(&source::shown(self.file)),
            lines.join(",\n")
        )
    }
}

fn append(list: &mut Json, items: impl IntoIterator<Item = Json>) {
    let earlier = list.as_array().cloned().unwrap_or_default();
    *list = earlier.into_iter().chain(items).collect();
}
