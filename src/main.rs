//! `matrix` runs escape attempts from inside sandboxes, and proves which ones the boundary stops.
//!
//! Data flows one way: `load`, `plan`, `run`, `judge`, `report`. `commands` composes those stages.

#![forbid(unsafe_code)]

mod backend;
mod commands;
mod evidence;
mod exit;
mod expand;
mod harness;
mod host;
mod judge;
mod load;
mod model;
mod owner;
mod plan;
mod protocol;
mod report;
mod run;
mod text;
mod witness;

use std::process::ExitCode;

use clap::Parser;

use exit::Exit;
use load::problem::{Problem, Problems};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let exit = commands::dispatch(commands::Cli::parse()).await.unwrap_or_else(|error| {
        let (problems, exit) = match error.downcast::<Problems>() {
            Ok(problems) => (problems, Exit::BadInput),
            Err(other) => (Problem::new(format!("{other:#}")).into(), Exit::NotMeasured),
        };
        commands::print::note(problems);
        exit
    });
    ExitCode::from(exit as u8)
}

/// Property tests try the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
