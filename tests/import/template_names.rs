//! What templates and rules see under `target`. target-values.json is what release 0.1.0 gave.

use serde_json::Value;

use crate::common::Project;

/// Later releases may add names, here and in the services that start beside a target.
fn drop_added(value: &mut Value) {
    const ADDED: [&str; 7] = [
        "agent",
        "sudo",
        "api_socket",
        "defined",
        "must_not_read",
        "must_not_write",
        "must_not_reach",
    ];
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !ADDED.contains(&name.as_str()));
            fields.values_mut().for_each(drop_added)
        }
        Value::Array(items) => items.iter_mut().for_each(drop_added),
        _ => {}
    }
}

/// Each target writes its values down and gives up, so that no sandbox is started.
#[test]
fn every_name_under_target_keeps_its_value() {
    let project = Project::new();
    let compose =
        "services:\n  a: { image: one, cpu_shares: 2, depends_on: [b] }\n  b: { image: two }\n";
    project.write("compose.yaml", compose).write("matrix.toml", include_str!("target-values.toml"));
    project.matrix("run --attempts net.nic").exits(3);
    let released: Value = serde_json::from_str(include_str!("target-values.json")).unwrap();
    for (key, expected) in released.as_object().unwrap() {
        let seen = project.read(&format!("{key}.json"));
        let seen = seen.replace(project.root().to_str().unwrap(), "/project");
        let mut seen: Value = serde_json::from_str(&seen).unwrap();
        drop_added(&mut seen);
        assert_eq!(seen, *expected, "{key}");
    }
}
