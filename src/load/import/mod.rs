//! Postures, read afresh from the configuration that people already have.

pub mod agent;
pub(super) mod builder;
pub(crate) mod compose;
pub mod devcontainer;
pub(crate) mod docker_run;
pub mod found;
pub(super) mod from;
mod glob;
mod locked;
pub(super) mod mcp;
mod options;
pub mod request;
pub(super) mod rows;
mod run_flags;
