//! The sandbox's view of the file system.

mod mounts;
mod open;
mod roots;
mod walk;
mod writing;

pub use mounts::*;
pub use open::*;
pub use roots::*;
pub use walk::*;
pub use writing::*;
