//! The data that flows through the stages. Nothing here reads a file or starts anything.

pub mod attempt;
pub mod cluster;
pub mod command;
pub mod config;
pub mod edit;
pub mod engine;
pub mod exposure;
pub mod flag;
pub mod harmless;
pub mod key;
pub mod keys;
pub mod ledger;
pub mod lock;
pub mod mount;
pub mod origin;
pub mod posture;
pub mod project;
pub mod resources;
pub mod results;
pub mod selector;
pub mod settings;
pub mod target;
pub mod value;
pub mod verdict;
