//! What `run` gathers and `judge` reads, and the view of it that rules and templates have.

pub mod facts;
mod records;
mod sides;
pub mod wording;

pub use records::*;
pub use sides::{Kernels, Obstacle, Sides};
