//! A posture's settings as plain types, for everything past `load` to read.
//! Each field is the key of the same name in `keys.rs`.

mod agent;
mod command;
mod container;
mod import;
mod pod;
mod resources;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::posture::{Posture, typed, value};
pub use agent::{
    AGENT, Agent, AgentConfig, AgentDefinition, AgentSetting, BROKEN_SETTINGS, Dialect, Regex,
    Route, Tool,
};
pub use command::{Command, Host, HostStep, WrapperConfig, WrapperOptions};
pub use container::{ContainerConfig, Import, RunningContainer, Service};
pub use import::{
    Build, Condition, Devcontainer, File, IMPORT, Imported, LIFECYCLE, NamedVolume, WrittenMount,
};
pub use pod::{ClusterAccess, PodConfig, RunningPod};
pub use resources::{Device, Network, PODMAN_MOUNT_OPTIONS, Pool, Ulimit, Volume, VolumeType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Docker,
    Command,
    Kubernetes,
    Sourced,
}

impl Backend {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What every target has, and its sandbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub label: Option<String>,
    pub notes: String,
    pub technology: String,
    pub order: Option<i64>,
    pub description: String,
    pub source: Vec<String>,
    pub optional: bool,
    pub install: Option<String>,
    pub requires: Vec<String>,
    pub attempts: Option<Vec<String>>,
    pub opt_in: Vec<String>,
    pub timeout: Option<f64>,
    pub must_reach: Vec<String>,
    pub must_write: Vec<String>,
    pub must_not_read: Vec<String>,
    pub must_not_write: Vec<String>,
    pub must_not_reach: Vec<String>,
    pub setup: Vec<HostStep>,
    pub teardown: Vec<HostStep>,
    pub ready: Option<Command>,
    pub hooks: IndexMap<String, Command>,
    #[serde(flatten, skip_deserializing)]
    pub sandbox: SandboxKind,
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
    /// There is nothing to start.
    #[default]
    #[serde(rename = "sourced")]
    Sourced,
}

impl Config {
    /// What does not fit the kind of sandbox is left out. `load::posture::check` refuses it.
    pub fn of(posture: &Posture) -> Self {
        let sandbox = match (value(posture, "backend"), posture.contains_key("container")) {
            (Backend::Docker, false) => SandboxKind::Container(typed(posture)),
            (Backend::Docker, true) => SandboxKind::RunningContainer(typed(posture)),
            (Backend::Kubernetes, false) => SandboxKind::Pod(typed(posture)),
            (Backend::Kubernetes, true) => SandboxKind::RunningPod(typed(posture)),
            (Backend::Command, _) if posture.contains_key(AGENT) => {
                SandboxKind::Agent(typed(posture))
            }
            (Backend::Command, _) if posture.contains_key("command") => {
                SandboxKind::Wrapper(typed(posture))
            }
            (Backend::Command | Backend::Sourced, _) => SandboxKind::Sourced,
        };
        Self { sandbox, ..typed(posture) }
    }

    pub fn backend(&self) -> Backend {
        match self.sandbox {
            SandboxKind::Container(_) | SandboxKind::RunningContainer(_) => Backend::Docker,
            SandboxKind::Pod(_) | SandboxKind::RunningPod(_) => Backend::Kubernetes,
            SandboxKind::Wrapper(_) | SandboxKind::Agent(_) => Backend::Command,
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
        if let SandboxKind::Agent(its) = &self.sandbox { Some(&its.agent) } else { None }
    }

    pub fn engine(&self) -> Option<&str> {
        match &self.sandbox {
            SandboxKind::Container(container) => container.engine.as_deref(),
            SandboxKind::RunningContainer(running) => running.engine.as_deref(),
            _ => None,
        }
    }
}
