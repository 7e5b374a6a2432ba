//! What was seen of one cell, before any rule is applied.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

pub type Facts = Map<String, Value>;

pub fn is_set(facts: &Facts, name: &str) -> bool {
    facts.get(name) == Some(&Value::Bool(true))
}

pub fn text<'a>(facts: &'a Facts, name: &str) -> &'a str {
    facts.get(name).and_then(Value::as_str).unwrap_or_default()
}

pub fn list<'a>(facts: &'a Facts, name: &str) -> Vec<&'a str> {
    facts
        .get(name)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

/// What the probe says of the kernel and the network stack that it runs on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub release: Option<String>,
    pub version: Option<String>,
    /// When the kernel's tick counter stood at zero.
    pub tick_origin_ms: Option<i64>,
    pub memory: Option<u64>,
    pub boot_id: Option<String>,
    pub network: Option<String>,
    pub interfaces: Option<Vec<String>>,
    pub addresses: Vec<String>,
    /// The rest is asked of the host only.
    pub root: Vec<String>,
    pub mounts: Vec<String>,
    pub resolvers: Vec<String>,
    /// Calls that the kernel lacks, if that was asked.
    pub missing: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The facts of each canary and step, by name.
    pub facts: IndexMap<String, Facts>,
    /// Why the attempt did not run to an answer.
    pub error: Option<String>,
    /// Why it was not tried: something that it needs could not be planted.
    pub untried: Option<String>,
    /// What would settle it, if the rules do not.
    pub doubts: Vec<String>,
}

/// The two sides of the boundary.
#[derive(Clone, Debug)]
pub struct Sides {
    pub sandbox: Option<Identity>,
    /// Or why the host's facts are not to be had.
    pub host: Result<Identity, String>,
}

impl Default for Sides {
    fn default() -> Self {
        Self { sandbox: None, host: Err("the host was not reached".into()) }
    }
}

/// All that was seen of one row.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub status: super::results::Status,
    pub reason: Option<String>,
    /// Of the place where it ran.
    pub facts: IndexMap<String, String>,
    pub warnings: Vec<String>,
    pub sides: Sides,
    /// By attempt, each with the values that its rules may name besides its facts.
    pub observations: IndexMap<String, (Observation, crate::expand::Scope)>,
}
