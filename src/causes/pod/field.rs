//! A change to one field of a manifest: its words, its line, and what it does to the object.

use serde_json::{Value as Json, json};

use crate::load::manifest::WrittenPod;
use crate::model::origin::Origin;

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub owner: Owner,
    /// The keys that lead from the owner to the table or the list that changes.
    pub path: Vec<String>,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// The table that has `metadata` and `spec`.
    Pod,
    Container,
    /// The container's mount at this path.
    Mount(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// Each entry of this table.
    Set(Json),
    Remove(String),
    Add(Json),
    /// An item of a list, which is shown by its `name` if it has one.
    RemoveItem(Json),
    /// The volume goes with it, unless it is mounted elsewhere by then.
    RemoveMount {
        volume: Option<String>,
    },
}

impl Field {
    /// `path` has dots between its keys.
    pub fn new(owner: Owner, path: &str, operation: Operation) -> Self {
        let path = path.split('.').filter(|key| !key.is_empty()).map(Into::into).collect();
        Self { owner, path, operation }
    }

    pub fn in_context(entries: Json) -> Self {
        Self::new(Owner::Container, "securityContext", Operation::Set(entries))
    }

    /// `container` is None once an earlier step has named it.
    pub fn words(&self, container: Option<&str>) -> String {
        let path = self.path.join(".");
        let of_container = |part: String| match container {
            Some(name) => format!("the {part} of the container `{name}`"),
            None => format!("the container's {part}"),
        };
        let place = match &self.owner {
            Owner::Pod => format!("the pod's `{path}`"),
            Owner::Container => of_container(format!("`{path}`")),
            Owner::Mount(at) => of_container(format!("mount at `{at}`")),
        };
        match &self.operation {
            Operation::Set(entries) => {
                let entries = entries.as_object().into_iter().flatten();
                let quoted = entries.map(|(key, value)| format!("`{}`", entry_in_flow(key, value)));
                format!("set {} in {place}", Vec::from_iter(quoted).join(" and "))
            }
            Operation::Remove(key) => format!("remove `{key}` from {place}"),
            Operation::Add(item) => format!("add `{}` to {place}", in_flow(item)),
            Operation::RemoveItem(item) => {
                format!("remove `{}` from {place}", in_flow(item.get("name").unwrap_or(item)))
            }
            Operation::RemoveMount { volume: None } => format!("remove {place}"),
            Operation::RemoveMount { volume: Some(name) } => {
                format!("remove {place}, with its volume `{name}`")
            }
        }
    }

    /// The line of what it changes, or else of the nearest thing around that.
    pub fn origin(&self, written: &WrittenPod) -> Origin {
        let mut path = self.way(written, &written.object.to_json()).unwrap_or_default();
        match &self.operation {
            Operation::Set(entries) => {
                path.extend(entries.as_object().and_then(|it| it.keys().next().cloned()));
            }
            Operation::Remove(key) => path.push(key.clone()),
            Operation::RemoveItem(item) => {
                let mut items = written.nearest(&path).items().iter();
                path.extend(items.position(|it| it.to_json() == *item).map(|it| it.to_string()));
            }
            Operation::Add(_) | Operation::RemoveMount { .. } => {}
        }
        let nearest = written.nearest(&path);
        // A whole document has no line of its own.
        let is_whole = std::ptr::eq(nearest, &written.object);
        if is_whole { &written.spec().origin } else { &nearest.origin }.clone()
    }

    /// The keys that lead there from the top of `object`. None if its mount is gone.
    fn way(&self, written: &WrittenPod, object: &Json) -> Option<Vec<String>> {
        let mut way = match self.owner {
            Owner::Pod => written.to_pod.clone(),
            _ => written.to_container.clone(),
        };
        if let Owner::Mount(at) = &self.owner {
            way.push("volumeMounts".into());
            let mounts = object.pointer(&pointer(&way))?.as_array()?;
            way.push(mounts.iter().position(|mount| mount["mountPath"] == **at)?.to_string());
        }
        Some([way, self.path.clone()].concat())
    }

    fn apply(&self, written: &WrittenPod, object: &mut Json) {
        let Some(mut way) = self.way(written, object) else { return };
        match &self.operation {
            Operation::Set(entries) => {
                for (key, value) in entries.as_object().into_iter().flatten() {
                    *made(made(object, &way), std::slice::from_ref(key)) = value.clone();
                }
            }
            Operation::Add(item) => match made(object, &way) {
                Json::Array(items) if items.contains(item) => {}
                Json::Array(items) => items.push(item.clone()),
                absent => *absent = json!([item]),
            },
            Operation::Remove(key) => {
                way.push(key.clone());
                remove(object, &way);
            }
            Operation::RemoveItem(item) => remove_item(object, &way, |other| other == item),
            Operation::RemoveMount { .. } => remove(object, &way),
        }
    }
}

/// The pod's object after the changes.
pub fn applied(fields: &[&Field], written: &WrittenPod) -> Json {
    let mut object = written.object.to_json();
    for field in fields {
        field.apply(written, &mut object);
    }
    let to_spec = [&written.to_pod[..], &["spec".into()]].concat();
    for field in fields {
        if let Operation::RemoveMount { volume: Some(name) } = &field.operation
            && uses_of(name, made(&mut object, &to_spec)) == 0
        {
            let to_volumes = [&to_spec[..], &["volumes".into()]].concat();
            remove_item(&mut object, &to_volumes, |volume| volume["name"] == **name);
        }
    }
    object
}

/// How often the containers of a pod's `spec` mount the volume.
pub fn uses_of(volume: &str, spec: &Json) -> usize {
    let mut uses = 0;
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        for container in spec[list].as_array().into_iter().flatten() {
            let mounts = container["volumeMounts"].as_array().into_iter().flatten();
            uses += mounts.filter(|mount| mount["name"] == volume).count();
        }
    }
    uses
}

fn pointer(way: &[String]) -> String {
    way.iter().map(|key| format!("/{key}")).collect()
}

/// What the keys lead to, with a table made for each that is missing.
fn made<'a>(mut value: &'a mut Json, way: &[String]) -> &'a mut Json {
    for key in way {
        value = match (value, key.parse::<usize>()) {
            (Json::Array(items), Ok(index)) => &mut items[index],
            (other, _) => {
                if !other.is_object() {
                    *other = json!({});
                }
                &mut other[key]
            }
        };
    }
    value
}

fn remove_item(object: &mut Json, way: &[String], is_it: impl Fn(&Json) -> bool) {
    let items = object.pointer(&pointer(way)).and_then(Json::as_array);
    if let Some(index) = items.and_then(|items| items.iter().position(is_it)) {
        remove(object, &[way, &[index.to_string()]].concat());
    }
}

/// A table or a list that has nothing else in it goes too.
fn remove(object: &mut Json, way: &[String]) {
    let Some((last, above)) = way.split_last() else { return };
    let is_empty = match (object.pointer_mut(&pointer(above)), last.parse::<usize>()) {
        (Some(Json::Array(items)), Ok(index)) => {
            items.remove(index);
            items.is_empty()
        }
        (Some(Json::Object(entries)), _) => {
            entries.shift_remove(last).is_some() && entries.is_empty()
        }
        _ => false,
    };
    if is_empty {
        remove(object, above);
    }
}

/// As YAML has it on one line.
pub fn in_flow(value: &Json) -> String {
    match value {
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(in_flow)).join(", ")),
        Json::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| entry_in_flow(key, value));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        Json::String(text) if is_plain(text) => text.clone(),
        // JSON's scalars are YAML's too.
        scalar => scalar.to_string(),
    }
}

pub fn entry_in_flow(key: &str, value: &Json) -> String {
    format!("{}: {}", in_flow(&json!(key)), in_flow(value))
}

/// Whether YAML reads it as this text without quotes.
fn is_plain(text: &str) -> bool {
    const OTHER_VALUES: [&str; 11] =
        ["true", "false", "yes", "no", "on", "off", "y", "n", "null", ".inf", ".nan"];
    let word = text.strip_prefix('.').unwrap_or(text);
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter))
        && !OTHER_VALUES.contains(&text.to_lowercase().as_str())
}
