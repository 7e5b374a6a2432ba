//! What only the row of a coding agent has: decoys in its made folders, and its own tools.

mod mirror;
mod tools;

pub use mirror::mirror;
pub use tools::use_tools;
