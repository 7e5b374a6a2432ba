//! `matrix harden`: proposes the changes that close a target's OPEN cells.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::Measuring;
use super::subject::Subject;
use crate::exit::Exit;
use crate::experiment::{self, Experiment};
use crate::harden::{self, Wishes, summary, workload};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::config::Agent;
use crate::model::keys;
use crate::report::terminal;
use crate::session::Session;
use crate::{files, print};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// A shell command that has to exit 0 inside the sandbox; may be given several times
    #[arg(long, value_name = "COMMAND")]
    keep_working: Vec<String>,
    /// Settings that must stay as they are, such as `runtime,network`
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    leave: Vec<String>,
    /// Also write the proposal to this file, which must not exist yet
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    measuring: Measuring,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let (mut project, target) = arguments.subject.load(arguments.measuring)?;
    if target.config.agent().is_none() {
        experiment::check_can_vary(&target)?;
    }
    project.show_extended();
    let workloads = workload::requirements(&arguments.keep_working)?;
    project.attempts.extend(workloads.into_iter().map(Arc::new));
    let left = match target.config.agent() {
        Some(agent) => settings_left_alone(&arguments.leave, agent)?,
        None => left_alone(&arguments.leave)?,
    };
    let wishes = Wishes { left, output: arguments.output.as_deref().map(source::absolute) };
    if let Some(path) = &wishes.output {
        check_output(path)?;
    }

    let session = Session::open(&project).await?;
    let experiment = Experiment::new(&session, &project, &target);
    let finding = harden::find(experiment, &project, &target, &wishes).await;
    session.close().await;
    let finding = finding?;

    let width = terminal::width();
    print::result(summary::render(&finding, &target, &project, width))?;
    if let Some((path, proposal)) = wishes.output.zip(finding.whole_file.or(finding.proposal)) {
        files::write_all(&[(&path, proposal)])?;
        print::say(format!("Wrote {}", source::shown(&path)));
    }
    Ok(Exit::AsExpected)
}

fn left_alone(names: &[String]) -> Result<Vec<String>, Problem> {
    let mut left = Vec::new();
    for name in names {
        let Some(key) = keys::find(name.trim()) else {
            let problem = Problem::new(format!("--leave: unknown key `{name}`"));
            return Err(problem.suggest(name, keys::names()));
        };
        left.push(key.name.to_owned());
    }
    // Setting the one takes the other away.
    if left.iter().any(|name| name == "networks") {
        left.push("network".into());
    }
    Ok(left)
}

/// Each is a dotted key of the agent's own settings.
fn settings_left_alone(names: &[String], agent: &Agent) -> Result<Vec<String>, Problem> {
    let rules = &agent.definition.settings;
    let top = |dotted: &str| dotted.trim().split('.').next().unwrap_or_default().to_owned();
    let known = Vec::from_iter(rules.copy.iter().chain(&rules.copy_too).map(|key| top(key)));
    if let Some(name) = names.iter().find(|name| !known.contains(&top(name))) {
        return Err(Problem::new(format!("--leave: unknown key `{name}`")).suggest(name, known));
    }
    Ok(names.iter().map(|name| name.trim().into()).collect())
}

/// A proposal may hold only what changes, so it must never take the place of a file of the user's.
fn check_output(path: &Path) -> Result<(), Problem> {
    let name = source::shown(path);
    if path.symlink_metadata().is_ok() {
        return Err(
            Problem::new(format!("{name} already exists")).fix("name a new file with --output")
        );
    }
    files::check_folder(path.parent().unwrap_or(path))
        .map_err(|error| Problem::new(format!("cannot write {name}: {error}")))
}
