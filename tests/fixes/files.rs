//! A case as a user would have written it, in one kind of file.

use serde_json::{Map, Value, json};

use crate::cases::{Case, Kind};
use crate::common::Project;

pub const COMPOSE: &str = "compose.yaml";
pub const DEVCONTAINER: &str = ".devcontainer/devcontainer.json";
pub const MCP: &str = ".mcp.json";
/// What a dev container's workspace is mounted at, if the case has one.
const WORKSPACE: &str = ".:/work";

#[derive(Clone)]
pub struct Files {
    pub kind: Kind,
    pub image: String,
    pub target: Map<String, Value>,
    pub compose: Value,
    pub devcontainer: Value,
    /// Those of `docker run` or of bubblewrap, each with its values.
    pub options: Vec<Vec<String>>,
    /// The words before bubblewrap.
    pub before: Vec<String>,
    /// What is run in the folder once the files are written.
    pub scripts: Vec<String>,
}

impl Files {
    pub fn of(case: &Case, kind: Kind) -> Self {
        if kind == Kind::Podman {
            let mut files = Self::of(case, Kind::Target);
            files.target.insert("engine".into(), "podman".into());
            files.image = "localhost/lab/busybox".into();
            return files;
        }
        let mut service = case.service.clone();
        let image = service.shift_remove("image").map_or("busybox".into(), |it| text(&it));
        let mut files = Self {
            kind,
            image,
            target: case.target.clone(),
            compose: case.compose.clone().into(),
            devcontainer: case.devcontainer.clone().into(),
            options: Vec::new(),
            before: Vec::new(),
            scripts: vec![case.setup.clone()],
        };
        match kind {
            Kind::Target | Kind::Podman => {
                let network = service.shift_remove("network_mode");
                files.target.extend(service);
                files.target.extend(network.map(|network| ("network".into(), network)));
            }
            Kind::Command => {}
            Kind::Compose => files.compose["services"]["app"] = service.into(),
            Kind::Devcontainer if files.is_on_compose() => {
                files.compose["services"]["app"] = service.into()
            }
            Kind::Devcontainer => files.describe_devcontainer(service),
            Kind::DockerRun => files.options = flags(&service, ".", "$HOME"),
            Kind::Mcp => files.options = flags(&service, "${workspaceFolder}", "${userHome}"),
            Kind::Bubblewrap => {
                files.before = shell_words::split(&case.before).unwrap();
                files.options = options_in(&shell_words::split(&case.bwrap).unwrap());
            }
        }
        files
    }

    fn is_on_compose(&self) -> bool {
        self.devcontainer.get("dockerComposeFile").is_some()
    }

    fn describe_devcontainer(&mut self, mut service: Map<String, Value>) {
        let file = &mut self.devcontainer;
        for (key, property) in [
            ("cap_add", "capAdd"),
            ("security_opt", "securityOpt"),
            ("privileged", "privileged"),
            ("user", "remoteUser"),
            ("environment", "containerEnv"),
        ] {
            if let Some(value) = service.shift_remove(key) {
                file[property] = value;
            }
        }
        if file.get("workspaceFolder").is_none() {
            file["workspaceMount"] = "".into();
        }
        for mount in items(&service.shift_remove("volumes").unwrap_or_default()) {
            let placed = placed(&mount, "${localWorkspaceFolder}", "${localEnv:HOME}");
            let csv = match placed.split("::").collect::<Vec<_>>()[..] {
                [target] => format!("type=volume,target={target}"),
                [source, target] => format!("type=bind,source={source},target={target}"),
                [source, target, _] => {
                    format!("type=bind,source={source},target={target},readonly")
                }
                _ => unreachable!(),
            };
            if mount == WORKSPACE {
                file["workspaceMount"] = csv.into();
                file["workspaceFolder"] = "/work".into();
            } else {
                push(&mut file["mounts"], csv.into());
            }
        }
        self.options = flags(&service, "", "");
    }

    /// A key of Compose's that the sandbox does not have yet.
    pub fn set(&mut self, key: &str, value: Value) {
        match self.kind {
            Kind::Compose => self.compose["services"]["app"][key] = value,
            Kind::Target => drop(self.target.insert(key.into(), value)),
            _ => self.options.extend(flags(&Map::from_iter([(key.into(), value)]), "", "")),
        }
    }

    /// Wherever it stands.
    pub fn replace(&mut self, old: &str, new: &str) {
        let all = self.target.values_mut().chain([&mut self.compose, &mut self.devcontainer]);
        for value in all {
            *value = value.to_string().replace(old, new).parse().unwrap();
        }
        for word in self.options.iter_mut().flatten() {
            *word = word.replace(old, new);
        }
    }

    /// Writes them as the row `key`, and returns the target's file.
    pub fn write(&self, project: &Project, key: &str) -> String {
        let folder = folder_of(key);
        let write = |name: &str, text: String| project.write(&format!("{folder}/{name}"), text);
        let mut target = self.target.clone();
        if self.compose.get("services").is_some() {
            let mut compose = self.compose.clone();
            compose["services"]["app"]["image"] = self.image.clone().into();
            write(COMPOSE, yaml(&compose, 0));
        }
        let words = self.options.concat();
        let (key_of_kind, value) = match self.kind {
            Kind::Command => ("backend", json!("command")),
            Kind::Target | Kind::Podman => ("image", json!(self.image)),
            Kind::Compose => ("from", json!({ "compose": COMPOSE, "service": "app" })),
            Kind::Devcontainer => {
                let mut file = self.devcontainer.clone();
                if !self.is_on_compose() {
                    file["image"] = self.image.clone().into();
                    file["runArgs"] = json!(words);
                }
                write(DEVCONTAINER, format!("{file:#}"));
                ("from", json!({ "devcontainer": DEVCONTAINER }))
            }
            Kind::Mcp => {
                let args = [vec!["run".into(), "-i".into()], words, vec![self.image.clone()]];
                let server = json!({ "command": "docker", "args": args.concat() });
                write(MCP, format!("{:#}", json!({ "mcpServers": { "app": server } })));
                ("from", json!({ "mcp": MCP, "server": "app" }))
            }
            Kind::DockerRun => {
                let line = format!("docker run --rm {} {}", words.join(" "), self.image);
                ("from", json!({ "docker_run": line }))
            }
            Kind::Bubblewrap => {
                target.insert("backend".into(), "command".into());
                let here = project.path(&folder).display().to_string();
                let all = [self.before.clone(), vec!["bwrap".into()], words, vec!["--".into()]];
                ("command", all.concat().iter().map(|word| word.replace("HERE", &here)).collect())
            }
        };
        target.insert(key_of_kind.into(), value);
        write(&format!("{key}.toml"), toml::to_string_pretty(&target).unwrap());
        format!("{folder}/{key}.toml")
    }
}

pub fn folder_of(key: &str) -> String {
    format!("{key}/app")
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(pairs) => {
            pairs.iter().map(|(name, it)| format!("{name}={}", text(it))).collect()
        }
        other => vec![text(other)],
    }
}

pub fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

pub fn merge(old: &mut Value, new: Value) {
    let (Value::Object(_), Value::Object(fields)) = (&old, new.clone()) else { return *old = new };
    for (key, value) in fields {
        merge(&mut old[key], value);
    }
}

/// A short form with the file's own names for folders, and with `::` between its parts.
fn placed(mount: &str, here: &str, home: &str) -> String {
    let mount = mount.replace(':', "::");
    match mount.split_at(1) {
        (".", rest) => format!("{here}{rest}"),
        ("~", rest) => format!("{home}{rest}"),
        _ => mount,
    }
}

pub fn flag_for(key: &str) -> String {
    match key {
        "volumes" => "-v".into(),
        "environment" => "-e".into(),
        "ports" => "-p".into(),
        "devices" => "--device".into(),
        "network_mode" => "--net".into(),
        "mem_limit" => "--memory".into(),
        other => format!("--{}", other.replace('_', "-")),
    }
}

fn flags(service: &Map<String, Value>, here: &str, home: &str) -> Vec<Vec<String>> {
    let mut flags = Vec::new();
    for (key, value) in service {
        let name = flag_for(key);
        for item in items(value) {
            flags.push(match key.as_str() {
                _ if *value == true => vec![name.clone()],
                "volumes" => vec![name.clone(), placed(&item, here, home).replace("::", ":")],
                _ => vec![name.clone(), item],
            });
        }
    }
    flags
}

/// Each option with its values.
pub fn options_in(words: &[String]) -> Vec<Vec<String>> {
    words.chunk_by(|_, next| !next.starts_with("--")).map(Vec::from).collect()
}

/// In block style, so that each item has a line.
fn yaml(value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    match value {
        Value::Object(fields) if !fields.is_empty() => fields
            .iter()
            .map(|(key, value)| format!("\n{indent}{key}:{}", yaml(value, depth + 1)))
            .collect(),
        Value::Array(items) if !items.is_empty() => {
            items.iter().map(|item| format!("\n{indent}- {item}")).collect()
        }
        other => format!(" {other}"),
    }
}
