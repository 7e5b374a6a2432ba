//! Every system call that `std` lacks, and all of the project's `unsafe`.

mod calls;
mod files;
mod memory;
mod numbers;
mod process;
mod queries;
mod raw;
mod rights;
mod sockets;
mod uring;

pub use calls::*;
pub use files::*;
pub use memory::*;
pub use numbers::*;
pub use process::*;
pub use queries::*;
pub use raw::errno;
pub use rights::*;
pub use sockets::*;
pub use uring::Ring;
