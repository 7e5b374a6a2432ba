//! Every system call that `std` lacks, and all of the project's `unsafe`.

mod calls;
mod files;
mod filter;
mod flags;
mod landlock;
mod layouts;
mod memory;
mod mounts;
mod nr;
mod numbers;
mod process;
mod queries;
mod raw;
mod rights;
mod sockets;
#[cfg(test)]
mod tests;
mod uring;

pub use calls::*;
pub use files::*;
pub use filter::enter_filter;
pub use landlock::*;
pub use memory::*;
pub use mounts::*;
pub use numbers::*;
pub use process::*;
pub use queries::*;
pub use raw::{errno, failed_with};
pub use rights::*;
pub use sockets::*;
#[cfg(test)]
pub(crate) use tests::assert_as_in_libc;
pub use uring::Ring;
