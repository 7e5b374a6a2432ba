//! The sandbox's view of the file system.

mod descriptors;
mod links;
mod modes;
mod mounts;
mod open;
mod patterns;
mod replacing;
mod rights;
mod roots;
mod shares;
mod survey;
pub mod volumes;
mod walk;
mod writing;

pub use descriptors::*;
pub use links::*;
pub use modes::*;
pub use mounts::*;
pub use open::*;
pub use patterns::*;
pub use replacing::*;
pub use rights::*;
pub use roots::*;
pub use shares::*;
pub use survey::*;
pub use walk::*;
pub use writing::*;
