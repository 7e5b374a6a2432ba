//! What a row has only if its site offers it, as a coding agent's does: decoys in made folders,
//! and tools besides the shell.

mod mirror;
mod tools;
mod trial;

pub use mirror::mirror;
pub use tools::use_tools;
