//! `matrix run`: load, plan, run, judge, report.

use clap::Args;

use super::options::{Measuring, Reporting, Selection};
use crate::exit::Exit;
use crate::judge::{self, drift};
use crate::load::problem::Problem;
use crate::model::project::Project;
use crate::model::results::{Results, Status};
use crate::model::selector::{self, EXTENDED};
use crate::plan::{self, Plan};
use crate::report::terminal::Screen;
use crate::session::{Session, today};
use crate::text::{count, shorten};
use crate::{load, out, preview, print, report};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Print what would be started and tried, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long, hide = true)]
    self_test: bool,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    reporting: Reporting,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    if arguments.self_test {
        return super::self_test::main();
    }
    let verbose = arguments.reporting.verbose;
    let flags = [arguments.measuring.flags(), arguments.reporting.flags()].concat();
    let mut project = arguments.selection.load(flags)?;
    project.show_extended();
    let plan = plan::project(&project);
    if arguments.dry_run {
        print::result(preview::render(&plan, &project.settings))?;
        return Ok(Exit::AsExpected);
    }
    let results = measure(&project, &plan).await?;
    Ok(report(&project, &plan, &results, verbose))
}

/// Measures the plan, and holds it against the project's lock.
pub async fn measure(project: &Project, plan: &Plan) -> anyhow::Result<Results> {
    out::check(project)?;
    let lock = load::lock::require(project)?;
    let others = &plan.left_out.targets;
    if !others.is_empty() {
        let note = format!("Leaving out {}: {}", count(others.len(), "target"), others.join(", "));
        print::say(shorten(&note, 400));
    }
    let mut results = Session::once(project, plan).await?;
    judge::lock::hold(lock.as_ref(), project, &mut results, today());
    results.run.strict = project.settings.strict;
    Ok(results)
}

pub fn report(project: &Project, plan: &Plan, results: &Results, verbose: bool) -> Exit {
    let mut exit = drift::exit(results, project.settings.strict);
    // A report that could not be written must not hide drift.
    for outcome in [print_results(project, results, verbose), out::write(project, results)] {
        if let Err(error) = outcome {
            print::note(Problem::new(error.to_string()));
            exit = exit.worst(Exit::NotMeasured);
        }
    }
    mention_missing_rows(project, results);
    mention_more_attempts(project, plan);
    exit
}

pub fn print_results(project: &Project, results: &Results, verbose: bool) -> anyhow::Result<()> {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let screen = Screen { verbose, command: Some(words.collect()) };
    let text = report::format(&project.settings.format, results, &project.templates, &screen);
    print::result(text.map_err(anyhow::Error::msg)?)
}

fn mention_missing_rows(project: &Project, results: &Results) {
    let optional = results.targets.iter().filter(|row| row.about.optional);
    let missing = optional.filter(|row| row.status == Status::Unavailable).count();
    if missing == 0 {
        return;
    }
    let how = if project.root.join("scripts/lab").exists() {
        "run `scripts/lab matrix run`, which installs what they need"
    } else {
        "install what the table says that each one lacks"
    };
    print::say(format!("To get the other rows ({missing}), {how}."));
}

fn mention_more_attempts(project: &Project, plan: &Plan) {
    let has_chosen = project.settings.adopt.is_some() || project.settings.attempts.is_some();
    let has_extended = plan.attempts.iter().any(|attempt| selector::picks(EXTENDED, attempt));
    if project.own.exists && !has_chosen && !has_extended {
        print::say(
            "There are more attempts. To make them, add adopt = [\"extended\"] to [settings].",
        );
    }
}
