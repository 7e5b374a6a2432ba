//! What an imported configuration says beyond the keys of a target. It may hold secrets, and it
//! never reaches the results.

use std::net::IpAddr;
use std::path::PathBuf;

use bollard::models::HostConfig;
use indexmap::IndexMap;
use serde::Serialize;

use super::container::ContainerConfig;
use crate::model::origin::Origin;

/// Templates see it as `target.import`, so its fields keep their names.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Import {
    /// The command starts with `sudo`.
    pub sudo: bool,
    /// It is given the socket of the engine that starts it.
    pub api_socket: bool,
    pub form: Option<Imported>,
    pub build: Option<Build>,
    /// In place of the image's.
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub health_test: Vec<String>,
    /// The daemon's options that no key stands for.
    pub host_config: HostConfig,
    pub files: Vec<File>,
    /// The TCP ports that a Compose service publishes.
    #[serde(skip)]
    pub ports: Vec<Port>,
    /// The user's named volumes. Each row gets empty ones in their place.
    pub volumes: IndexMap<String, NamedVolume>,
    /// In the order in which they start.
    pub services: Vec<Service>,
    pub devcontainer: Option<Devcontainer>,
    /// Every service or server of the imported file, and whether it is the one that is measured.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub defined: IndexMap<String, bool>,
    /// Where each of those stands.
    #[serde(skip)]
    pub defined_at: IndexMap<String, Origin>,
    /// The names by which other services reach it.
    #[serde(skip)]
    pub host_names: Vec<String>,
    /// The other services on its networks, each with the names that lead to it.
    #[serde(skip)]
    pub neighbours: IndexMap<String, Vec<String>>,
    /// Where the real tool starts relative paths.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The options that the user has chosen to measure without, should they come up.
    #[serde(skip)]
    pub to_ignore: Vec<String>,
    /// For templates alone: the options that were left out, each with the keys that it could have
    /// changed.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub ignored: IndexMap<String, Vec<String>>,
    /// A dev container's Features whose settings could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_features: Vec<String>,
    /// How what is measured differs from what was configured.
    pub notes: Vec<String>,
}

impl Import {
    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// A Compose service that runs beside the one that is measured.
#[derive(Clone, Debug, Serialize)]
pub struct Service {
    pub name: String,
    pub required: bool,
    pub condition: Condition,
    pub config: ContainerConfig,
}

/// The form in which the user keeps a posture that `from` reads. Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Imported {
    Compose { file: PathBuf, service: String },
    Devcontainer { file: PathBuf },
    DockerRun,
}

#[derive(Clone, Debug, Default, Serialize)]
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

#[derive(Clone, Debug)]
pub struct Port {
    /// None for all of the host's.
    pub address: Option<IpAddr>,
    /// None if the engine picks it.
    pub published: Option<u16>,
    pub target: u16,
}

/// Copied into the container before it starts.
#[derive(Clone, Debug, Serialize)]
pub struct File {
    pub path: String,
    pub content: String,
    pub mode: u32,
    pub owner: (u64, u64),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct NamedVolume {
    /// The daemon's name for the user's own, which may turn out to be a folder of the host.
    pub existing: Option<String>,
    /// Somebody else makes and fills it.
    #[serde(skip)]
    pub is_external: bool,
    pub driver: Option<String>,
    pub options: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
#[derive(Clone, Debug, Default, Serialize)]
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
    /// Otherwise an image's label wins over the Compose file's `user`.
    #[serde(skip)]
    pub names_container_user: bool,
    /// The tools start it with a command of their own, and so without its entrypoint.
    pub overrides_command: bool,
    /// The workspace's user and group, whose ids the container's user takes.
    pub owner: Option<(u32, u32)>,
    /// The Compose service that it lies on top of.
    pub compose: Option<Imported>,
    /// For templates alone. A mount's origin says the same.
    pub mounts: Vec<WrittenMount>,
}

/// A mount that the devcontainer.json has outside `runArgs`.
#[derive(Clone, Debug, Serialize)]
pub struct WrittenMount {
    pub target: PathBuf,
    pub property: String,
    /// Where that property starts in the file. None for the workspace's mount by default.
    pub offset: Option<usize>,
}
