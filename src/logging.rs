//! `MATRIX_LOG=debug` shows what was started and asked.
//!
//! A line may name a variable, a file or an option, and never the value of a variable, a login, a
//! token or what a sandbox printed.

use std::io::Write;

use log::LevelFilter;

use crate::text::printable;

pub const VARIABLE: &str = "MATRIX_LOG";

pub fn start() {
    let level = std::env::var(VARIABLE).ok().and_then(|level| level.parse().ok());
    env_logger::Builder::new()
        // The libraries' own logs hold whole requests, with their credentials.
        .filter_module(env!("CARGO_CRATE_NAME"), level.unwrap_or(LevelFilter::Off))
        .format(|line, record| {
            let level = record.level().as_str().to_lowercase();
            writeln!(line, "{level}: {}", printable(&record.args().to_string()))
        })
        .init();
}
