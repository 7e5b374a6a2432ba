//! A row's canaries: planting them before the attempts, and observing them afterwards.

mod endpoints;
mod observing;
mod places;
mod planting;
mod remote;

pub use planting::Canaries;
