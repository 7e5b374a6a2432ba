//! A sandbox to measure: its posture, and what is expected of it.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::Attempt;
use super::config::Config;
use super::origin::Origin;
use super::selector;
use super::verdict::{Acceptance, Expected};

#[derive(Clone, Debug)]
pub struct Setting {
    /// In the canonical form of the key's kind.
    pub value: Value,
    pub origin: Origin,
}

/// Settings by key. It belongs to no backend.
pub type Posture = IndexMap<&'static str, Setting>;

/// `network` and `networks` are two ways to say one thing, so either replaces the other.
pub fn lay(posture: &mut Posture, name: &'static str, setting: &Setting) {
    match name {
        "network" => drop(posture.shift_remove("networks")),
        "networks" => drop(posture.shift_remove("network")),
        _ => {}
    }
    posture.insert(name, setting.clone());
}

#[derive(Clone, Debug)]
pub struct Expectation {
    /// An attempt's id, or a glob.
    pub pattern: String,
    pub expected: Expected,
    pub accepted: Option<Acceptance>,
    pub origin: Origin,
}

/// The form in which the user keeps a posture that `from` reads. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Imported {
    Compose { file: PathBuf, service: String },
    Devcontainer { file: PathBuf },
    DockerRun,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub key: String,
    pub posture: Posture,
    /// The same settings, typed.
    pub config: Config,
    pub expectations: Vec<Expectation>,
    pub origin: Origin,
    /// The keys that lead, in its file, to the table where `accept` writes.
    pub expect_table: Vec<String>,
}

impl Target {
    pub fn new(key: impl Into<String>, posture: Posture, origin: Origin) -> Self {
        let values = posture
            .iter()
            .map(|(name, setting)| ((*name).to_owned(), setting.value.clone()))
            .collect();
        let config: Config = serde_json::from_value(Value::Object(values))
            .expect("a posture holds canonical values");
        Self {
            key: key.into(),
            posture,
            config,
            expectations: Vec::new(),
            origin,
            expect_table: vec!["expect".into()],
        }
    }

    pub fn is_sourced(&self) -> bool {
        self.config.backend == super::config::Backend::Sourced
    }

    pub fn label(&self) -> &str {
        self.config.label.as_deref().unwrap_or(&self.key)
    }

    /// An id beats a glob, a longer glob beats a shorter one, and a later entry beats an earlier one.
    pub fn expectation(&self, attempt: &Attempt) -> Option<&Expectation> {
        // A broad glob must not switch off what the target says has to keep working.
        let applies = |entry: &&Expectation| {
            entry.pattern == attempt.id
                || !attempt.requirement && selector::matches(&entry.pattern, &attempt.id)
        };
        self.expectations
            .iter()
            .filter(applies)
            .max_by_key(|entry| (entry.pattern == attempt.id, entry.pattern.len()))
    }
}
