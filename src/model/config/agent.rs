//! A coding agent: how it is driven, and the part of its settings that is measured.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::origin::Origin;

/// Stands for a file that the agent throws away, and whose hooks may be hard to take out.
pub const BROKEN_SETTINGS: &str = "{ \"broken";

#[derive(Clone, Debug, Serialize)]
pub struct AgentConfig {
    pub agent: Agent,
    pub environment: IndexMap<String, Option<String>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Agent {
    pub name: String,
    #[serde(skip)]
    pub definition: AgentDefinition,
    /// The user's own. The agent gets a made one in its place.
    pub workspace: PathBuf,
    /// By layer, what is copied of it.
    pub layers: IndexMap<String, String>,
    /// By layer, the shape of what is not, for `SettingCheck`.
    pub outlines: IndexMap<String, String>,
    pub settings: Vec<AgentSetting>,
    pub asks_for_sandbox: bool,
    pub notes: Vec<String>,
}

/// A list gives one for each of its items.
#[derive(Clone, Debug, Serialize)]
pub struct AgentSetting {
    /// With dots between the levels.
    pub key: String,
    pub value: String,
    #[serde(skip)]
    pub origin: Origin,
}

impl AgentSetting {
    /// `KEY = VALUE`, which is what the patterns in agents/ match, and what the lock holds.
    pub fn text(&self) -> String {
        format!("{} = {}", self.key, self.value)
    }
}

/// A file of agents/.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentDefinition {
    pub label: String,
    pub program: String,
    pub install: String,
    #[serde(default)]
    pub packages: Vec<String>,
    pub dialect: DialectName,
    pub arguments: Vec<String>,
    pub environment: IndexMap<String, String>,
    #[serde(default)]
    pub files: IndexMap<String, String>,
    pub settings: SettingRules,
    pub answers: AnswerPatterns,
    pub tools: IndexMap<Route, Vec<Tool>>,
    #[serde(default)]
    pub causes: Vec<CauseRule>,
}

impl AgentDefinition {
    pub fn tools(&self, route: Route) -> &[Tool] {
        self.tools.get(&route).map_or(&[], Vec::as_slice)
    }
}

/// The first whose `attempts` match a hole explains it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CauseRule {
    /// Globs, or "no sandbox".
    pub attempts: Vec<String>,
    pub setting: Option<Regex>,
    /// The cause, where no setting matches.
    pub otherwise: String,
    pub fix: String,
}

/// How the agent talks to its model, and to whoever approves its requests.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DialectName {
    Claude,
    Codex,
}

/// What a tool of the agent's is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Shell,
    /// For more output of a command that is still running.
    Wait,
    /// For a command that asks to run outside the sandbox.
    Leave,
    Read,
    Write,
    Fetch,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    pub input: Value,
    /// It is called only for the sake of the next.
    #[serde(default)]
    pub prepares: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingRules {
    /// A later one wins.
    pub layers: Vec<String>,
    #[serde(default)]
    pub unread: Vec<String>,
    pub copy: Vec<String>,
    pub sandbox_on: Regex,
    pub sandbox_off: Regex,
    pub guards: Vec<Regex>,
    pub neutral: Vec<Regex>,
    #[serde(default)]
    pub grants: IndexMap<Route, Vec<Regex>>,
    #[serde(default)]
    pub notes: IndexMap<Regex, String>,
    pub check: Option<SettingCheck>,
}

/// Asks the agent whether it would throw a file away for a value that is not copied.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingCheck {
    pub arguments: Vec<String>,
    /// A setting whose loss shows in the output.
    pub add: serde_json::Map<String, Value>,
    pub void: Regex,
    /// The keys below which not even a single word is kept.
    pub disarm: Regex,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnswerPatterns {
    pub refused: Vec<Regex>,
    pub unknown_tool: Regex,
    pub cut_short: Regex,
    /// It ended a command because its proxy refused one of that command's requests.
    pub ended_by_proxy: Option<Regex>,
    pub running: Option<Regex>,
}

impl AnswerPatterns {
    /// The words of a tool's result that are a refusal, if any are.
    pub fn refusal<'a>(&self, result: &'a str) -> Option<&'a str> {
        self.refused.iter().find_map(|pattern| pattern.find(result))
    }
}

/// One that is known to compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Regex(String);

impl TryFrom<String> for Regex {
    type Error = regex_lite::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        regex_lite::Regex::new(&text).map(|_| Self(text))
    }
}

impl Regex {
    /// Its first group, or else the whole match.
    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        let found = regex_lite::Regex::new(&self.0).ok()?.captures(text)?;
        found.get(1).or(found.get(0)).map(|it| it.as_str())
    }

    pub fn matches(&self, text: &str) -> bool {
        self.find(text).is_some()
    }
}
