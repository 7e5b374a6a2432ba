//! Reads the settings of a posture, and checks that together they make sense.

use serde_json::{Map, Value as Json};

use super::canonical::canonical;
use super::document::{Entry, Node, unknown_key};
use super::problem::{Problem, Problems};
use super::{paths, values};
use crate::expand;
use crate::model::config::{AGENT, Backend, HostStep};
use crate::model::keys::{self, Key, Kind};
use crate::model::posture::{Posture, Setting, value};
use crate::model::settings::endpoint_host;
use crate::model::target::Target;

/// The keys whose `{{ }}` is expanded when the row runs, besides commands.
#[rustfmt::skip]
const TEMPLATED: &[&str] = &[
    "volumes", "environment", "working_dir", "must_reach", "must_write", "probe_path", "requires",
    "must_not_read", "must_not_write", "must_not_reach",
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
            let message = format!("`{}` is set twice", key.name);
            problems.add(Problem::at(&entry.origin, message).fix("keep one of the two spellings"));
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
                let problem = node.problem(format!("`{name}` is empty"));
                return Err(problem.fix("give it a value, or leave it out"));
            }
            text.into()
        }
        _ => canonical(key.kind, node)?,
    };
    Ok(Setting { value, origin: node.origin.clone() })
}

pub fn check(target: &Target, problems: &mut Problems) {
    let (config, posture) = (&target.config, &target.posture);
    let backend: Backend = value(posture, "backend");
    let mut refuse = |name: &str, message: &str, fix: &str| {
        let origin = posture.get(name).map_or(&target.origin, |setting| &setting.origin);
        problems.add(Problem::at(origin, message).fix(fix))
    };
    for Key { name, backends, .. } in posture.keys().filter_map(|name| keys::find(name)) {
        if !backends.contains(&backend) {
            let (used, key) = (backend.name(), &target.key);
            let message =
                format!("`{name}` means nothing to the {used} backend, which `{key}` uses");
            let fix = format!("remove it, or set backend = \"{}\"", backends[0].name());
            refuse(name, &message, &fix);
        }
    }
    if posture.contains_key(AGENT) {
        let shaping = keys::SANDBOX.iter().filter(|key| key.backends.contains(&backend));
        for name in shaping
            .map(|key| key.name)
            .filter(|it| *it != "environment" && posture.contains_key(it))
        {
            refuse(name, &format!("`{name}` means nothing to a coding agent's row"), "remove it");
        }
    } else if backend == Backend::Command && !posture.contains_key("command") {
        let fix = "add the wrapper, such as: command = [\"bwrap\", \"--unshare-all\", \"…\"]";
        refuse("backend", "the command backend needs a `command`", fix);
    }
    if backend == Backend::Sourced && config.source.is_empty() {
        refuse("backend", "a sourced row needs its `source`", "add: source = \"https://…\"");
    }
    if posture.contains_key("network") && !value::<Map<_, _>>(posture, "networks").is_empty() {
        refuse("networks", "`network` and `networks` cannot both be set", "keep one of the two");
    }
    let shapes =
        |name: &&str| !["container", "engine"].contains(name) && posture.contains_key(name);
    if posture.contains_key("container") {
        for name in keys::SANDBOX.iter().map(|key| key.name).filter(shapes) {
            let message =
                format!("`{name}` cannot be applied to a container that is already running");
            refuse(name, &message, "remove it, or remove `container`");
        }
    }
    for (name, endpoints) in
        [("must_reach", &config.must_reach), ("must_not_reach", &config.must_not_reach)]
    {
        let written = endpoints.iter().filter(|text| !expand::is_template(text));
        for endpoint in written.filter(|text| endpoint_host(text).is_none()) {
            let fix = "write it as HOST:PORT, or as an http:// or https:// URL";
            refuse(name, &format!("`{endpoint}` is not an endpoint"), fix);
        }
    }
    for (name, paths) in
        [("must_not_read", &config.must_not_read), ("must_not_write", &config.must_not_write)]
    {
        for path in paths.iter().filter(|text| !expand::is_template(text)) {
            if path.trim().is_empty() || path.trim() != path {
                refuse(
                    name,
                    &format!("`{path}` is empty, or has a space at one end"),
                    "write the path alone",
                );
            } else if path.starts_with('!')
                || path.split_once('{').is_some_and(|(_, rest)| rest.contains(','))
            {
                refuse(
                    name,
                    &format!("`{path}` is not a glob that matrix knows"),
                    "use `*`, `**`, `?` and `[…]`, with an entry for each alternative",
                );
            }
        }
    }
    check_templates(posture, problems);
    if backend == Backend::Kubernetes {
        super::manifest::check(target, problems);
    }
}

fn check_templates(posture: &Posture, problems: &mut Problems) {
    let mut known: Vec<_> = NAMES.iter().copied().map(String::from).collect();
    for phase in ["setup", "create", "deliver", "destroy", "teardown"] {
        let steps: Vec<HostStep> = value(posture, phase);
        known.extend(steps.into_iter().map(|step| step.id.unwrap_or(phase.into())));
    }
    let is_known = |used: &str| known.iter().any(|name| name == used) || expand::is_built_in(used);
    let runs = |key: &Key| matches!(key.kind, Kind::Command | Kind::Steps | Kind::Hooks);
    let is_templated = |name| TEMPLATED.contains(&name) || keys::find(name).is_some_and(runs);
    for (_, Setting { value, origin }) in posture.iter().filter(|(name, _)| is_templated(name)) {
        let unreadable = |why| Problem::at(origin, format!("this template cannot be read: {why}"));
        for template in texts(value) {
            let names = problems.take(expand::names_in_template(template).map_err(unreadable));
            let names: std::collections::BTreeSet<_> = names.into_iter().flatten().collect();
            let roots = names.iter().filter_map(|path| path.split('.').next());
            for used in roots.filter(|used| !is_known(used)) {
                let message = format!("`{used}` is not a name that a target's template can use");
                problems.add(Problem::at(origin, message).suggest(used, &known));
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
