//! Importers, files as people type them, limits, and the commands that help matrix fit in.

#[path = "../common/mod.rs"]
mod common;

mod compose;
mod devcontainer;
mod docker_run;
mod example;
mod features;
mod fit_in;
mod inspect;
mod limits;
mod mcp;
mod real_files;
mod services;
mod spellings;
mod template_names;
