//! Canonical values, back in the form in which people write them.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::backend::docker;
use crate::model::config::{Devcontainer, Device, Volume, VolumeType};
use crate::model::posture::typed;
use crate::model::target::{Posture, Target};
use crate::plan::edit::{self, Edit, Operation};

pub struct Speller {
    /// Paths at or below it are written as relative ones.
    pub folder: PathBuf,
}

/// On one line.
pub fn toml(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                format!("{} = {}", toml_edit::Key::new(name), toml(value))
            };
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            format!("{{ {} }}", set.map(field).collect::<Vec<_>>().join(", "))
        }
        // JSON's scalars are TOML's too.
        scalar => scalar.to_string(),
    }
}

/// The flags that go and those that come, each with its value.
pub fn flags(old: &Target, new: &Target) -> [Vec<Vec<String>>; 2] {
    let [old, new] = [old, new].map(|target| {
        let words = docker::flags(&typed(&target.posture));
        words.chunk_by(|_, next| !next.starts_with("--")).map(Vec::from).collect::<IndexSet<_>>()
    });
    [old.difference(&new).cloned().collect(), new.difference(&old).cloned().collect()]
}

/// A volume as a devcontainer.json has it, with its quotes.
pub fn mount(volume: &Value, devcontainer: &Devcontainer) -> Value {
    let text = |key: &str| volume[key].as_str();
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let tops =
        [("localWorkspaceFolder", Some(&devcontainer.workspace)), ("localEnv:HOME", home.as_ref())];
    let source = text("source").map(|path| {
        let by_name = tops.iter().find_map(|(name, top)| {
            let rest = Path::new(path).strip_prefix((*top)?).ok()?;
            Some(format!("${{{name}}}/{}", rest.display()).trim_end_matches('/').to_owned())
        });
        by_name.unwrap_or(path.into())
    });
    let fields =
        [("source", source.as_deref()), ("target", text("target")), ("type", text("type"))];
    let fields = fields.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
    // The whole is a line of CSV.
    let quoted = |it: String| match it.contains([',', '"']) {
        true => format!("\"{}\"", it.replace('"', "\"\"")),
        false => it,
    };
    let read_only = (volume["read_only"] == true).then(|| "readonly".into());
    Vec::from_iter(fields.map(quoted).chain(read_only)).join(",").into()
}

impl Speller {
    pub fn beside(target: &Target) -> Self {
        Self { folder: target.origin.folder() }
    }

    /// A setting's value, or one item of it. Compose spells these as a target file does.
    pub fn value(&self, key: &str, value: &Value) -> Value {
        match (key, value) {
            (_, Value::Array(items)) => items.iter().map(|item| self.value(key, item)).collect(),
            ("volumes", _) => serde_json::from_value(value.clone())
                .map_or_else(|_| value.clone(), |volume| self.volume(&volume)),
            ("devices", _) => serde_json::from_value(value.clone())
                .map_or_else(|_| value.clone(), |device: Device| device.short_form().into()),
            ("security_opt", Value::String(option)) => option.strip_prefix("seccomp=").map_or_else(
                || value.clone(),
                |profile| format!("seccomp={}", self.path(profile)).into(),
            ),
            _ => value.clone(),
        }
    }

    fn path(&self, path: &str) -> String {
        let written = match Path::new(path).strip_prefix(&self.folder) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
            Ok(rest) => format!("./{}", rest.display()),
            Err(_) => path.to_owned(),
        };
        written.replace('$', "$$")
    }

    fn volume(&self, volume: &Volume) -> Value {
        let home = std::env::home_dir().filter(|home| home.parent().is_some());
        let source = volume.source.as_deref().map(|source| self.path(source)).map(|source| {
            let rest =
                home.and_then(|home| Some(Path::new(&source).strip_prefix(home).ok()?.to_owned()));
            rest.map_or(source, |rest| format!("~/{}", rest.display()).trim_end_matches('/').into())
        });
        let target = volume.target.replace('$', "$$");
        let is_short = volume.kind != VolumeType::Tmpfs
            && (source.is_some() || !volume.read_only && volume.options.is_empty())
            && !volume.options.iter().any(|option| option.contains('='))
            && !source.iter().chain([&target]).any(|path| path.contains(':'));
        if is_short {
            return Volume { source, target, ..volume.clone() }.short_form().into();
        }
        let mut long =
            json!({ "type": volume.kind, "target": target, "read_only": volume.read_only });
        if let Some(source) = source {
            long["source"] = source.into();
        }
        let section = long["type"].as_str().unwrap_or_default().to_owned();
        for option in &volume.options {
            let (name, value) = match option.split_once('=') {
                Some((name @ ("size" | "mode"), number)) => {
                    (name, json!(number.parse::<i64>().ok()))
                }
                Some((name, text)) => (name, json!(text)),
                None if option == "nocopy" => ("nocopy", json!(true)),
                None if option.eq_ignore_ascii_case("z") => ("selinux", json!(option)),
                None => ("propagation", json!(option)),
            };
            long[&section][name] = value;
        }
        long
    }

    /// What a removal takes away, such as `network = "none"`.
    pub fn removed(&self, removal: &Edit, posture: &Posture) -> String {
        let key = removal.key;
        match (&removal.operation, posture.get(key).map(|setting| &setting.value)) {
            (Operation::Remove(item), _) if edit::items(posture, key).len() > 1 => {
                format!("{} in {key}", toml(&self.value(key, item)))
            }
            // Tables are long, and variables may be secrets.
            (_, Some(value)) if !value.is_object() => {
                format!("{key} = {}", toml(&self.value(key, value)))
            }
            _ => key.into(),
        }
    }

    /// An edit as an instruction.
    pub fn edit(&self, edit: &Edit, posture: &Posture) -> String {
        let (key, shown) = (edit.key, |value| toml(&self.value(edit.key, value)));
        match &edit.operation {
            Operation::Set(value) => format!("set {key} = {}", shown(value)),
            Operation::Unset => format!("remove {}", self.removed(edit, posture)),
            Operation::Add(item) => format!("add {} to {key}", shown(item)),
            Operation::Remove(item) => format!("remove {} from {key}", shown(item)),
            Operation::Replace { old, new } => {
                format!("change {} to {} in {key}", shown(old), shown(new))
            }
        }
    }
}
