//! Reads the settings of a posture, and checks that together they make sense.

use serde_json::Value as Json;

use super::node::{Entry, Node, unknown_key};
use super::problem::{Problem, Problems};
use super::{paths, values};
use crate::expand;
use crate::model::config::{Backend, HostStep};
use crate::model::keys::{self, Key, Kind};
use crate::model::target::{Posture, Setting, Target};

/// The keys whose `{{ }}` is expanded when the row runs, besides commands.
const TEMPLATED: &[&str] = &[
    "volumes",
    "environment",
    "working_dir",
    "must_reach",
    "must_write",
    "probe_path",
    "requires",
];
/// The keys in which `$NAME` is expanded on loading, besides paths and maps.
const INTERPOLATED: &[&str] = &["image", "user", "runtime", "network", "container", "engine"];
/// What any template of a target may name, besides the output of its steps.
const NAMES: &[&str] =
    &["probe", "scratch", "name", "home", "env", "target", "settings", "token", "chunk"];

/// `others` are the keys that the caller reads itself, for suggestions.
pub fn read<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    others: &[&'static str],
    problems: &mut Problems,
) -> Posture {
    let mut posture = Posture::new();
    for entry in entries {
        let Some(key) = keys::find(&entry.name()) else {
            let known: Vec<_> =
                keys::all().map(|key| key.name).chain(others.iter().copied()).collect();
            problems.add(unknown_key(entry, &known));
            continue;
        };
        let value = problems.take(setting(key, &entry.node));
        if value.is_some_and(|value| posture.insert(key.name, value).is_some()) {
            problems.add(
                Problem::at(&entry.origin, format!("`{}` is set twice", key.name))
                    .fix("keep one of the two spellings"),
            );
        }
    }
    posture
}

pub fn setting(key: &Key, node: &Node) -> Result<Setting, Problem> {
    let value = match key.name {
        "ready" => serde_json::json!(values::command_inside(node)?),
        name if INTERPOLATED.contains(&name) => {
            let text = paths::variables(node.text()?.trim(), &node.origin)?;
            if text.is_empty() {
                return Err(node
                    .problem(format!("`{name}` is empty"))
                    .fix("give it a value, or leave it out"));
            }
            text.into()
        }
        _ => values::canonical(key.kind, node)?,
    };
    Ok(Setting { value, origin: node.origin.clone() })
}

pub fn check(target: &Target, problems: &mut Problems) {
    let (config, posture) = (&target.config, &target.posture);
    let at = |name: &str| posture.get(name).map_or(&target.origin, |setting| &setting.origin);
    for key in posture.keys().filter_map(|name| keys::find(name)) {
        if !key.backends.contains(&config.backend) {
            let problem = Problem::at(
                at(key.name),
                format!(
                    "`{}` means nothing to the {} backend, which `{}` uses",
                    key.name,
                    config.backend.name(),
                    target.key
                ),
            );
            problems.add(
                problem.fix(format!("remove it, or set backend = \"{}\"", key.backends[0].name())),
            );
        }
    }
    let mut refuse = |name: &str, message: &str, fix: &str| {
        problems.add(Problem::at(at(name), message).fix(fix))
    };
    match config.backend {
        Backend::Command if config.command.is_none() => refuse(
            "backend",
            "the command backend needs a `command`",
            "add the wrapper, such as: command = [\"bwrap\", \"--unshare-all\", \"…\"]",
        ),
        Backend::Sourced if config.source.is_empty() => {
            refuse("backend", "a sourced row needs its `source`", "add: source = \"https://…\"")
        }
        _ => {}
    }
    if config.network.is_some() && !config.networks.is_empty() {
        refuse("networks", "`network` and `networks` cannot both be set", "keep one of the two");
    }
    if config.container.is_some() {
        let shaping = keys::SANDBOX.iter().filter(|key| {
            !["container", "engine"].contains(&key.name) && posture.contains_key(key.name)
        });
        shaping.for_each(|key| {
            refuse(
                key.name,
                &format!("`{}` cannot be applied to a container that is already running", key.name),
                "remove it, or remove `container`",
            )
        });
    }
    for endpoint in config.must_reach.iter().filter(|text| !expand::is_template(text)) {
        if !endpoint.starts_with("http://")
            && !endpoint.starts_with("https://")
            && crate::model::settings::host_and_port(endpoint).is_none()
        {
            refuse(
                "must_reach",
                &format!("`{endpoint}` is not an endpoint"),
                "write it as HOST:PORT, or as an http:// or https:// URL",
            );
        }
    }
    check_templates(target, problems);
    if config.backend == Backend::Kubernetes {
        super::manifest::check(target, problems);
    }
}

fn check_templates(target: &Target, problems: &mut Problems) {
    let config = &target.config;
    let phases = [
        ("setup", &config.setup),
        ("create", &config.create),
        ("deliver", &config.deliver),
        ("destroy", &config.destroy),
        ("teardown", &config.teardown),
    ];
    let outputs = phases.iter().flat_map(|(phase, steps)| {
        steps.iter().map(|HostStep { id, .. }| id.as_deref().unwrap_or(phase))
    });
    let known: Vec<_> = NAMES.iter().copied().chain(outputs).collect();
    for (name, setting) in &target.posture {
        if !TEMPLATED.contains(name)
            && !keys::find(name)
                .is_some_and(|key| matches!(key.kind, Kind::Command | Kind::Steps | Kind::Hooks))
        {
            continue;
        }
        for template in texts(&setting.value) {
            let names = expand::names_in_template(template).map_err(|error| {
                Problem::at(&setting.origin, format!("this template cannot be read: {error}"))
            });
            let names: std::collections::BTreeSet<_> =
                problems.take(names).into_iter().flatten().collect();
            for used in names
                .iter()
                .filter_map(|path| path.split('.').next())
                .filter(|used| !known.contains(used) && !expand::is_built_in(used))
            {
                problems.add(
                    Problem::at(
                        &setting.origin,
                        format!("`{used}` is not a name that a target's template can use"),
                    )
                    .suggest(used, &known),
                );
            }
        }
    }
}

fn texts(value: &Json) -> Vec<&str> {
    match value {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(texts).collect(),
        Json::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "capture")
            .flat_map(|(_, value)| texts(value))
            .collect(),
        _ => Vec::new(),
    }
}
