//! The lab's own copies of Claude Code and Codex, run by an ordinary user with a made home folder.

#[path = "../common/mod.rs"]
mod common;

// The agents' oracle knows how to hold a session with no `matrix` in it.
#[path = "../agent_oracle"]
#[allow(dead_code, reason = "only a part of it is used here")]
mod oracle {
    pub mod case;
    pub mod model;
    pub mod session;
    pub mod stage;
}
use oracle::{case, model, session, stage};

mod claude;
mod codex;
mod failures;
mod fixes;
mod harden;
mod layout;
mod lock;
mod manual;
mod project;
mod ranking;
mod rules;
mod user;
