//! Reads cases.toml, and says in which kinds of file each case is tried.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::common::{REPOSITORY, lab};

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
    /// A target whose `engine` is Podman.
    Podman,
    Bubblewrap,
    /// A wrapper that `target` describes.
    Command,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Book {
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
    /// The words before bubblewrap, and its options.
    pub before: String,
    pub bwrap: String,
    /// The keys of its baseline.
    pub within: Map<String, Value>,
    /// How many of its excesses `must_write` or its network needs.
    pub indispensable: usize,
    /// How many are printed with no fix.
    pub without_a_fix: usize,
}

impl Book {
    pub fn read() -> Self {
        toml::from_str(&with_addresses(include_str!("cases.toml"))).unwrap()
    }
}

pub fn with_addresses(text: &str) -> String {
    text.replace("LAB_HOST", &lab("LAB_HOST")).replace("WORLD", &lab("LAB_WORLD"))
}

/// By id, without those of agents and of pods, which their own suites follow.
pub fn attempts() -> BTreeMap<String, toml::Table> {
    let mut all = BTreeMap::new();
    for entry in std::fs::read_dir(format!("{REPOSITORY}/attempts")).unwrap() {
        let path = entry.unwrap().path();
        let id = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if !id.starts_with("agent.") && !id.starts_with("kubernetes.") {
            all.insert(id, std::fs::read_to_string(&path).unwrap().parse().unwrap());
        }
    }
    all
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
            Ok(_) if !self.only => vec![Compose, DockerRun, Devcontainer, Mcp, Target, Podman],
            _ => self.ci.clone(),
        }
    }
}
