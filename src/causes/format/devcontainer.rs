//! A devcontainer.json. What no property of its own can say goes into `runArgs`.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::Format;
use super::compose::Compose;
use super::run_flags::{Exchange, flag_name};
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
        flag_name(key)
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
        // There the tools drop `readonly`.
        if let (Some(compose), Operation::Replace { new, .. }) = (&self.compose, &edit.operation) {
            return format!("move it to the Compose file, as `{}`", compose.plain(edit.key, new));
        }
        match (self.place(edit), &edit.operation) {
            (Place::RunArguments, _) => {
                let exchange = self.exchange(edit);
                exchange.fix(&format!("{} in `runArgs`", arguments(&exchange.added)))
            }
            (Place::List(name), Operation::Add(item)) => {
                format!("add `{}` to `{name}`", self.json(item))
            }
            (Place::List(_), Operation::Replace { new, .. }) => {
                format!("change it to `{}`", self.json(new))
            }
            (Place::List(_), _) | (Place::Property(_), Operation::Unset) => "remove it".into(),
            (Place::Property(name), _) => format!("set `\"{name}\": {}`", self.new_value(edit)),
        }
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

/// As items of `runArgs`, each flag in one string with its value.
fn arguments(flags: &[Flag]) -> String {
    let strings = flags.iter().map(|flag| json!(flag.words().join("=")).to_string());
    format!("`{}`", Vec::from_iter(strings).join(", "))
}
