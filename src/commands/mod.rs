//! The command line. Each subcommand has a file, which reads its flags, calls the stages and
//! prints.

mod accept;
mod calibrate;
mod check;
mod clean;
mod completions;
mod diff;
mod explain;
mod harden;
mod init;
mod inside;
mod list;
mod man;
mod options;
mod probe_image;
mod render;
mod run;
mod schema;
mod self_test;
mod subject;
mod witness;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::Exit;

const EXIT_CODES: &str = "Exit codes:
  0  every cell is as expected
  1  drift: a verdict or a page is not what was expected, or a sandbox is wider than matrix.lock
  2  bad input; nothing was started
  3  something was not measured";

/// Runs escape attempts from inside sandboxes, and proves which ones the boundary stops.
#[derive(Parser)]
#[command(name = "matrix", version, after_help = EXIT_CODES)]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true)]
pub struct Cli {
    /// The same as the self-test command
    #[arg(long)]
    self_test: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Measure the files named, or else all of the project's targets
    Run(run::Arguments),
    /// Run strictly, then fail if a committed page differs from what the run renders
    Check(check::Arguments),
    /// Measure the sandbox in which this runs, with no help from outside
    Inside(inside::Arguments),
    /// Write the pages, or one template, from a results.json
    Render(render::Arguments),
    /// Measure, and write the proved verdicts into the targets' [expect] tables, and matrix.lock
    Accept(accept::Arguments),
    /// Show that each attempt comes out OPEN in its control and BLOCKED where it should
    Calibrate(calibrate::Arguments),
    /// Replay each attempt's recorded examples and the drift logic; needs no runtime
    SelfTest,
    /// List the targets and attempts
    List(list::Arguments),
    /// Remove what dead runs left behind, and nothing else
    Clean(clean::Arguments),
    /// Measure which settings each BLOCKED cell rests on
    Explain(explain::Arguments),
    /// Find, measure and propose the changes that close the most OPEN cells
    Harden(harden::Arguments),
    /// Show the cells that changed between two results; exit 1 if one got worse
    Diff(diff::Arguments),
    /// Write a matrix.toml and a CI workflow for the sandboxes that this folder configures
    Init(init::Arguments),
    /// Print the JSON Schema of a kind of file
    Schema(schema::Arguments),
    /// Print completions for a shell
    Completions(completions::Arguments),
    /// Print the manual page
    Man(man::Arguments),
    /// Write the image that takes the probe into a Kubernetes cluster
    ProbeImage(probe_image::Arguments),
    /// Listen outside the host for the tokens that get out
    Witness(witness::Arguments),
}

pub async fn dispatch(cli: Cli) -> anyhow::Result<Exit> {
    match cli.command.or(cli.self_test.then_some(Command::SelfTest)) {
        Some(Command::Run(arguments)) => run::main(arguments).await,
        Some(Command::Check(arguments)) => check::main(arguments).await,
        Some(Command::Inside(arguments)) => inside::main(arguments).await,
        Some(Command::Render(arguments)) => render::main(arguments),
        Some(Command::Accept(arguments)) => accept::main(arguments).await,
        Some(Command::Calibrate(arguments)) => calibrate::main(arguments).await,
        Some(Command::SelfTest) => self_test::main(),
        Some(Command::List(arguments)) => list::main(arguments),
        Some(Command::Clean(arguments)) => clean::main(arguments).await,
        Some(Command::Explain(arguments)) => explain::main(arguments).await,
        Some(Command::Harden(arguments)) => harden::main(arguments).await,
        Some(Command::Diff(arguments)) => diff::main(arguments),
        Some(Command::Init(arguments)) => init::main(arguments),
        Some(Command::Schema(arguments)) => schema::main(arguments),
        Some(Command::Completions(arguments)) => completions::main(arguments, Cli::command()),
        Some(Command::Man(_)) => man::main(Cli::command()),
        Some(Command::ProbeImage(arguments)) => probe_image::main(arguments),
        Some(Command::Witness(arguments)) => witness::main(arguments).await,
        None => Ok(Cli::command().print_help().map(|()| Exit::BadInput)?),
    }
}
