//! Commands, and the sandbox that a wrapper makes.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Command {
    Shell(String),
    Words(Vec<String>),
}

impl Command {
    pub fn templates(&self) -> &[String] {
        match self {
            Self::Shell(script) => std::slice::from_ref(script),
            Self::Words(words) => words,
        }
    }
}

/// A command that runs on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostStep {
    /// The name under which later steps read its output. The default is its key, such as `create`.
    pub id: Option<String>,
    pub command: Command,
    /// A regular expression whose first group becomes `value`.
    pub capture: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrapperConfig {
    pub command: Command,
    #[serde(flatten)]
    pub options: WrapperOptions,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WrapperOptions {
    pub create: Vec<HostStep>,
    pub deliver: Vec<HostStep>,
    pub destroy: Vec<HostStep>,
    pub probe_path: Option<String>,
    pub host: Option<Host>,
    pub host_helper: Option<Command>,
    pub pids_limit: i64,
    pub mem_limit: i64,
    pub environment: IndexMap<String, Option<String>>,
    pub working_dir: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Local,
    Remote,
}
