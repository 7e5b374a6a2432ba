//! Finds the changes that close a target's OPEN cells, and measures them.

mod search;
pub mod summary;
pub mod workload;

use std::path::Path;

use indexmap::IndexMap;

use crate::causes::format;
use crate::causes::remedies::Remedies;
use crate::experiment::Experiment;
use crate::judge::effect;
use crate::model::edit::{self, Edit};
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::plan;
use search::{Constraints, Search};

pub struct Finding {
    before: Row,
    /// Measured with exactly the changes.
    after: Row,
    changes: Vec<Change>,
    rejections: Vec<Rejection>,
    /// How many were measured.
    postures: usize,
}

struct Change {
    edit: Edit,
    /// The cells that were OPEN, and that are so without it.
    effects: IndexMap<Effect, Vec<String>>,
    /// Why the other changes cannot do without it, if it is there for their sake.
    otherwise: Option<String>,
}

/// What a change does to a cell that was OPEN.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Effect {
    /// It is proved BLOCKED.
    Closes,
    LeavesNothingToTry,
    ConfinesToGuest,
    /// It protects a part of what the attempt reaches.
    Narrows,
}

struct Rejection {
    edits: Vec<Edit>,
    attempts: Vec<String>,
    why: String,
}

/// `left` are the keys that must not change.
pub async fn find(
    mut experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    left: &[&str],
) -> anyhow::Result<Finding> {
    let before = experiment.baseline().await?;
    if let Some(cell) = effect::broken_requirement(&before) {
        anyhow::bail!("{} does not work even before any change: {}", cell.id, cell.evidence);
    }
    let mut open = Vec::new();
    for attempt in &project.attempts {
        if before.attempts.iter().any(|it| it.id == attempt.id && it.verdict == Verdict::Open) {
            open.push(attempt.as_ref());
        }
    }
    let scope = plan::scope(target, &project.settings);
    let remedies = Remedies::gather(&open, &target.posture, &scope);
    let must_write = scope.words(&target.config.must_write).unwrap_or_default();
    Search::new(experiment, &remedies, before, &open).run(&Constraints { left, must_write }).await
}

impl Finding {
    /// None if there is nothing to change. `output` is where it will be saved, if that is known.
    pub fn proposal(&self, target: &Target, output: Option<&Path>) -> Option<String> {
        if self.changes.is_empty() {
            return None;
        }
        let hardened = edit::vary(target, self.changes.iter().map(|change| &change.edit));
        Some(format::proposal(target, &hardened, output))
    }
}
