//! `matrix run`: load, plan, run, judge, report.

use clap::Args;

use super::options::{Measuring, Reporting, Selection};
use crate::exit::Exit;
use crate::judge::{self, drift};
use crate::load::built_in;
use crate::load::problem::{Problem, Problems};
use crate::load::settings::Flags;
use crate::model::attempt::Attempt;
use crate::model::config::SandboxKind;
use crate::model::key::Backend;
use crate::model::project::Project;
use crate::model::results::{Results, Row};
use crate::model::selector::{self, EXTENDED};
use crate::plan::{self, Plan, unstarted};
use crate::report::terminal::Screen;
use crate::session::{Session, today};
use crate::text::{count, shorten, unbraced};
use crate::{host, load, out, preview, print, report};

const MANUAL_KEY: &str = "manual";
/// A person has to get round to it.
const MANUAL_TIMEOUT: &str = "30m";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Print what would be started and tried, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Print a line for any sandbox or agent to run, and wait for its answer
    #[arg(long, conflicts_with_all = ["files", "command", "targets", "ignore"])]
    manual: bool,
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
    let mut project = match arguments.manual {
        true => load_manual(arguments.selection, flags)?,
        false => arguments.selection.load(flags)?,
    };
    project.show_extended();
    let plan = plan::project(&project);
    if arguments.dry_run {
        let preview = preview::render(&plan, &project.settings);
        print::result(if verbose { preview } else { unbraced(&preview) })?;
        let is_whole = plan.rows.iter().all(|row| row.target.unreadable().is_none());
        return Ok(if is_whole { Exit::AsExpected } else { Exit::NotMeasured });
    }
    let results = measure(&project, &plan).await?;
    let exit = report(&project, &plan, &results, verbose);
    if arguments.manual {
        mention_skipped(
            &plan,
            unstarted::has_to_start_it,
            "`matrix` would have to start the sandbox",
        );
    }
    Ok(exit)
}

/// The project's settings and attempts apply as they do to a wrapper after `--`.
fn load_manual(selection: Selection, mut flags: Flags) -> Result<Project, Problems> {
    if !flags.iter().any(|(key, _)| *key == "target_timeout") {
        flags.push(("target_timeout", MANUAL_TIMEOUT.into()));
    }
    let key = String::from(MANUAL_KEY);
    let mut project =
        Selection { command: vec![key.clone()], targets: vec![key], ..selection }.load(flags)?;
    project.targets = vec![built_in::undescribed(MANUAL_KEY, SandboxKind::Manual)];
    Ok(project)
}

/// The first screen leaves out SKIPPED cells.
pub fn mention_skipped(plan: &Plan, is_left_out: fn(&Attempt) -> bool, why: &str) {
    let left_out = plan.attempts.iter().filter(|attempt| is_left_out(attempt));
    let ids = Vec::from_iter(left_out.map(|attempt| attempt.id.as_str()));
    if !ids.is_empty() {
        let attempts = count(ids.len(), "attempt");
        print::say(format!("SKIPPED {attempts}, for which {why}: {}.", ids.join(", ")));
    }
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
    mention_more_attempts(project, plan);
    exit.worst(mention_own_sandbox(project, results))
}

/// An engine says where its host is. For a wrapper, the host is wherever `matrix` runs.
fn mention_own_sandbox(project: &Project, results: &Results) -> Exit {
    let is_wrapped_here = |row: &Row| {
        row.about.backend == Backend::Command.name() && row.about.host.contains_key("kernel")
    };
    if !host::is_a_sandbox() || !results.measured().any(is_wrapped_here) {
        return Exit::AsExpected;
    }
    print::say(
        "matrix itself runs in a container or another sandbox, which stood for the host here. \
        These results say nothing of its boundary. To measure that, run `matrix inside`.",
    );
    let is_unsandboxed = |row: &Row| {
        let shared = row.about.exposure.as_ref().and_then(|it| it.shared_namespaces.as_ref());
        is_wrapped_here(row) && shared.is_none_or(|names| names.contains("mnt"))
    };
    // Whoever names no target there, and has no sandbox to start, has meant the one around them.
    let has_only_built_in = !project.own.exists
        && project
            .targets
            .iter()
            .map(|it| &it.key)
            .eq(project.built_in_targets.iter().map(|it| &it.key));
    match has_only_built_in && results.measured().all(is_unsandboxed) {
        true => Exit::NotMeasured,
        false => Exit::AsExpected,
    }
}

pub fn print_results(project: &Project, results: &Results, verbose: bool) -> anyhow::Result<()> {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let screen = Screen { verbose, command: Some(words.collect()) };
    let text = report::format(&project.settings.format, results, &project.templates, &screen);
    print::result(text.map_err(anyhow::Error::msg)?)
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
