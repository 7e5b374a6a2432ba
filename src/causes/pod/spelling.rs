//! An edit of a key, as changes to a manifest's fields.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::field::{self, Field, Owner, in_flow};
use crate::load::document::Node;
use crate::load::manifest::{OWN_PROFILE, SHARED_IN_POD, WrittenPod};
use crate::model::edit::{Edit, Operation};
use crate::model::key::{Key, Kind};
use crate::model::keys;
use crate::model::mount::Mount;
use crate::model::value::Value;

/// A mount of it hides a file.
pub const NOTHING: &str = "/dev/null";

/// None if a manifest cannot say it.
pub fn fields(edit: &Edit, pod: &WrittenPod) -> Option<Vec<Field>> {
    let text = edit.new_value().and_then(Value::as_text);
    Some(match (edit.key.name, &edit.operation) {
        ("user", Operation::Set(_)) => {
            let mut ids = json!({});
            for (name, id) in ["runAsUser", "runAsGroup"].into_iter().zip(text?.split(':')) {
                ids[name] = json!(id.parse::<i64>().ok()?);
            }
            vec![Field::in_context(ids)]
        }
        ("security_opt", _) => vec![Field::in_context(security_option(text?)?)],
        ("tmpfs", Operation::Add(_)) => {
            let path = text?.split(':').next()?;
            new_volume(json!({ "emptyDir": {} }), json!({ "mountPath": path }), pod)
        }
        ("volumes", Operation::Add(mount)) => new_mount(mount.as_mount()?, pod)?,
        ("volumes", Operation::Replace { .. }) => {
            let read_only = field::Operation::Set(json!({ "readOnly": true }));
            vec![Field::new(Owner::Mount(edit.mount()?.target.clone()), "", read_only)]
        }
        ("volumes", Operation::Remove(_)) => {
            let at = &edit.mount()?.target;
            let mut volume = pod.volume(pod.mount_at(at)?).and_then(|it| it.text_of("name"));
            volume = volume.filter(|name| field::uses_of(name, &pod.spec().to_json()) == 1);
            let removal = field::Operation::RemoveMount { volume: volume.map(Into::into) };
            vec![Field::new(Owner::Mount(at.clone()), "", removal)]
        }
        ("pid", Operation::Unset) if pod.spec().flag_of("shareProcessNamespace") == Some(true) => {
            let removal = field::Operation::Remove("shareProcessNamespace".into());
            vec![Field::new(Owner::Pod, "spec", removal)]
        }
        ("privileged", Operation::Unset) => {
            [vec![by_key_table(edit, pod)?], only_for_the_privileged(pod)].concat()
        }
        _ => vec![by_key_table(edit, pod)?],
    })
}

/// For a key that stands for one field.
fn by_key_table(edit: &Edit, pod: &WrittenPod) -> Option<Field> {
    let pointer = edit.key.spelling.manifest.first()?;
    let (owner, path) = match pointer.strip_prefix("/spec/containers/0") {
        Some(below) => (Owner::Container, below.replace('/', ".")),
        None => (Owner::Pod, pointer.replace('/', ".")),
    };
    let (table, name) = path.rsplit_once('.')?;
    let set =
        |value| Field::new(owner.clone(), table, field::Operation::Set(json!({ name: value })));
    Some(match &edit.operation {
        Operation::Unset => Field::new(owner, table, field::Operation::Remove(name.into())),
        // A field such as `hostPID` can only say that the namespace is the node's.
        Operation::Set(_) if name.starts_with("host") => return None,
        Operation::Set(Value::Integer(bytes)) if edit.key.kind == Kind::Size => {
            set(quantity(*bytes))
        }
        Operation::Set(labels @ Value::Table(_)) => {
            Field::new(owner, &path, field::Operation::Set(json!(labels)))
        }
        Operation::Set(value) => set(json!(value)),
        Operation::Add(item) => Field::new(owner, &path, field::Operation::Add(json!(item))),
        Operation::Remove(item) => {
            let keys = Vec::from_iter(path.split('.').skip(1));
            let name = item.value.as_text()?;
            let is_it = |it: &&Node| it.plain().to_uppercase().trim_start_matches("CAP_") == name;
            let written = pod.container().at(&keys)?.items().iter().find(is_it)?;
            Field::new(owner, &path, field::Operation::RemoveItem(written.to_json()))
        }
        Operation::Replace { .. } => return None,
    })
}

fn quantity(bytes: i64) -> Json {
    if bytes % (1 << 20) == 0 { json!(format!("{}Mi", bytes >> 20)) } else { json!(bytes) }
}

/// The entry of a `securityContext`.
fn security_option(option: &str) -> Option<Json> {
    if let Some(name) = option.strip_prefix(OWN_PROFILE) {
        return Some(
            json!({ "seccompProfile": { "type": "Localhost", "localhostProfile": name } }),
        );
    }
    Some(match option {
        "no-new-privileges" => json!({ "allowPrivilegeEscalation": false }),
        "no-new-privileges=false" => json!({ "allowPrivilegeEscalation": true }),
        "seccomp=builtin" => json!({ "seccompProfile": { "type": "RuntimeDefault" } }),
        "seccomp=unconfined" => json!({ "seccompProfile": { "type": "Unconfined" } }),
        _ => return None,
    })
}

/// The cluster refuses these to any other container.
fn only_for_the_privileged(pod: &WrittenPod) -> Vec<Field> {
    let mut removals = Vec::new();
    for mount in pod.container().items_of("volumeMounts") {
        if mount.text_of("mountPropagation") == Some("Bidirectional") {
            let owner = Owner::Mount(mount.text_of("mountPath").unwrap_or_default().into());
            let removal = field::Operation::Remove("mountPropagation".into());
            removals.push(Field::new(owner, "", removal));
        }
    }
    removals
}

/// It hides a file, or it is a part of the mount that it lies in.
fn new_mount(mount: &Mount, pod: &WrittenPod) -> Option<Vec<Field>> {
    if mount.host_path() == Some(NOTHING) {
        let source = json!({ "hostPath": { "path": NOTHING } });
        return Some(new_volume(
            source,
            json!({ "mountPath": mount.target, "readOnly": true }),
            pod,
        ));
    }
    let mut above = Path::new(&mount.target).ancestors().skip(1);
    let mounts = pod.container().items_of("volumeMounts");
    let is_at = |it: &Node, path: &Path| it.text_of("mountPath").map(Path::new) == Some(path);
    let whole = above.find_map(|path| mounts.iter().find(|it| is_at(it, path)))?;
    let below = Path::new(&mount.target).strip_prefix(whole.text_of("mountPath")?).ok()?;
    let field = if whole.get("subPathExpr").is_some() { "subPathExpr" } else { "subPath" };
    let part = Path::new(whole.text_of(field).unwrap_or_default()).join(below);
    let mut item = json!({ "name": whole.text_of("name"), "mountPath": mount.target, field: part });
    if mount.read_only {
        item["readOnly"] = json!(true);
    }
    Some(vec![Field::new(Owner::Container, "volumeMounts", field::Operation::Add(item))])
}

fn new_volume(source: Json, mount: Json, pod: &WrittenPod) -> Vec<Field> {
    let path = mount["mountPath"].as_str().unwrap_or_default().to_lowercase();
    let words = path.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let whole = Vec::from_iter(words).join("-");
    // A name has at most 63 characters.
    let mut name = whole[whole.len().saturating_sub(48)..].trim_matches('-').to_owned();
    let volumes = pod.spec().items_of("volumes");
    while name.is_empty() || volumes.iter().any(|it| it.text_of("name") == Some(&name)) {
        name.push('2');
    }
    let named = |rest: Json| {
        let mut item = json!({ "name": name });
        for (key, value) in rest.as_object().into_iter().flatten() {
            item[key] = value.clone();
        }
        field::Operation::Add(item)
    };
    vec![
        Field::new(Owner::Container, "volumeMounts", named(mount)),
        Field::new(Owner::Pod, "spec.volumes", named(source)),
    ]
}

/// A setting or one of its items, as a manifest has it.
pub fn quote(key: &Key, value: &Value) -> String {
    let path = key.spelling.manifest.first().copied().unwrap_or(key.name);
    let name = path.rsplit('/').next().unwrap_or_default();
    match (key.name, value) {
        (_, Value::Mount(mount)) => match mount.host_path() {
            Some(path) => format!("the `hostPath` {path}, mounted at {}", mount.target),
            None => format!("the mount at {}", mount.target),
        },
        ("user", Value::Text(ids)) => {
            format!("`runAsUser: {}`", ids.split(':').next().unwrap_or_default())
        }
        ("security_opt", Value::Text(option)) => {
            let entry = in_flow(&security_option(option).unwrap_or(json!({})));
            format!("`{}`", &entry[1..entry.len() - 1])
        }
        ("pid", Value::Text(mode)) if mode == SHARED_IN_POD => {
            "`shareProcessNamespace: true`".into()
        }
        (_, Value::Text(item)) if key.kind.is_list() => {
            format!("`{item}` in `capabilities.{name}`")
        }
        _ if name.starts_with("host") => format!("`{name}: true`"),
        _ => format!("`{name}: {}`", in_flow(&json!(value))),
    }
}

pub fn template_edit(template: Json) -> Edit {
    Edit { key: keys::named("pod_template"), operation: Operation::Set(Value::Raw(template)) }
}
