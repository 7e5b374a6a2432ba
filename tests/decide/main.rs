//! From a table to a decision: explain, harden, diff, repeat, the formats and the action.

#[path = "../common/mod.rs"]
mod common;

mod action;
mod browser;
mod diff;
mod explain;
mod formats;
mod harden;
mod html;
mod imported;
mod manual;
mod repeat;
mod sample;
