//! `matrix harden`: finds the changes that close a target's OPEN cells, measures them, and proposes
//! them.

mod search;
mod summary;
mod workload;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::Measuring;
use super::session::Session;
use super::session::experiment::{Experiment, Subject};
use super::{files, print};
use crate::causes::format;
use crate::causes::remedies::Remedies;
use crate::exit::Exit;
use crate::judge::effect;
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::edit;
use crate::model::keys;
use crate::model::project::Project;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::report::terminal;
use search::{Finding, Search};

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
    project.show_extended();
    let workloads = workload::requirements(&arguments.keep_working)?;
    project.attempts.extend(workloads.into_iter().map(Arc::new));
    let left = left_alone(&arguments.leave)?;
    let output = arguments.output.as_deref().map(source::absolute);
    output.as_deref().map(check_output).transpose()?;

    let session = Session::open(&project).await?;
    let finding =
        find(Experiment::new(&session, &project, &target), &project, &target, &left).await;
    session.close().await;
    let finding = finding?;

    let hardened = edit::vary(&target, finding.changes.iter().map(|change| &change.edit));
    let proposal = (!finding.changes.is_empty())
        .then(|| format::proposal(&target, &hardened, output.as_deref()));
    let width = terminal::width();
    print::result(summary::render(&finding, &target, &project, proposal.as_deref(), width))?;
    if let Some((path, proposal)) = output.zip(proposal) {
        files::write_all(&[(&path, proposal)])?;
        print::say(format!("Wrote {}", source::shown(&path)));
    }
    Ok(Exit::AsExpected)
}

fn left_alone(names: &[String]) -> Result<Vec<&'static str>, Problem> {
    let known = |name: &String| {
        let unknown =
            || Problem::new(format!("--leave: unknown key `{name}`")).suggest(name, keys::names());
        keys::find(name.trim()).map(|key| key.name).ok_or_else(unknown)
    };
    let mut left = names.iter().map(known).collect::<Result<Vec<_>, _>>()?;
    // Setting the one takes the other away.
    left.extend(left.contains(&"networks").then_some("network"));
    Ok(left)
}

/// The proposal holds only what changes, so it must never take the place of a file of the user's.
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

async fn find(
    mut experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    left: &[&str],
) -> anyhow::Result<Finding> {
    let before = experiment.baseline().await?;
    if let Some(cell) = effect::broken_requirement(&before) {
        anyhow::bail!("{} does not work even before any change: {}", cell.id, cell.evidence);
    }
    let is_open = |id: &str| {
        before.attempts.iter().any(|cell| cell.id == id && cell.verdict == Verdict::Open)
    };
    let open: Vec<_> =
        project.attempts.iter().map(Arc::as_ref).filter(|attempt| is_open(&attempt.id)).collect();
    let severities = open.iter().map(|attempt| (attempt.id.clone(), attempt.severity)).collect();
    let scope = crate::plan::scope(target, &project.settings);
    Search::new(experiment, &Remedies::gather(&open, &target.posture, &scope), before, severities)
        .run(left, &scope.words(&target.config.must_write).unwrap_or_default())
        .await
}
