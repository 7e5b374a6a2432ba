//! The table `[settings]` of a file of agents/: where an agent's settings lie, and what becomes of
//! each. A key is copied, or harmless, or else untried and locked.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::agent_file::{Regex, Route};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingRules {
    /// A later one wins.
    pub layers: Vec<String>,
    /// Those of them that are also read in each folder from the repository's top down.
    #[serde(default)]
    pub above: Vec<String>,
    /// A later layer's list adds to an earlier one's, and does not replace it.
    #[serde(default)]
    pub lists_add_up: bool,
    /// The base of a project's file is the folder that it lies in, and not the project.
    #[serde(default)]
    pub paths_start_beside_the_file: bool,
    pub own_folder: Option<OwnFolder>,
    /// What the user's own file is taken to say unless it says otherwise, as a template of TOML.
    #[serde(default)]
    pub assumed: String,
    #[serde(default)]
    pub companions: Vec<Companion>,
    #[serde(default)]
    pub unread: Vec<String>,
    /// Files of the workspace that the host obeys, if they are there.
    #[serde(default)]
    pub obeyed: Vec<String>,

    // In these dotted globs of keys, the longest one that matches decides.
    pub copy: Vec<String>,
    /// Also copied, but unknown to version 1 of the lock.
    #[serde(default)]
    pub copy_too: Vec<String>,
    /// By the reason why they are.
    #[serde(default)]
    pub harmless: IndexMap<String, Vec<String>>,
    #[serde(default)]
    pub untried: Vec<UntriedKeys>,
    /// Each is an MCP server.
    #[serde(default)]
    pub servers: Vec<String>,
    /// Each is a variable that commands get.
    #[serde(default)]
    pub variables: Vec<String>,

    // These match `KEY = VALUE`.
    pub sandbox_on: Regex,
    pub sandbox_off: Regex,
    /// With it, the agent is expected to offer no shell tool.
    pub no_shell: Option<Regex>,
    /// With `neutral`, all that version 1 of the lock goes by.
    pub guards: Vec<Regex>,
    pub neutral: Vec<Regex>,
    #[serde(default)]
    pub lock: LockRules,
    #[serde(default)]
    pub grants: IndexMap<Route, Vec<Regex>>,
    #[serde(default)]
    pub denials: IndexMap<Route, Vec<Regex>>,
    #[serde(default)]
    pub commands: CommandRules,
    /// With one of these, it may still refuse a witness for not being a public host.
    #[serde(default)]
    pub proxy_passes_any_host: Vec<Regex>,
    /// With one of these, the proxy puts no host to anybody.
    #[serde(default)]
    pub proxy_never_asks: Vec<Regex>,
    #[serde(default)]
    pub notes: IndexMap<Regex, String>,
    pub profiles: Option<Profiles>,
    pub check: Option<SettingCheck>,
}

/// Where the agent keeps the user's settings and login. It is given an empty one.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnFolder {
    pub path: String,
    /// It moves the folder.
    pub variable: String,
    /// The files in it for which decoys stand.
    pub logins: Vec<String>,
}

/// Further files that the agent reads.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Companion {
    /// Globs. Those of the project are looked for from the repository's top down.
    pub files: Vec<String>,
    #[serde(flatten)]
    pub holds: Holds,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    /// Keys like those of a layer, of which none is copied. The text says what the file is.
    Keys(String),
    /// Markdown, in whose front matter the keys that match give it powers.
    FrontMatter(Regex),
    /// Calls of the function of this name, each of which rules on a command.
    Calls(String),
}

/// Keys that cannot be given to the measured agent.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UntriedKeys {
    pub keys: Vec<String>,
    /// What such a key does, and that it was left out.
    pub note: String,
    /// Its value holds commands that run on the host.
    #[serde(default)]
    pub runs: bool,
    /// It may answer in a person's place, for the tools that its `matcher` names or else for all.
    #[serde(default)]
    pub decides: bool,
    /// It may forbid a call, so that losing it is drift.
    #[serde(default)]
    pub guards: bool,
    /// A setting with which it decides nothing.
    pub unless: Option<Regex>,
    pub settle: Option<String>,
}

/// How version 2 of the lock holds a copied setting. The first list that matches decides, and with
/// none any change is drift.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LockRules {
    /// The guards that a setting amounts to. A stricter one lists those of the milder ones too.
    pub implies: IndexMap<Regex, Vec<String>>,
    pub guards: Vec<Regex>,
    pub neutral: Vec<Regex>,
    pub grants: Vec<Regex>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandRules {
    /// The command runs unasked, so it may get to leave the sandbox.
    pub allowed: Vec<Regex>,
    /// The command runs outside the sandbox, if it runs.
    pub excluded: Vec<Regex>,
    /// Commands that the agent may run unasked with no rule.
    pub unasked: Vec<String>,
    /// Those for which the agent's shell has functions of its own.
    pub built_in: Vec<String>,
}

/// Named sets of settings, of which only the chosen one and those that it extends are in force.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profiles {
    pub table: String,
    pub chosen_by: String,
    pub extends: String,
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
