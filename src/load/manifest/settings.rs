//! Moves what a pod template says into the keys that say the same, so that attempts and reports
//! can read it and a target can override it. The rest stays in `pod_template`.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::load::canonical::canonical;
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::model::keys::{self, Kind};
use crate::model::origin::{Origin, Source};
use crate::model::target::{Posture, Setting};

#[rustfmt::skip]
const MOVED: &[(&str, &str)] = &[
    ("namespace", "/metadata/namespace"),
    ("labels", "/metadata/labels"),
    ("node", "/spec/nodeName"),
    ("runtime_class", "/spec/runtimeClassName"),
    ("service_account", "/spec/serviceAccount"),
    ("service_account", "/spec/serviceAccountName"),
    ("service_account_token", "/spec/automountServiceAccountToken"),
    ("network", "/spec/hostNetwork"),
    ("pid", "/spec/hostPID"),
    ("ipc", "/spec/hostIPC"),
    ("image", "/spec/containers/0/image"),
    ("mem_limit", "/spec/containers/0/resources/limits/memory"),
    ("privileged", "/spec/containers/0/securityContext/privileged"),
    ("read_only", "/spec/containers/0/securityContext/readOnlyRootFilesystem"),
    ("cap_add", "/spec/containers/0/securityContext/capabilities/add"),
    ("cap_drop", "/spec/containers/0/securityContext/capabilities/drop"),
];

pub fn backend_alone(origin: &Origin) -> Posture {
    [("backend", Setting { value: json!("kubernetes"), origin: origin.clone() })].into()
}

pub fn posture(mut template: Value, source: &Arc<Source>) -> Result<Posture, Problem> {
    let whole = Origin { source: source.clone(), span: 0..0 };
    let mut posture = backend_alone(&whole);
    for (name, pointer) in MOVED {
        let (parent, field) = pointer.rsplit_once('/').unwrap_or_default();
        let parent = template.pointer_mut(parent).and_then(Value::as_object_mut);
        let Some(found) = parent.and_then(|parent| parent.shift_remove(field)) else { continue };
        if found.is_null() || found == "" {
            continue;
        }
        let origin = place_of(field, source).unwrap_or_else(|| whole.clone());
        let node = Node::from_json(&found, &origin);
        let value = match *name {
            "network" | "pid" | "ipc" if !node.flag()? => continue,
            "network" | "pid" | "ipc" => json!("host"),
            "mem_limit" => json!(
                bytes(&node.text()?).ok_or_else(|| node.expected("a quantity such as 512Mi"))?
            ),
            _ => canonical(keys::find(name).map_or(Kind::Text, |key| key.kind), &node)?,
        };
        posture.insert(name, Setting { value, origin });
    }
    posture.insert("pod_template", Setting { value: template, origin: whole });
    Ok(posture)
}

/// YAML is read without positions, so only a field that the file has once can be pointed at.
fn place_of(field: &str, source: &Arc<Source>) -> Option<Origin> {
    let written = format!(" {field}:");
    let mut found = source.text.match_indices(&written).map(|(start, _)| start + 1);
    let start = found.next().filter(|_| found.next().is_none())?;
    Some(Origin { source: source.clone(), span: start..start + field.len() })
}

/// Unlike Docker's, a Kubernetes quantity counts in 1000s unless its unit ends in `i`.
fn bytes(quantity: &str) -> Option<i64> {
    let digits = quantity.trim_end_matches(char::is_alphabetic);
    let unit = &quantity[digits.len()..];
    let (units, base) = match unit.ends_with('i') {
        true => (["", "Ki", "Mi", "Gi", "Ti", "Pi"], 1024_f64),
        false => (["", "k", "M", "G", "T", "P"], 1000_f64),
    };
    let power =
        if unit == "m" { -1 } else { units.iter().position(|known| *known == unit)? as i32 };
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
