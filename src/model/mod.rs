//! The data that flows through the stages. Nothing here reads a file or starts anything.

pub mod attempt;
pub mod config;
pub mod exposure;
pub mod keys;
pub mod lock;
pub mod origin;
pub mod posture;
pub mod project;
pub mod results;
pub mod selector;
pub mod settings;
pub mod target;
pub mod verdict;
