//! A coding agent, with what the user's files say about it.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::agent_file::{AgentDefinition, Regex, Route};
use crate::model::origin::{Origin, Source};

/// Stands for a file that the agent throws away, and whose hooks may be hard to take out.
pub const BROKEN_SETTINGS: &str = "{ \"broken";

/// The name, among what is untried, of the hosts that a wildcard lets through its proxy.
pub const PUBLIC_HOSTS: &str = "public hosts";

#[derive(Clone, Debug, Serialize)]
pub struct AgentConfig {
    pub agent: Agent,
    pub environment: IndexMap<String, Option<String>>,
}

/// What `from` asks for.
#[derive(Clone, Debug, Default)]
pub struct AgentRequest {
    pub files: Vec<PathBuf>,
    /// The agent's other layers are not read.
    pub only: bool,
    /// The user's own files, and those that git ignores, are not read.
    pub without_personal: bool,
    /// Those with which the user starts it.
    pub arguments: Vec<String>,
    /// It is read in place of the file at its path.
    pub edited: Option<Arc<Source>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Agent {
    pub name: String,
    #[serde(skip)]
    pub definition: AgentDefinition,
    #[serde(skip)]
    pub request: AgentRequest,
    /// Of the request.
    #[serde(skip)]
    pub origin: Origin,
    /// The folder in which it is started.
    pub workspace: PathBuf,
    /// The top of the repository, or else the workspace.
    pub repository: PathBuf,
    /// The same, or for a linked work tree the main one, of which agents read some things too.
    pub checkout: PathBuf,
    /// Where the user has moved the folder of its settings, if anywhere.
    pub moved_folder: Option<PathBuf>,
    /// Every place from which it may read settings.
    pub layers: IndexMap<PathBuf, Layer>,
    /// Other files that it is given in place of the user's.
    pub companions: IndexMap<PathBuf, String>,
    pub flags: Flags,
    pub settings: Vec<AgentSetting>,
    pub paths: Vec<PathRule>,
    pub commands: Vec<CommandRule>,
    #[serde(skip)]
    pub deciders: Vec<Decider>,
    /// The scripts that its hooks and servers run, and other files that the host obeys.
    pub obeyed: Vec<PathBuf>,
    /// The variables named like credentials that the user's shell exports when it starts, by file.
    pub exported: IndexMap<PathBuf, Vec<String>>,
    /// Where those are exported, and where the settings set such a one. The last key is its name.
    #[serde(skip)]
    pub secret_variables: Vec<AgentSetting>,
    pub asks_for_sandbox: bool,
    pub notes: Vec<String>,
}

impl Agent {
    pub fn in_force(&self) -> impl DoubleEndedIterator<Item = &AgentSetting> {
        self.settings.iter().filter(|setting| setting.is_in_force)
    }

    /// That of the user's own file.
    pub fn personal_layer(&self) -> Option<&Layer> {
        self.layers.values().rfind(|layer| layer.name.starts_with('~'))
    }

    pub fn has(&self, pattern: &Regex) -> bool {
        self.in_force().any(|setting| pattern.matches(&setting.text()))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Layer {
    /// As the agent's file of agents/ has it.
    pub name: String,
    /// What the agent is given. None where it is to find no file.
    pub text: Option<String>,
    /// The shape of what is not copied, for `SettingCheck`.
    pub outline: Option<String>,
    /// The file that was read for it.
    #[serde(skip)]
    pub source: Option<Arc<Source>>,
}

/// What the user's flags come to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Flags {
    /// Those that the agent is given as they are.
    pub words: Vec<String>,
    pub settings: serde_json::Map<String, Value>,
    /// Further folders of the workspace.
    pub workspaces: Vec<PathBuf>,
}

/// A list gives one for each of its items.
#[derive(Clone, Debug, Serialize)]
pub struct AgentSetting {
    /// From the top of the file down.
    pub keys: Vec<String>,
    pub value: String,
    /// If not, `value` is JSON.
    #[serde(skip)]
    pub is_text: bool,
    pub is_item: bool,
    /// No later layer replaces it, and it is in no profile that was not chosen.
    pub is_in_force: bool,
    pub is_in_lock_1: bool,
    /// The folder from which some of its paths start.
    pub base: PathBuf,
    #[serde(skip)]
    pub origin: Origin,
    #[serde(skip)]
    pub written_as: WrittenAs,
}

#[derive(Clone, Debug)]
pub enum WrittenAs {
    /// In a document of JSON or TOML.
    Key,
    /// A call or a command of a script, whose name is the first of the setting's keys.
    Statement,
    /// These words on the agent's command line.
    Flag(String),
}

impl AgentSetting {
    /// `KEY = VALUE`, which is what the patterns in agents/ match, and what the lock holds.
    pub fn text(&self) -> String {
        format!("{} = {}", self.keys.join("."), self.value)
    }
}

/// A setting that grants or denies a path.
#[derive(Clone, Debug, Serialize)]
pub struct PathRule {
    pub setting: AgentSetting,
    pub route: Route,
    pub is_denial: bool,
    pub glob: PathBuf,
}

/// A setting that allows a command, takes it out of the sandbox, or does both.
#[derive(Clone, Debug, Serialize)]
pub struct CommandRule {
    pub setting: AgentSetting,
    /// `*` stands for any words.
    pub pattern: String,
    pub is_allowed: bool,
    pub is_exclusion: bool,
}

/// Something untried, such as a hook, that may answer in a person's place.
#[derive(Clone, Debug)]
pub struct Decider {
    /// Of its entry in the ledger.
    pub name: String,
    pub questions: Questions,
    /// A setting with which it decides nothing.
    pub unless: Option<Regex>,
}

#[derive(Clone, Debug)]
pub enum Questions {
    All,
    /// About a call of a tool with such a name.
    OfTools(Regex),
    OfTheProxy,
}
