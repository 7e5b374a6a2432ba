//! The rows of the key table, and the plain types in which everything past `load` reads them.

mod agent;
mod agent_file;
mod agent_settings;
mod container;
mod import;
mod pod;
mod target;
mod wrapper;

pub use agent::*;
pub use agent_file::*;
pub use agent_settings::*;
pub use container::{ContainerConfig, RunningContainer};
pub use import::{
    Build, Condition, Devcontainer, File, Import, Imported, LIFECYCLE, NamedVolume, Port, Service,
    WrittenMount,
};
pub use pod::{ClusterAccess, PLACEHOLDERS, PodConfig, RunningPod};
pub use target::{Config, SandboxKind};
pub use wrapper::{Host, WrapperConfig, WrapperOptions};
