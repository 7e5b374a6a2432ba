//! The lab's own copies of Claude Code and Codex, run by an ordinary user with a made home folder.

#[path = "../common/mod.rs"]
mod common;

mod claude;
mod codex;
mod failures;
mod harden;
mod layout;
mod lock;
mod project;
mod rules;
mod user;
