//! `matrix explain`: takes a target's settings away one at a time, and says what each was holding.

use super::options::Measuring;
use super::subject::Subject;
use crate::exit::Exit;
use crate::experiment::{self, Experiment};
use crate::explain::{self, summary};
use crate::print;
use crate::report::terminal;
use crate::session::Session;

const HEADINGS: &str = "\
What the headings mean:
  Rests on                 without that setting the cell is OPEN, or no limit is left to enforce
  Each of these suffices   no one setting is needed, and each of these blocks it alone
  Needs no one setting     the settings overlap in some other way
  The runtime's defaults   it is BLOCKED with every restricting setting gone; a read-only mount
                           is never made writable, so it may be that too
  Unsettled                the variation that would show it left the cell unproved
  OPEN because of          without that setting the cell is BLOCKED
  Kept working by          without it, `must_reach` or `must_write` fails
  Buys nothing             no other heading names it; it may still stop what no attempt tries

The exit code is 3 if a cell is unsettled or a variation does not run, and otherwise 0.";

#[derive(clap::Args)]
#[command(after_help = HEADINGS)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// List the settings that would be taken away, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    measuring: Measuring,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let (project, target) = arguments.subject.load(arguments.measuring)?;
    experiment::check_can_vary(&target)?;
    let parts = explain::parts(&target);
    if arguments.dry_run {
        print::result(summary::preview(&target.key, &parts, terminal::width()))?;
        return Ok(Exit::AsExpected);
    }
    let session = Session::open(&project).await?;
    let ablation = explain::ablate(Experiment::new(&session, &project, &target), &parts).await;
    session.close().await;
    let ablation = ablation?;
    print::result(summary::render(&ablation, &parts, &target.config, terminal::width()))?;
    Ok(if explain::is_complete(&ablation) { Exit::AsExpected } else { Exit::NotMeasured })
}
