//! `matrix run`: load, plan, run, judge, report.

use std::fmt::Write;

use clap::Args;

use super::options::{Measuring, Reporting, Selection};
use super::session::{Session, today};
use super::{files, print};
use crate::exit::Exit;
use crate::judge::{self, drift};
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::model::project::Project;
use crate::model::results::{Results, Status, WHOLE_RESULTS};
use crate::model::selector;
use crate::model::settings::Settings;
use crate::plan::{self, Course, Plan};
use crate::report::terminal::{self, BOLD, Screen, paragraph};
use crate::report::{self, OUT_FILES};
use crate::text::{count, printable};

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
    let mut project = arguments
        .selection
        .load([arguments.measuring.flags(), arguments.reporting.flags()].concat())?;
    project.show_extended();
    let plan = plan::project(&project);
    if arguments.dry_run {
        return print::result(preview(&plan, &project)).map(|()| Exit::AsExpected);
    }
    Ok(measure_and_report(&project, &plan, verbose).await?.1)
}

pub async fn measure_and_report(
    project: &Project,
    plan: &Plan,
    verbose: bool,
) -> anyhow::Result<(Results, Exit)> {
    check_outputs(project)?;
    let lock = load::lock::read(&project.root)?;
    let others = &plan.left_out.targets;
    if !others.is_empty() {
        let note = format!("Leaving out {}: {}", count(others.len(), "target"), others.join(", "));
        print::say(crate::text::shorten(&note, 400));
    }
    let mut results = Session::once(project, plan).await?;
    lock.inspect(|lock| judge::lock::apply(lock, project, &mut results, today()));
    results.run.strict = project.settings.strict;
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let screen = Screen { verbose, command: Some(words.collect()) };
    let mut exit = drift::exit(&results, project.settings.strict);
    let printed = report::format(&project.settings.format, &results, &project.templates, &screen)
        .map_err(anyhow::Error::msg)
        .and_then(print::result);
    // A report that could not be written must not hide drift.
    for error in [printed, write_out(project, &results)].into_iter().filter_map(Result::err) {
        print::note(Problem::new(error.to_string()));
        exit = exit.worst(Exit::NotMeasured);
    }
    let optional = results.targets.iter().filter(|row| row.about.optional);
    let missing = optional.filter(|row| row.status == Status::Unavailable).count();
    if missing > 0 {
        let how = if project.root.join("scripts/lab").exists() {
            "run `scripts/lab matrix run`, which installs what they need"
        } else {
            "install what the table says that each one lacks"
        };
        print::say(format!("To get the other rows ({missing}), {how}."));
    }
    let Settings { adopt, attempts, .. } = &project.settings;
    let has_extended = plan.attempts.iter().any(|it| selector::picks(selector::EXTENDED, it));
    if project.own.exists && adopt.is_none() && attempts.is_none() && !has_extended {
        print::say(
            "There are more attempts. To make them, add adopt = [\"extended\"] to [settings].",
        );
    }
    Ok((results, exit))
}

fn check_outputs(project: &Project) -> anyhow::Result<()> {
    project.pages.iter().try_for_each(|page| files::check_not_input(&page.output))?;
    let pages = project.pages.iter().map(|page| page.template.clone());
    let used = OUT_FILES.iter().map(|file| format!("{file}.j2")).chain(pages);
    let errors = used.filter_map(|name| report::check(&name, &project.templates).err());
    Problems(errors.map(Problem::new).collect()).or(())?;
    let Some(folder) = &project.settings.out else { return Ok(()) };
    OUT_FILES.iter().try_for_each(|file| files::check_not_input(&folder.join(file)))?;
    files::check_folder(folder).map_err(|error| {
        Problem::new(format!("cannot write to {}: {error}", folder.display()))
            .fix("name another folder with --out")
            .into()
    })
}

fn write_out(project: &Project, results: &Results) -> anyhow::Result<()> {
    let Some(folder) = &project.settings.out else { return Ok(()) };
    let rendered = OUT_FILES.map(|file| {
        report::render(&format!("{file}.j2"), results, &project.templates)
            .map(|text| (folder.join(file), text))
    });
    // One broken template must not cost the other files.
    files::write_all(&Vec::from_iter(rendered.iter().flatten().map(|(path, text)| (path, text))))?;
    // `render` and `diff` need the results whole, whatever a template makes of results.json.
    let (whole, path) = (serde_json::json!(results), folder.join(WHOLE_RESULTS));
    match rendered[0].as_ref().ok().and_then(|(_, text)| serde_json::from_str(text).ok()) {
        Some::<serde_json::Value>(written) if written == whole => drop(std::fs::remove_file(path)),
        _ => files::write_all(&[(path, crate::text::printable_json(&format!("{whole:#}\n")))])?,
    }
    rendered.into_iter().try_for_each(|outcome| outcome.map(drop).map_err(anyhow::Error::msg))
}

pub fn preview(plan: &Plan, project: &Project) -> String {
    let (mut text, width) = (String::new(), terminal::width());
    for row in &plan.rows {
        let _ = writeln!(text, "{BOLD}{}{BOLD:#}", printable(&row.target.key));
        let setup = row.target.config.setup.iter().map(|step| step.command.templates().join(" "));
        text.extend(setup.map(|command| paragraph("  sets up: ", &command, width)));
        text += &paragraph("  starts:  ", &crate::backend::preview(&row.target), width);
        for (heading, tried) in [("  tries:   ", true), ("  skips:   ", false)] {
            let cells = row.cells.iter().filter(|cell| (cell.course == Course::Try) == tried);
            let ids: Vec<_> = cells.map(|cell| cell.attempt.id.as_str()).collect();
            text.extend((!ids.is_empty()).then(|| paragraph(heading, &ids.join(", "), width)));
        }
    }
    let Settings { witness, egress, egress_ip, metadata, .. } = &project.settings;
    let named: Vec<_> =
        [witness, egress, egress_ip, metadata].into_iter().flatten().cloned().collect();
    let named =
        if named.is_empty() { "none, beyond any in `must_reach`" } else { &named.join(", ") };
    text + &paragraph("Outside addresses: ", named, width)
}
