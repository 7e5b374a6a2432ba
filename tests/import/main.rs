//! Importers, files as people type them, limits, and the commands that help matrix fit in.

#[path = "../common/mod.rs"]
mod common;

mod compose;
mod devcontainer;
mod docker_run;
mod example;
mod fit_in;
mod inspect;
mod install;
mod limits;
mod spellings;
mod template_names;
