//! Files to the model: parse, merge, validate. Nothing is started here.

pub mod attempts;
mod baseline;
pub mod built_in;
mod catalog;
mod commands;
mod container;
mod direct;
mod discovery;
pub mod document;
mod draft;
mod expectations;
pub mod import;
pub mod lock;
pub mod manifest;
mod mount;
mod overrides;
pub mod pages;
pub mod paths;
pub mod posture;
pub mod problem;
mod project;
mod references;
pub mod repository;
pub mod results;
mod scalars;
pub mod settings;
pub mod source;
mod uncovered;
mod uses;
mod value;
pub mod written;

pub use discovery::PROJECT_FILE;
pub use project::{Request, lone_target, project};
pub use scalars::bytes_in;
