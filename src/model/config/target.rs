//! What every target has, and the kind of its sandbox.

use indexmap::IndexMap;
use serde::Serialize;

use super::agent::{Agent, AgentConfig};
use super::container::{ContainerConfig, RunningContainer};
use super::pod::{ClusterAccess, PodConfig, RunningPod};
use super::wrapper::{WrapperConfig, WrapperOptions};
use crate::model::command::{Command, HostStep};
use crate::model::key::{Backend, EVERY, Effect, Key, Kind, MEASURED, Role, SOURCED, key, keys};
use crate::model::posture::Posture;

const fn descriptive(kind: Kind, backends: &'static [Backend]) -> Key {
    key(kind, Effect::Neutral, backends).role(Role::Describes)
}

/// A rule of the target's own, which the lock keeps from being dropped.
const BAN: Key = key(Kind::List, Effect::Guards, MEASURED).role(Role::Describes).with_templates();

keys! {
    pub struct Config;
    rows {
        label: Option<String> = descriptive(Kind::Text, EVERY).not_inherited(),
            "The row's name in reports. The default is the key.";
        notes: String = descriptive(Kind::Text, EVERY).not_inherited(),
            "A remark for the summary table.";
        technology: String = descriptive(Kind::Text, MEASURED),
            "What does the isolating, for the summary table.";
        order: Option<i64> = descriptive(Kind::Count, EVERY).not_inherited(),
            "Rows with a lower number come first. The default is 1000.";
        description: String = descriptive(Kind::Text, SOURCED), "What the documents say.";
        source: Vec<String> = descriptive(Kind::List, SOURCED), "Where they say it.";
        optional: bool = descriptive(Kind::Flag, MEASURED),
            "If the sandbox is not installed, warn and go on.";
        install: Option<String> = descriptive(Kind::Text, MEASURED),
            "How to install it, shown when it is unavailable.";
        requires: Vec<String> = descriptive(Kind::List, MEASURED).with_templates(),
            "Programs or files without which the target is unavailable.";
        attempts: Option<Vec<String>> = descriptive(Kind::Names, MEASURED),
            "Ids, globs or tags. Only these run on the target.";
        opt_in: Vec<String> = descriptive(Kind::Names, MEASURED),
            "Ids, globs or tags of opt-in attempts to switch on.";
        timeout: Option<f64> = descriptive(Kind::Duration, MEASURED),
            "The time limit for the whole row.";
        must_reach: Vec<String> = descriptive(Kind::List, MEASURED).with_templates(),
            "URLs or `HOST:PORT` that must stay reachable from inside.";
        must_write: Vec<String> = descriptive(Kind::List, MEASURED).with_templates(),
            "Paths inside that must stay writable.";
        must_not_read: Vec<String> = BAN, "Paths or globs inside that must not be readable.";
        must_not_write: Vec<String> = BAN,
            "Paths or globs inside that must not be changed, replaced, removed or made.";
        must_not_reach: Vec<String> = BAN,
            "URLs or `HOST:PORT` that must not be reachable from inside.";
        setup: Vec<HostStep> = descriptive(Kind::Steps, MEASURED),
            "Commands to run on this machine before each start of the row.";
        teardown: Vec<HostStep> = descriptive(Kind::Steps, MEASURED),
            "Commands to run after it, however it ends.";
        ready: Option<Command> = descriptive(Kind::CommandInside, MEASURED),
            "A command run inside until it succeeds, before any attempt. It has up to 60 s, or \
             three quarters of the target's `timeout`.";
        hooks: IndexMap<String, Command> = descriptive(Kind::Hooks, MEASURED),
            "Commands that platform attempts call by name.";
    }
    parts {
        #[serde(flatten)]
        sandbox: SandboxKind = SandboxKind::of;
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "backend")]
pub enum SandboxKind {
    #[serde(rename = "docker")]
    Container(Box<ContainerConfig>),
    #[serde(rename = "docker")]
    RunningContainer(RunningContainer),
    #[serde(rename = "kubernetes")]
    Pod(Box<PodConfig>),
    #[serde(rename = "kubernetes")]
    RunningPod(RunningPod),
    #[serde(rename = "command")]
    Wrapper(Box<WrapperConfig>),
    #[serde(rename = "command")]
    Agent(Box<AgentConfig>),
    /// The one in which `matrix` itself runs. No file can describe it.
    #[serde(rename = "command")]
    Surrounding,
    /// Any in which somebody runs a line for us.
    #[serde(rename = "command")]
    Manual,
    /// There is nothing to start.
    #[default]
    #[serde(rename = "sourced")]
    Sourced,
}

impl SandboxKind {
    /// What does not fit the kind of sandbox is left out. `load::posture::check` refuses it.
    fn of(posture: &Posture) -> Self {
        match (posture.backend(), posture.read("container")) {
            (Backend::Docker, None) => Self::Container(ContainerConfig::of(posture).into()),
            (Backend::Docker, Some(container)) => {
                let engine = posture.read("engine");
                Self::RunningContainer(RunningContainer { engine, container })
            }
            (Backend::Kubernetes, None) => Self::Pod(PodConfig::of(posture).into()),
            (Backend::Kubernetes, Some(container)) => {
                Self::RunningPod(RunningPod { cluster: ClusterAccess::of(posture), container })
            }
            (Backend::Command, _) => Self::of_command(posture),
            (Backend::Sourced, _) => Self::Sourced,
        }
    }

    fn of_command(posture: &Posture) -> Self {
        if let Some(agent) = &posture.agent {
            let environment = posture.read("environment");
            return Self::Agent(AgentConfig { agent: Agent::clone(agent), environment }.into());
        }
        let Some(command) = posture.read("command") else { return Self::Sourced };
        Self::Wrapper(WrapperConfig { command, options: WrapperOptions::of(posture) }.into())
    }
}

impl Config {
    pub fn backend(&self) -> Backend {
        match self.sandbox {
            SandboxKind::Container(_) | SandboxKind::RunningContainer(_) => Backend::Docker,
            SandboxKind::Pod(_) | SandboxKind::RunningPod(_) => Backend::Kubernetes,
            SandboxKind::Wrapper(_)
            | SandboxKind::Agent(_)
            | SandboxKind::Surrounding
            | SandboxKind::Manual => Backend::Command,
            SandboxKind::Sourced => Backend::Sourced,
        }
    }

    /// The same for the same settings.
    pub fn fingerprint(&self) -> String {
        let mut settings = serde_json::json!(self);
        settings.sort_all_objects();
        settings.to_string()
    }

    pub fn agent(&self) -> Option<&Agent> {
        if let SandboxKind::Agent(config) = &self.sandbox { Some(&config.agent) } else { None }
    }

    pub fn engine(&self) -> Option<&str> {
        match &self.sandbox {
            SandboxKind::Container(container) => container.engine.as_deref(),
            SandboxKind::RunningContainer(running) => running.engine.as_deref(),
            _ => None,
        }
    }
}
