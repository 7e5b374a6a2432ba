//! `matrix calibrate`: shows on this machine that each attempt can fail, and can pass.

use std::io::IsTerminal;

use clap::Args;

use super::options::{Measuring, Selection};
use crate::calibrate::{Calibration, summary};
use crate::exit::Exit;
use crate::load::problem::Problem;
use crate::session::Session;
use crate::text::unbraced;
use crate::{preview, print};

const RESULTS: &str = "\
Results, with their exit codes:
  ok                             0  both verdicts were seen
  this kernel lacks the feature  0  the attempt's `lacking` rule holds
  not set up here                0  what the control `needs`, such as a witness, is absent
  it names no control            0  there is nothing to try
  its sandbox did not run        3  for any other reason
  this attempt is broken         1  it got any other verdict
The third and the fourth exit 3 with --strict, or if nothing was proved.";

#[derive(Args)]
#[command(after_help = RESULTS)]
pub struct Arguments {
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B")]
    attempts: Vec<String>,
    /// Start the loosened containers without asking
    #[arg(long, short)]
    yes: bool,
    /// Exit 3 also when something that a control needs is not set up
    #[arg(long)]
    strict: bool,
    /// List what would be started, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    measuring: Measuring,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let selection = Selection { attempts: arguments.attempts, ..Selection::default() };
    let project = selection.load(arguments.measuring.flags())?;
    let calibration = Calibration::of(&project)?;
    let mut preview = preview::render(&calibration.plan, &project.settings);
    // Whoever is to agree to a project's own controls has to see all that they run.
    if calibration.plan.attempts.iter().all(|attempt| attempt.built_in) {
        preview = unbraced(&preview);
    }
    if arguments.dry_run {
        print::result(preview)?;
        return Ok(Exit::AsExpected);
    }
    print::note(format!(
        "Calibration starts these sandboxes. The controls are loosened on purpose.\n\n{preview}"
    ));
    if !arguments.yes && !agrees() {
        let fix = "answer y at a terminal, or pass --yes";
        return Err(Problem::new("nothing was started").fix(fix).into());
    }
    let results = Session::once(&project, &calibration.plan).await?;
    let report = calibration.assess(&results);
    print::result(summary::render(&report))?;
    Ok(report.exit(arguments.strict))
}

fn agrees() -> bool {
    if !std::io::stdin().is_terminal() {
        return false;
    }
    print::say("Start them? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
