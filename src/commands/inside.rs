//! `matrix inside`: the sandbox in which it runs, with no help from outside.

use clap::Args;

use super::options::{given, joined};
use super::run::{mention_skipped, print_results};
use crate::exit::Exit;
use crate::judge::drift;
use crate::load::built_in;
use crate::load::problem::Problem;
use crate::model::config::SandboxKind;
use crate::model::settings::FORMATS;
use crate::plan::{self, unstarted};
use crate::{print, session};

#[derive(Args)]
pub struct Arguments {
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B", alias = "attempt")]
    attempts: Vec<String>,
    /// A witness outside the host
    #[arg(long, value_name = "HOST:PORT")]
    witness: Option<String>,
    /// A web server outside the host, for when there is no witness
    #[arg(long, value_name = "HOST:PORT")]
    egress: Option<String>,
    /// A metadata service to try; there is no default
    #[arg(long, value_name = "HOST:PORT")]
    metadata: Option<String>,
    /// What to print on standard output [default: table]
    #[arg(long, value_parser = FORMATS.to_vec(), ignore_case = true)]
    format: Option<String>,
    /// Show the whole grid, and the evidence of every cell
    #[arg(long, short)]
    verbose: bool,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { attempts, witness, egress, metadata, format, verbose } = arguments;
    if witness.as_deref() == Some("local") {
        let problem = Problem::new("a local witness would be inside the sandbox too");
        return Err(problem.fix("start `matrix witness` outside, and name its HOST:PORT").into());
    }
    let flags = given([
        ("attempts", joined(&attempts)),
        ("witness", witness),
        ("egress", egress),
        ("metadata", metadata),
        ("format", format),
    ]);
    let target = built_in::undescribed("this-sandbox", SandboxKind::Surrounding);
    let mut project = built_in::project(target, &flags)?;
    project.show_extended();
    let plan = plan::project(&project);
    let results = session::inside(&project.settings, &plan).await?;
    let mut exit = drift::exit(&results, false);
    if let Err(error) = print_results(&project, &results, verbose) {
        print::note(Problem::new(error.to_string()));
        exit = exit.worst(Exit::NotMeasured);
    }
    mention_skipped(&plan, unstarted::is_beyond_inside, "it takes `matrix run` on the host");
    Ok(exit)
}
