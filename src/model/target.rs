//! A sandbox to measure: its posture, and what is expected of it.

use super::attempt::Attempt;
use super::config::{Config, SandboxKind};
use super::origin::Origin;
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
}

impl Target {
    pub fn new(key: impl Into<String>, posture: Posture, origin: Origin) -> Self {
        Self {
            key: key.into(),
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
