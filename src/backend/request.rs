//! What a backend is handed.

use super::engine::Engines;
use super::layout::Share;
use super::mount_points::MountPoints;
use super::undo::Undo;
use crate::expand::Scope;
use crate::harness::stage::Stage;
use crate::model::settings::Settings;
use crate::model::target::Target;

/// Stands for a secret in the caller's environment. Every step has it, since any may make the
/// sandbox.
pub const DECOY_VARIABLE: &str = "MATRIX_DECOY_TOKEN";

/// What all the rows of a run share.
pub struct Resources {
    pub settings: Settings,
    /// Before the stage, which may hold some of them.
    pub(super) mount_points: MountPoints,
    pub stage: Stage,
    /// The value of `DECOY_VARIABLE`.
    pub decoy: String,
    /// Sandboxes hold it for reading. A row that puts a decoy among the user's files holds it for
    /// writing, since other rows may share that folder.
    pub users_files: tokio::sync::RwLock<()>,
    pub(super) engines: Engines,
}

impl Resources {
    pub fn new(settings: Settings, stage: Stage) -> Self {
        let decoy = crate::text::random_hex(16);
        Self {
            settings,
            mount_points: MountPoints::new(stage.path()),
            stage,
            decoy,
            users_files: Default::default(),
            engines: Engines::default(),
        }
    }

    /// See `Engines::own_mounts`.
    pub fn own_mounts(&self) -> Vec<Share> {
        self.engines.own_mounts()
    }

    /// A variable of the caller's, for a target that passes it on by name.
    pub(super) fn callers_variable(&self, name: &str) -> Option<String> {
        if name == DECOY_VARIABLE { Some(self.decoy.clone()) } else { std::env::var(name).ok() }
    }
}

/// What a row is busy with.
pub enum Activity {
    /// The pull of this image starts, and may take minutes.
    Pull(String),
    /// What the probe was told has gone out of date.
    Restart,
    Other(String),
}

impl std::fmt::Display for Activity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Pull(image) => write!(formatter, "pulling {image}"),
            Self::Restart => formatter.write_str("starting again"),
            Self::Other(words) => formatter.write_str(words),
        }
    }
}

/// One row's request to its backend.
#[derive(Clone)]
pub struct SandboxRequest<'a> {
    pub resources: &'a Resources,
    pub target: &'a Target,
    /// For the target's templates.
    pub scope: Scope,
    pub undo: &'a Undo,
    pub progress: &'a dyn Fn(Activity),
}

impl SandboxRequest<'_> {
    pub fn time_limit(&self) -> std::time::Duration {
        self.resources.settings.time_limit(&self.target.config)
    }
}
