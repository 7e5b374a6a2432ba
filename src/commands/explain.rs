//! `matrix explain`: takes a target's settings away one at a time, and says what each was holding.

use super::options::Measuring;
use super::subject::Subject;
use crate::exit::Exit;
use crate::experiment::{self, Experiment};
use crate::explain::{self, summary};
use crate::print;
use crate::report::terminal;
use crate::session::Session;

#[derive(clap::Args)]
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
