//! The harness's side of the probe: the embedded program, its folder on this machine, and its answers.

pub mod answers;
pub mod probe;
pub mod stage;
