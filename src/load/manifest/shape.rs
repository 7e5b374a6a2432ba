//! The cluster validates a pod. This checks only the parts that are amended on the way there.

use serde_json::Value;

/// JSON pointers, in which `*` is each container.
const TABLES: &[&str] = &[
    "/metadata",
    "/metadata/labels",
    "/metadata/annotations",
    "/spec/securityContext",
    "/spec/affinity",
    "/spec/affinity/nodeAffinity",
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "/spec/containers/*/resources",
    "/spec/containers/*/resources/limits",
    "/spec/containers/*/securityContext",
    "/spec/containers/*/securityContext/capabilities",
];
const LISTS_OF_TABLES: &[&str] = &[
    "/spec/volumes",
    "/spec/containers/*/env",
    "/spec/containers/*/volumeMounts",
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms",
];

pub fn check(template: &Value) -> Result<(), String> {
    let containers = template["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    if containers.is_empty() || !containers.iter().all(|container| container["name"].is_string()) {
        return Err("`spec.containers` has to list containers, each with a `name`".into());
    }
    if let Some(place) = first_wrong(template, containers.len(), TABLES, Value::is_object) {
        return Err(format!("`{place}` has to be a mapping"));
    }
    if let Some(place) = first_wrong(template, containers.len(), LISTS_OF_TABLES, holds_tables) {
        return Err(format!("`{place}` has to be a list of mappings"));
    }
    Ok(())
}

fn holds_tables(list: &Value) -> bool {
    list.as_array().is_some_and(|items| items.iter().all(Value::is_object))
}

fn first_wrong(
    template: &Value,
    containers: usize,
    places: &[&str],
    is_right: fn(&Value) -> bool,
) -> Option<String> {
    for index in 0..containers {
        for place in places {
            let pointer = place.replace('*', &index.to_string());
            if template.pointer(&pointer).is_some_and(|found| !found.is_null() && !is_right(found))
            {
                return Some(pointer[1..].replace('/', "."));
            }
        }
    }
    None
}
