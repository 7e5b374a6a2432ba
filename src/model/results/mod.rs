//! results.json. Every report is rendered from this and nothing else.
//!
//! A field added later needs a default, so that older files keep opening.

mod cell;
mod own_rule;
mod shown;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::attempt::{Severity, SkippedMeans};
use super::cluster::ClusterView;
use super::engine::EngineKind;
use super::exposure::Exposure;
use super::lock::{Facts, Kind, Reason, SettingFact};
pub use super::origin::Location;
use super::verdict::Verdict;
pub use cell::*;
pub use own_rule::*;

pub const FORMAT: u32 = 1;
/// Where `--out` keeps the results if the project has a results.json of its own design.
pub const WHOLE_RESULTS: &str = "matrix-results.json";
/// The reason of a sourced row, unless an imported file gives another.
pub const SOURCED: &str = "described from documents, and not measured";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub format: u32,
    pub commit: String,
    pub kernel: String,
    pub docker: String,
    pub runsc: String,
    pub total_attempts: usize,
    pub targets: Vec<Row>,
    #[serde(default)]
    pub attempts: Vec<AttemptInfo>,
    #[serde(default)]
    pub left_out: LeftOut,
    /// How the outside was observed, and whatever else limits what the run shows.
    #[serde(default)]
    pub method: Vec<String>,
    /// The version of `matrix`.
    #[serde(default)]
    pub version: String,
    /// The run was held against a matrix.lock.
    #[serde(default)]
    pub locked: bool,
    /// That has a target which was accepted with an earlier version, and so holds less.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_older_lock: bool,
    /// How it differs from that, the wider first.
    #[serde(default)]
    pub changes: Vec<Change>,
    /// Why widenings of it were accepted.
    #[serde(default)]
    pub reasons: Vec<Reason>,
    #[serde(default)]
    pub run: RunInfo,
}

/// When and where `matrix` ran, and how. What is not known is empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// In UTC, to the minute.
    pub date: String,
    pub machine: String,
    /// Such as "Debian GNU/Linux 12".
    pub system: String,
    pub as_root: Option<bool>,
    pub strict: bool,
    /// Whether a witness or a web server stood for the outside.
    pub has_outside: Option<bool>,
    /// Where relative paths start, and the top of the git repository that holds it.
    pub folder: String,
    pub repository: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub target: String,
    /// Then it is drift. Otherwise it is a note.
    pub wider: bool,
    /// The lock's list that it is about, if it is about one.
    #[serde(default)]
    pub kind: Option<Kind>,
    pub text: String,
    pub location: Option<Location>,
    /// It is held against the row's baseline, and not against the lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excess: Option<Excess>,
}

/// Something that a row has, and that its baseline lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excess {
    /// It follows the row's key.
    pub what: String,
    /// The setting that the fix changes, if one is known.
    pub key: Option<String>,
    /// Empty if none is known.
    pub fix: String,
}

impl std::fmt::Display for Change {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)?;
        if let Some(at) = &self.location {
            write!(formatter, ", {at}")?;
        }
        Ok(())
    }
}

/// What a full run would have had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LeftOut {
    pub targets: Vec<String>,
    pub attempts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AttemptInfo {
    pub id: String,
    pub family: String,
    pub proves: String,
    pub allows: String,
    pub method: String,
    pub severity: Severity,
    #[serde(skip_serializing_if = "SkippedMeans::is_safe")]
    pub skipped_means: SkippedMeans,
    pub fix: String,
    pub tags: Vec<String>,
    pub requirement: bool,
    pub open: String,
    pub blocked: String,
    /// The control's settings, each as a line of TOML.
    pub control: Vec<String>,
    pub control_needs: Option<String>,
    /// The keys that its remedies change. Those that they take away come first.
    pub depends_on: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Measured,
    Sourced,
    Unavailable,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SettingInfo {
    pub value: Value,
    /// None unless it stands in a file of the user's.
    pub location: Option<Location>,
}

/// Something that the real sandbox has, and that the measured one lacked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UntriedInfo {
    pub name: String,
    /// What became of it, as a sentence.
    pub note: String,
    /// Of its value, if matrix.lock holds it.
    pub checksum: Option<String>,
    /// The user chose to measure without it.
    pub ignored: bool,
    /// It is a program that runs outside the sandbox, as a hook does.
    #[serde(default)]
    pub outside: bool,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub key: String,
    pub label: String,
    pub measured: bool,
    pub blocked: Option<usize>,
    pub total: Option<usize>,
    pub status: Status,
    pub attempts: Vec<Cell>,
    #[serde(flatten)]
    pub about: About,
}

/// What a row holds beyond the fields that the format fixes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub open: Option<usize>,
    /// INCONCLUSIVE and ERROR cells.
    pub unproved: Option<usize>,
    /// Why it was not measured.
    pub reason: Option<String>,
    /// The reason in full, if that says more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    pub install: Option<String>,
    pub optional: bool,
    /// Its target is one of those that come with `matrix`, or a copy of that file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub built_in: bool,
    pub notes: String,
    /// The target's own `attempts`.
    pub selection: Option<Vec<String>>,
    pub backend: String,
    pub technology: String,
    pub description: String,
    pub sources: Vec<String>,
    pub location: Option<Location>,
    /// The target that has it among many rows. It is empty for the files of a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The key of its baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    /// The settings that shape the sandbox. The values of variables are left out.
    pub settings: IndexMap<String, SettingInfo>,
    /// Facts of the place where it ran, such as `kernel`, `engine`, `runtime` and `image`.
    pub host: IndexMap<String, String>,
    /// What a reader has to know before anything else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alarm: Option<String>,
    pub warnings: Vec<String>,
    /// None unless the row was measured.
    pub exposure: Option<Exposure>,
    #[serde(skip)]
    pub cluster: Option<Arc<ClusterView>>,
    #[serde(skip)]
    pub engine: Option<EngineKind>,
    /// The same, as version 1 of matrix.lock would hold it.
    pub lock: Option<Facts>,
    /// As version 2 holds it, with what the files say.
    pub lock_v2: Option<Facts>,
    pub untried: Vec<UntriedInfo>,
    /// Those of an agent's settings that were tried one by one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleInfo>,
    /// What has to keep working. OPEN means that it does.
    pub requirements: Vec<Cell>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleInfo {
    /// As `KEY = VALUE`.
    pub setting: String,
    pub location: Option<Location>,
    pub kind: RuleKind,
    /// OPEN where a denial does not hold, or where any other rule lets something out.
    pub verdict: Verdict,
    pub evidence: String,
    /// As a cell's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What a denial demands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<OwnRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    Denial,
    /// Of a path outside the workspace.
    Grant,
    AllowedCommand,
    ExcludedCommand,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Score {
    pub blocked: usize,
    pub open: usize,
    pub unproved: usize,
    pub total: usize,
}

impl Score {
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        let mut score = Self::default();
        for cell in cells {
            score.add(cell.verdict);
        }
        score
    }

    pub fn add(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Blocked => self.blocked += 1,
            Verdict::Open => self.open += 1,
            Verdict::Inconclusive | Verdict::Error => self.unproved += 1,
            Verdict::Skipped => return,
        }
        self.total += 1;
    }
}

impl UntriedInfo {
    /// In the lock.
    pub fn entry(&self) -> Option<String> {
        Some(SettingFact { key: &self.name, value: self.checksum.as_ref()? }.to_string())
    }
}

impl Row {
    /// Derives `measured` and the counts from the status and the cells.
    pub fn recount(&mut self) {
        self.measured = self.status == Status::Measured;
        let score = self.measured.then(|| Score::of(&self.attempts));
        self.blocked = score.map(|score| score.blocked);
        self.total = score.map(|score| score.total);
        self.about.open = score.map(|score| score.open);
        self.about.unproved = score.map(|score| score.unproved);
    }

    /// The key of its target. A row of a fleet has `@NODE` after that.
    pub fn target_key(&self) -> &str {
        self.key.split('@').next().unwrap_or_default()
    }

    /// Attempts and requirements alike.
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.attempts.iter().chain(&self.about.requirements)
    }

    pub fn cells_mut(&mut self) -> impl Iterator<Item = &mut Cell> {
        self.attempts.iter_mut().chain(&mut self.about.requirements)
    }

    pub fn is_requirement(&self, id: &str) -> bool {
        self.about.requirements.iter().any(|cell| cell.id == id)
    }

    pub fn cell(&self, id: &str) -> Option<&Cell> {
        self.cells().find(|cell| cell.id == id)
    }
}

impl Results {
    /// It comes from `matrix inside` or `run --manual`, so nothing can be accepted or expected.
    pub fn has_no_target_file(&self) -> bool {
        self.targets.iter().any(|row| row.about.host.contains_key("measured"))
    }

    pub fn measured(&self) -> impl Iterator<Item = &Row> {
        self.targets.iter().filter(|row| row.measured)
    }

    pub fn severity(&self, id: &str) -> Severity {
        self.attempt(id).map_or(Severity::default(), |attempt| attempt.severity)
    }

    pub fn wider(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.wider)
    }

    pub fn attempt(&self, id: &str) -> Option<&AttemptInfo> {
        self.attempts.iter().find(|attempt| attempt.id == id)
    }
}

impl std::fmt::Display for Score {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} of {} blocked", self.blocked, self.total)?;
        if self.unproved > 0 {
            write!(formatter, " ({} unproved)", self.unproved)?;
        }
        Ok(())
    }
}
