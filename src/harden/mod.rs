//! Finds the changes that close a target's OPEN cells, and measures them.

mod agent;
mod container;
mod pod;
mod search;
pub mod summary;
pub mod workload;

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::experiment::Experiment;
use crate::judge::effect;
use crate::model::config::SandboxKind;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;

pub struct Wishes {
    /// The keys that must not change.
    pub left: Vec<String>,
    /// Where the proposal will be saved, if that is known.
    pub output: Option<PathBuf>,
}

pub struct Finding {
    before: Row,
    /// Measured with exactly the changes.
    after: Row,
    changes: Vec<Change>,
    rejections: Vec<Rejection>,
    /// How many were measured.
    postures: usize,
    /// None if there is nothing to change.
    pub proposal: Option<String>,
    /// What `--output` saves in its place, where that is only a diff.
    pub whole_file: Option<String>,
}

struct Change {
    instruction: String,
    /// The cells that were OPEN, and that are so without it.
    effects: IndexMap<Effect, Vec<String>>,
    /// Why the other changes cannot do without it, if it is there for their sake.
    otherwise: Option<String>,
    /// What is known to stop working with it.
    breaks: Option<String>,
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
    instructions: Vec<String>,
    attempts: Vec<String>,
    why: String,
}

pub async fn find(
    mut experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    wishes: &Wishes,
) -> anyhow::Result<Finding> {
    let before = experiment.baseline().await?;
    if let Some(cell) = effect::broken_requirement(&before) {
        anyhow::bail!("{} does not work even before any change: {}", cell.id, cell.evidence);
    }
    match target.config.sandbox {
        SandboxKind::Agent(_) => agent::find(experiment, project, target, before, wishes).await,
        SandboxKind::Pod(_) => pod::find(experiment, project, target, before, wishes).await,
        _ => container::find(experiment, project, target, before, wishes).await,
    }
}
