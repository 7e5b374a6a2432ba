//! The probe's network client.

mod calls;
pub mod destination;
pub mod dns;
pub mod proxy;
pub mod web;

pub use calls::*;
