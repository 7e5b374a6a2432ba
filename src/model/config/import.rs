//! What an imported configuration says beyond the keys of a target. It may hold secrets, and it
//! never reaches the results.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Its name in a posture.
pub const IMPORT: &str = "import";

/// The form in which the user keeps a posture that `from` reads. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Imported {
    Compose { file: PathBuf, service: String },
    Devcontainer { file: PathBuf },
    DockerRun,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Build {
    /// A name that is none of the user's.
    pub image: String,
    pub context: String,
    /// The text of a Dockerfile.
    pub inline: Option<String>,
    /// For `docker build`.
    pub flags: Vec<String>,
    /// The devcontainer.json that the dev container CLI builds, in place of all that.
    pub devcontainer: Option<PathBuf>,
    /// Those whose images this one starts from.
    pub after: Vec<Build>,
}

impl Build {
    pub fn named(name: &str, context: &str) -> Self {
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(100).collect();
        Self {
            image: format!("matrix-build:of-{name}"),
            context: context.into(),
            ..Self::default()
        }
    }
}

/// Copied into the container before it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub content: String,
    pub mode: u32,
    pub owner: (u64, u64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NamedVolume {
    /// The daemon's name for the user's own, which may turn out to be a folder of the host.
    pub existing: Option<String>,
    pub driver: Option<String>,
    pub options: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    Started,
    Healthy,
    Completed,
}

/// The commands that a dev container runs in itself, in order.
pub const LIFECYCLE: &[&str] = &[
    "onCreateCommand",
    "updateContentCommand",
    "postCreateCommand",
    "postStartCommand",
    "postAttachCommand",
];

/// What is needed to finish a dev container once its image is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Devcontainer {
    pub workspace: PathBuf,
    /// The workspace's path in the container.
    pub inside: PathBuf,
    /// Its commands are to be run.
    pub lifecycle: bool,
    /// The commands of its local Features and of its file, as an image's label would have them.
    pub metadata: Vec<serde_json::Value>,
    pub container_user: Option<String>,
    pub names_remote_user: bool,
    /// The tools start it with a command of their own, and so without its entrypoint.
    pub overrides_command: bool,
    /// The workspace's user and group, whose ids the container's user takes.
    pub owner: Option<(u32, u32)>,
    /// The Compose service that it lies on top of.
    pub compose: Option<Imported>,
    pub mounts: Vec<WrittenMount>,
}

/// A mount that the devcontainer.json has outside `runArgs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrittenMount {
    pub target: PathBuf,
    pub property: String,
    /// Where that property starts in the file. None for the workspace's mount by default.
    pub offset: Option<usize>,
}
