//! A sandbox to measure: its posture, and what is expected of it.

use std::path::PathBuf;

use super::attempt::Attempt;
use super::config::{Config, SandboxKind};
use super::ledger::Ledger;
use super::origin::{Located, Location, Origin};
use super::posture::Posture;
use super::selector;
use super::verdict::{Acceptance, Expected};

#[derive(Clone, Debug)]
pub struct Expectation {
    /// An attempt's id, or a glob.
    pub pattern: String,
    pub expected: Expected,
    pub accepted: Option<Acceptance>,
    /// Why INCONCLUSIVE is tolerated.
    pub unproved: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub key: String,
    pub posture: Posture,
    /// The same settings, as plain fields.
    pub config: Config,
    pub expectations: Vec<Expectation>,
    pub origin: Origin,
    /// The keys that lead, in its file, to the table where `accept` writes.
    pub expect_table: Vec<String>,
    /// The key of the table that it comes from, which may give many rows.
    pub written_as: String,
    pub member: Option<Member>,
    pub within: Option<Within>,
    /// Others are within it.
    pub is_baseline: bool,
}

/// Of a row that is one of those which a glob, a folder or a file gives.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its own line, or that of what keeps it from being read.
    pub location: Option<Location>,
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Within {
    pub baseline: Located<String>,
    /// What the lock holds of the table that says so.
    pub terms: Ledger,
}

impl Target {
    pub fn new(key: impl Into<String>, posture: Posture, origin: Origin) -> Self {
        let key = key.into();
        Self {
            written_as: key.clone(),
            member: None,
            within: None,
            is_baseline: false,
            key,
            config: Config::of(&posture),
            posture,
            expectations: Vec::new(),
            origin,
            expect_table: vec!["expect".into()],
        }
    }

    pub fn is_sourced(&self) -> bool {
        matches!(self.config.sandbox, SandboxKind::Sourced)
    }

    /// Why its file cannot be read.
    pub fn unreadable(&self) -> Option<&str> {
        self.member.as_ref()?.unreadable.as_deref()
    }

    pub fn baseline(&self) -> Option<&String> {
        Some(&self.within.as_ref()?.baseline.value)
    }

    pub fn location(&self) -> Option<Location> {
        self.member.as_ref().and_then(|member| member.location.clone()).or(self.origin.location())
    }

    /// Where its paths are named from, if that is not the project's folder. A row and its baseline
    /// are compared as if they lay in one place.
    pub fn own_folder(&self) -> Option<PathBuf> {
        if self.within.is_none() && !self.is_baseline {
            return None;
        }
        self.imported_folder()
    }

    /// The one that the other tool's file is about, if the target comes from such a file.
    pub fn imported_folder(&self) -> Option<PathBuf> {
        if let Some(agent) = self.config.agent() {
            return Some(agent.workspace.clone());
        }
        let import = self.posture.imported()?;
        Some(import.devcontainer.as_ref().map_or(&import.folder, |it| &it.workspace).clone())
    }

    pub fn label(&self) -> &str {
        self.config.label.as_deref().unwrap_or(&self.key)
    }

    /// An id beats a glob, a longer glob beats a shorter one, and a later entry beats an earlier
    /// one.
    pub fn expectation(&self, attempt: &Attempt) -> Option<&Expectation> {
        // A broad glob must not switch off what the target says has to keep working.
        let applies = |entry: &&Expectation| {
            entry.pattern == attempt.id
                || !attempt.requirement && selector::matches(&entry.pattern, &attempt.id)
        };
        self.expectations
            .iter()
            .filter(|entry| !attempt.policy && applies(entry))
            .max_by_key(|entry| (entry.pattern == attempt.id, entry.pattern.len()))
    }
}
