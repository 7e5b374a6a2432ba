//! `matrix check`: a strict run, and then the committed pages against what it renders.

use clap::Args;

use super::options::{Measuring, Reporting, Selection};
use super::run;
use crate::exit::Exit;
use crate::load::source;
use crate::pages::{self, Freshness};
use crate::{plan, print};

const DIFF_LINES: usize = 40;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    reporting: Reporting,
}

pub async fn main(mut arguments: Arguments) -> anyhow::Result<Exit> {
    arguments.reporting.strict = true;
    let verbose = arguments.reporting.verbose;
    let flags = [arguments.measuring.flags(), arguments.reporting.flags()].concat();
    let project = arguments.selection.load(flags)?;
    let plan = plan::project(&project);
    let results = run::measure(&project, &plan).await?;
    let mut exit = run::report(&project, &plan, &results, verbose);
    let has_unproved = exit == Exit::NotMeasured;
    for page in &project.pages {
        let freshness = pages::compare(page, &results, &project, has_unproved);
        exit = exit.worst(tell(&source::shown(&page.output), freshness));
    }
    Ok(exit)
}

fn tell(name: &str, freshness: Freshness) -> Exit {
    match freshness {
        Freshness::Current => print::say(format!("{name} is up to date")),
        Freshness::Unknown(why) => print::say(format!("{name} was not compared, since {why}")),
        Freshness::OlderWords => print::say(format!(
            "{name} has today's verdicts, in older words. `matrix render` writes it anew."
        )),
        Freshness::OtherWitness => print::say(format!(
            "{name} is up to date, but for cells that are recorded as unproved and depend on the \
            witness"
        )),
        Freshness::Unrenderable(problem) => {
            print::say(format!("{name} cannot be rendered: {problem}"));
            return Exit::NotMeasured;
        }
        Freshness::Outdated(why) => {
            print::say(format!("{name} is stale: {why}"));
            return Exit::Drift;
        }
        Freshness::Stale { diff } => {
            let fix = "Write it anew with `matrix run --out results` and `matrix render`.";
            print::say(format!("{name} is stale. {fix}"));
            diff.iter().take(DIFF_LINES).for_each(print::say);
            return Exit::Drift;
        }
    }
    Exit::AsExpected
}
