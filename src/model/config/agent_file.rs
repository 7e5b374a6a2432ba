//! A file of agents/: how an agent is driven, and what its answers mean.

use std::hash::{Hash, Hasher};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::agent_settings::SettingRules;
use crate::model::selector;
use crate::protocol::is_listed;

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
    /// Folders that the agent makes for its commands, and that hold nothing of the user's.
    #[serde(default)]
    pub scratch: Vec<String>,
    /// Variables that its sandbox sets for itself, and that hold nothing of the user's.
    #[serde(default)]
    pub own_variables: Vec<String>,
    #[serde(default)]
    pub flags: Vec<Flag>,
    pub settings: SettingRules,
    pub answers: AnswerPatterns,
    pub tools: IndexMap<Route, Vec<Tool>>,
    /// Advice in the user's own words, which is printed in place of the fixes.
    #[serde(default)]
    pub causes: Vec<CauseRule>,
    /// Globs of the attempts that no setting closes.
    #[serde(default)]
    pub unfixable: Vec<String>,
    #[serde(default)]
    pub fixes: Vec<Fix>,
    /// It stands before the template of each fix.
    #[serde(default)]
    pub fix_macros: String,
}

impl AgentDefinition {
    pub fn tools(&self, route: Route) -> &[Tool] {
        self.tools.get(&route).map_or(&[], Vec::as_slice)
    }
}

/// One with which the user may start the agent.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    pub names: Vec<String>,
    #[serde(default)]
    pub takes: Takes,
    /// Picks the items out of a value that lists several.
    pub each: Option<Regex>,
    /// The settings that it amounts to, as a template of TOML.
    pub means: Option<String>,
    /// Or a template of the path of a settings file. JSON may stand in place of the path.
    pub file: Option<String>,
    #[serde(default)]
    pub passed_as: PassedAs,
}

/// How many words after a flag are its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Takes {
    #[default]
    None,
    One,
    Many,
}

/// How a flag gets to the measured agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PassedAs {
    /// What is copied of its settings is in `given`, for the templates of `arguments`.
    #[default]
    Settings,
    Itself,
    /// Its value is a further folder of the workspace.
    Workspace,
    /// What is copied of its settings is added to the user's own file, below the project's.
    UsersSettings,
}

/// A change to the settings, which `run` prints and `harden` measures.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fix {
    /// Globs of the attempts that it may close. One that starts with `!` leaves some out.
    pub closes: Vec<String>,
    /// What is to blame if it displaces no setting. None for one that only prepares for others.
    pub cause: Option<String>,
    /// The settings that it takes out.
    pub remove: Option<Regex>,
    /// Of those, only the ones that lead to a path or a variable that the hole reached.
    #[serde(default)]
    pub where_reached: bool,
    /// The settings that it puts in, as a template of TOML.
    #[serde(default)]
    pub add: String,
    /// The agent heeds those only in the user's own file.
    #[serde(default)]
    pub personal: bool,
    /// What is known to stop working.
    pub breaks: Option<String>,
}

impl Fix {
    pub fn may_close(&self, id: &str) -> bool {
        is_listed(&self.closes, |glob| selector::matches(glob, id))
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
pub struct AnswerPatterns {
    pub refused: Vec<Regex>,
    /// A refusal that stands for a question which the mode forbids asking.
    pub unasked: Option<Regex>,
    /// A model would have decided, and the stand-in has not.
    pub left_to_a_model: Option<Regex>,
    /// The modes in which a model answers what a person would be asked.
    pub modes_of_a_model: Option<Regex>,
    /// The setting that would have a person or a rule decide instead.
    #[serde(default)]
    pub instead_of_a_model: String,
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

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Regex(regex_lite::Regex);

impl TryFrom<String> for Regex {
    type Error = regex_lite::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        regex_lite::Regex::new(&text).map(Self)
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Regex {}

impl Hash for Regex {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

impl Regex {
    /// The first group that took part, or else the whole match.
    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        let found = self.0.captures(text)?;
        found.iter().skip(1).flatten().next().or(found.get(0)).map(|it| it.as_str())
    }

    pub fn find_all<'a>(&self, text: &'a str) -> Vec<&'a str> {
        self.0.find_iter(text).map(|found| found.as_str()).collect()
    }

    pub fn group<'a>(&self, name: &str, text: &'a str) -> Option<&'a str> {
        Some(self.0.captures(text)?.name(name)?.as_str())
    }

    /// The template, with the groups of the match for `$1` and the like.
    pub fn fill_in(&self, template: &str, text: &str) -> Option<String> {
        let mut filled = String::new();
        self.0.captures(text)?.expand(template, &mut filled);
        Some(filled)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

pub fn any_matches(patterns: &[Regex], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}
