//! Reads cases.toml, and says in which kinds of file each case is tried.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::common::lab;

/// `all` tries each case in every kind of file. Any other value has the names of some cases to try so.
const CHOICE: &str = "LAB_FIXES";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Compose,
    DockerRun,
    Devcontainer,
    Mcp,
    Target,
    Bubblewrap,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Book {
    /// Attempts that have no case, and why.
    pub exceptions: BTreeMap<String, String>,
    pub containers: Vec<Case>,
    pub wrappers: Vec<Case>,
    pub excesses: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The kinds that are always tried.
    pub ci: Vec<Kind>,
    /// No other kind of file can say it.
    pub only: bool,
    /// Attempts that are OPEN with a fix.
    pub holes: String,
    pub unfixable: String,
    /// Attempts that are OPEN with only their general advice.
    pub general: String,
    /// A script that fills the sandbox's folder.
    pub setup: String,
    /// The sandbox, in Compose's keys.
    pub service: Map<String, Value>,
    /// Further keys of the target.
    pub target: Map<String, Value>,
    /// The rest of the Compose file, and of the devcontainer.json.
    pub compose: Map<String, Value>,
    pub devcontainer: Map<String, Value>,
    pub bwrap: String,
    /// The keys of its baseline.
    pub within: Map<String, Value>,
    /// How many of its excesses `must_write` or its network needs.
    pub indispensable: usize,
}

impl Book {
    pub fn read() -> Self {
        let text = include_str!("cases.toml").replace("WORLD", &lab("LAB_WORLD"));
        toml::from_str(&text).unwrap()
    }
}

pub fn are_narrowed() -> bool {
    std::env::var(CHOICE).is_ok_and(|choice| choice != "all")
}

impl Case {
    pub fn kinds(&self) -> Vec<Kind> {
        use Kind::*;
        match std::env::var(CHOICE) {
            Ok(choice) if choice != "all" && !choice.split(',').any(|it| it == self.name) => {
                Vec::new()
            }
            Ok(_) if !self.only => vec![Compose, DockerRun, Devcontainer, Mcp, Target],
            _ => self.ci.clone(),
        }
    }
}
