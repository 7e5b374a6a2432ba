//! Ordinary users on a host like their own. They run inside scripts/lab-vm, and fail anywhere else.
//! The guest is slow, so CI runs only the modules that are named `slice`.

#[path = "../common/mod.rs"]
mod common;

mod engines;
mod first_push;
mod guest;
mod podman;
mod runner;
mod witness;
mod wrappers;
