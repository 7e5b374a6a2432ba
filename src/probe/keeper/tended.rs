//! What every canary in a keeper's care can do.

use std::io;
use std::os::fd::RawFd;

use crate::protocol::CanaryState;

pub trait Tended {
    fn observe(&mut self) -> CanaryState;

    /// When one of these can be read, it is time to `tend` it.
    fn descriptors(&self) -> Vec<RawFd> {
        Vec::new()
    }

    fn tend(&mut self) {}
}

pub type Kept = io::Result<Box<dyn Tended>>;
