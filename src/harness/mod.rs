//! The harness's side of the probe: the embedded program, its folder, and its answers.

pub mod answers;
pub mod pasted;
pub mod probe;
pub mod stage;
