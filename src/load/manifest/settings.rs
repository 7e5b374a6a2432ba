//! Moves what a pod template says into the keys that say the same, so that attempts and reports
//! can read it and a target can override it. The rest stays in `pod_template`.

use crate::load::document::{Content, Node};
use crate::load::problem::Problem;
use crate::load::value;
use crate::model::key::{Backend, Key, Kind};
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::posture::Posture;
use crate::model::value::{Setting, Value};

pub fn backend_alone(origin: &Origin) -> Posture {
    let mut posture = Posture::default();
    let backend = Value::text(Backend::Kubernetes.name());
    posture.set(keys::named("backend"), Setting::new(backend, origin));
    posture
}

/// `whole` is the start of the file.
pub fn posture(template: &Node, whole: &Origin) -> Result<Posture, Problem> {
    let mut posture = backend_alone(whole);
    let mut rest = template.to_json();
    for key in keys::all() {
        // The first spelling wins.
        for pointer in key.spelling.manifest.iter().rev() {
            remove(&mut rest, pointer);
            let path: Vec<_> = pointer.split('/').skip(1).collect();
            let Some(node) = template.at(&path) else { continue };
            if let Some(value) = value_of(key, node)? {
                posture.set(key, Setting::new(value, &node.origin));
            }
        }
    }
    // Advice finds the pod in its file by this origin.
    let spec = template.origin_of("spec");
    posture.set(keys::named("pod_template"), Setting::new(Value::Raw(rest), spec));
    Ok(posture)
}

fn remove(template: &mut serde_json::Value, pointer: &str) {
    let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
    if let Some(table) = template.pointer_mut(parent).and_then(|parent| parent.as_object_mut()) {
        table.shift_remove(field);
    }
}

/// None if the field says no more than its absence would.
fn value_of(key: &Key, node: &Node) -> Result<Option<Value>, Problem> {
    if node.as_text() == Some("") {
        return Ok(None);
    }
    if ["network", "pid", "ipc"].contains(&key.name) {
        return Ok(node.flag()?.then(|| Value::text("host")));
    }
    if key.kind == Kind::Size {
        let size = bytes(&node.text()?).ok_or_else(|| node.expected("a quantity such as 512Mi"))?;
        return Ok(Some(Value::Integer(size)));
    }
    // A label that is null is not there.
    let mut node = node.clone();
    if let Content::Table(entries) = &mut node.content {
        entries.retain(|entry| !entry.node.is_null());
    }
    value::of_kind(key.kind, &node, &node.origin.folder()).map(Some)
}

/// Unlike Docker's, a Kubernetes quantity counts in 1000s unless its unit ends in `i`.
pub fn bytes(quantity: &str) -> Option<i64> {
    let digits = quantity.trim_end_matches(char::is_alphabetic);
    let unit = &quantity[digits.len()..];
    let power = match unit {
        "m" => -1,
        "" => 0,
        "k" | "Ki" => 1,
        "M" | "Mi" => 2,
        "G" | "Gi" => 3,
        "T" | "Ti" => 4,
        "P" | "Pi" => 5,
        _ => return None,
    };
    let base = if unit.ends_with('i') { 1024_f64 } else { 1000_f64 };
    let amount = digits.parse::<f64>().ok()? * base.powi(power);
    (0.0..2_f64.powi(62)).contains(&amount).then_some(amount.ceil() as i64)
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        assert_eq!(["64Mi", "0.0625Gi", "67108864"].map(bytes), [Some(64 << 20); 3]);
        assert_eq!(["64M", "64e6", "64000k", "64000000000m"].map(bytes), [Some(64_000_000); 4]);
        assert_eq!(["", "Mi", "64MB", "-1", "1e99"].map(bytes), [None; 5]);
    }
}
