//! `matrix check`: a strict run, and then the committed pages against what it renders.

use clap::Args;

use super::options::{Measuring, Reporting, Selection};
use super::pages::{self, Rendered};
use super::{print, run};
use crate::exit::Exit;
use crate::load::source;
use crate::plan;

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
    let project = arguments
        .selection
        .load([arguments.measuring.flags(), arguments.reporting.flags()].concat())?;
    let (results, mut exit) =
        run::measure_and_report(&project, &plan::project(&project), verbose).await?;
    // Unproved cells would make any page look stale.
    let unproved = exit == Exit::NotMeasured;
    for page in &project.pages {
        let name = source::shown(&page.output);
        let committed = source::read_up_to(&page.output, 64 << 20)
            .map(|file| file.text.clone())
            .unwrap_or_default();
        match pages::render(page, &results, &project) {
            Err(problem) => {
                print::say(format!("{name} cannot be rendered: {problem}"));
                exit = exit.worst(Exit::NotMeasured);
            }
            Ok(Rendered::Partial(why)) => {
                print::say(format!("{name} was not compared, since {why}"))
            }
            Ok(Rendered::Outdated(why)) => {
                print::say(format!("{name} is stale: {why}"));
                exit = Exit::Drift;
            }
            Ok(Rendered::Text(text)) if text == committed => {
                print::say(format!("{name} is up to date"))
            }
            Ok(Rendered::Text(text))
                if unproved
                    && text.matches("INCONCLUSIVE").count()
                        > committed.matches("INCONCLUSIVE").count() =>
            {
                print::say(format!("{name} was not compared, since cells are unproved"))
            }
            Ok(Rendered::Text(_))
                if pages::differs_in_wording(page, &committed, &results, &project) =>
            {
                print::say(format!(
                    "{name} has today's verdicts, in older words. `matrix render` writes it anew."
                ))
            }
            Ok(Rendered::Text(text)) => {
                let fix = "Write it anew with `matrix run --out results` and `matrix render`.";
                print::say(format!("{name} is stale. {fix}"));
                let diff =
                    diffy::DiffOptions::new().set_context_len(0).create_patch(&committed, &text);
                // The first two lines would name the files.
                diff.to_string().lines().skip(2).take(DIFF_LINES).for_each(print::say);
                exit = Exit::Drift;
            }
        }
    }
    Ok(exit)
}
