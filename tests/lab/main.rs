//! End-to-end tests on real runtimes. They run inside scripts/lab, and fail anywhere else.

#[path = "../common/mod.rs"]
mod common;

mod attach;
mod benchmark;
mod broken_measurements;
mod changing_mounts;
mod core_attempts;
mod crossings;
mod docker;
mod extended;
mod faults;
mod first_command;
mod fixtures;
mod holes;
mod inside;
mod inspect_ai;
mod left_out;
mod lock;
mod lock_as_written;
mod logging;
mod manual;
mod many;
mod messages;
mod near_misses;
mod network_gaps;
mod own_container;
mod platform;
mod podman;
mod policy;
mod projects;
mod remote;
mod unplanted;
mod unproved;
mod user_files;
mod witness;
mod wrappers;
