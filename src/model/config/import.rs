//! What an imported configuration says beyond the keys of a target. It may hold secrets, and it
//! never reaches the results.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Config;
use crate::model::target::Imported;

/// Its name in a posture.
pub const IMPORT: &str = "import";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Import {
    pub form: Option<Imported>,
    pub build: Option<Build>,
    /// In place of the image's.
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub health_test: Vec<String>,
    /// Further fields of the daemon's `HostConfig`.
    pub host_config: serde_json::Map<String, serde_json::Value>,
    pub files: Vec<File>,
    /// The user's named volumes. Each row gets empty ones in their place.
    pub volumes: IndexMap<String, NamedVolume>,
    /// In the order in which they start.
    pub services: Vec<Service>,
    pub devcontainer: Option<Devcontainer>,
    /// How what is measured differs from what was configured.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// A name that is none of the user's.
    pub image: String,
    pub context: String,
    /// The text of a Dockerfile.
    pub inline: Option<String>,
    /// For `docker build`.
    pub flags: Vec<String>,
}

impl Build {
    pub fn named(name: &str, context: &str) -> Self {
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(100).collect();
        Self {
            image: format!("matrix-build:of-{name}"),
            context: context.into(),
            inline: None,
            flags: Vec::new(),
        }
    }
}

impl Config {
    /// None if `image` or `--image` names another image than the one that would be built.
    pub fn build(&self) -> Option<&Build> {
        self.import.build.as_ref().filter(|build| self.image.as_ref() == Some(&build.image))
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub required: bool,
    pub condition: Condition,
    pub config: Config,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    Started,
    Healthy,
    Completed,
}

/// What is needed to finish a dev container once its image is known.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Devcontainer {
    pub container_user: Option<String>,
    pub names_remote_user: bool,
    /// The workspace's user and group, whose ids the container's user takes.
    pub owner: Option<(u32, u32)>,
}
