//! What `docker inspect` shows of a container, in a form in which two can be compared.

use serde_json::{Value, json};

use crate::common::{Outcome, Project};

/// One cheap attempt, which is OPEN or BLOCKED wherever the container starts.
pub const QUICK: &str = "--attempts net.nic";

/// They do not bear on containment, or are compared through `Mounts` and `Networks`.
const APART: &[&str] = &[
    "AutoRemove",
    "Binds",
    "ConsoleSize",
    "Links",
    "LogConfig",
    "Mounts",
    "NetworkMode",
    "PortBindings",
    "RestartPolicy",
    "VolumesFrom",
];

pub fn docker(project: &Project, arguments: &[&str]) -> Outcome {
    Outcome::of(project.command("docker").args(arguments)).exits(0)
}

fn is_unset(value: &Value) -> bool {
    [json!(null), json!([]), json!({}), json!(""), json!(0), json!(false)].contains(value)
}

fn sorted(value: &Value, spell: impl Fn(&str) -> String) -> Value {
    let mut items: Vec<_> = value
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| item.as_str().map_or(item.clone(), |text| spell(text).into()))
        .collect();
    items.sort_by_key(Value::to_string);
    items.dedup();
    items.into()
}

fn security_option(option: &str) -> String {
    match option.split_once(['=', ':']) {
        Some(("no-new-privileges", "true")) => "no-new-privileges".into(),
        Some((name, value)) => format!("{name}={value}"),
        None => option.into(),
    }
}

pub fn containment(project: &Project, container: &str) -> Value {
    let found = docker(project, &["inspect", container]).json()[0].take();
    let mut shown = found["HostConfig"].as_object().unwrap().clone();
    for (name, value) in &mut shown {
        *value = match name.as_str() {
            "CapAdd" | "CapDrop" => sorted(value, |name| name.to_uppercase().replace("CAP_", "")),
            "SecurityOpt" => sorted(value, security_option),
            _ if value.is_array() => sorted(value, str::to_owned),
            _ => value.clone(),
        };
    }
    shown.retain(|name, value| !APART.contains(&name.as_str()) && !is_unset(value));
    let mounts = found["Mounts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|mount| !mount["Destination"].as_str().unwrap().starts_with("/.matrix"));
    let mounts = mounts.map(|mount| {
        let host = (mount["Type"] == "bind").then(|| [&mount["Source"], &mount["Propagation"]]);
        json!([mount["Destination"], mount["Type"], mount["RW"], host])
    });
    let tmpfs = found["HostConfig"]["Mounts"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|mount| &mount["TmpfsOptions"]);
    let networks = found["NetworkSettings"]["Networks"].as_object().unwrap().keys().map(|name| {
        let network = docker(project, &["network", "inspect", name]).json()[0].take();
        json!([
            network["Driver"],
            network["Internal"],
            network["EnableIPv6"],
            name == "bridge",
            network["Options"]["com.docker.network.bridge.enable_icc"]
        ])
    });
    let config = &found["Config"];
    // Of two values for one name, the container sees the later.
    let pairs =
        config["Env"].as_array().unwrap().iter().filter_map(|pair| pair.as_str()?.split_once('='));
    let environment: std::collections::BTreeMap<_, _> = pairs.collect();
    json!({
        "host": shown,
        "mounts": sorted(&mounts.collect(), str::to_owned),
        "tmpfs": tmpfs.filter(|options| !is_unset(options)).collect::<Vec<_>>(),
        "networks": sorted(&networks.collect(), str::to_owned),
        "environment": environment,
        "process": [&config["User"], &config["WorkingDir"], &found["Image"]],
    })
}

/// The container that a run with `--keep` left for the row.
#[track_caller]
pub fn kept(outcome: &Outcome, key: &str) -> String {
    let row = outcome.row(key);
    assert_eq!(row["status"], "measured", "{row:#}");
    let mut warnings = row["warnings"].as_array().unwrap().iter();
    warnings
        .find_map(|warning| warning.as_str()?.strip_prefix("kept the container "))
        .unwrap()
        .into()
}

#[track_caller]
pub fn assert_alike(project: &Project, real: &str, measured: &str, input: &str) {
    let [real, measured] = [real, measured].map(|container| containment(project, container));
    let [real_text, measured_text] = [&real, &measured].map(|shown| format!("{shown:#}\n"));
    let difference = diffy::create_patch(&real_text, &measured_text);
    assert!(real == measured, "{input}\n{difference}");
}

/// The same cases on every run.
pub fn generated<T: std::fmt::Debug>(
    count: usize,
    strategy: impl proptest::strategy::Strategy<Value = T>,
) -> Vec<T> {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// Each setting of a target, without the place where it was written.
#[track_caller]
pub fn settings(project: &Project, arguments: &str) -> Value {
    let listing = project.matrix(&format!("list --format json {arguments}")).exits(0).json();
    let settings = listing["targets"][0]["settings"].as_object().unwrap();
    settings.iter().map(|(name, setting)| (name.clone(), setting["value"].clone())).collect()
}
