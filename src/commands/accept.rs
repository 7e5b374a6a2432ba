//! `matrix accept`: writes proved verdicts into the targets' files, and their exposure into
//! matrix.lock.

use clap::Args;
use jiff::civil::Date;

use super::options::{Measuring, Selection};
use crate::exit::Exit;
use crate::load::problem::Problem;
use crate::model::verdict::Acceptance;
use crate::session::{Session, today};
use crate::{accept, files, load, plan, print};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Why the holes that this accepts are tolerated
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The last day on which that holds, such as 2030-01-31
    #[arg(long, value_name = "DATE", requires = "reason")]
    expires: Option<Date>,
    #[command(flatten)]
    measuring: Measuring,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let why = acceptance(arguments.reason, arguments.expires)?;
    let project = arguments.selection.load(arguments.measuring.flags())?;
    let plan = plan::project(&project);
    accept::check_target_files(&plan)?;
    let lock = load::lock::read(&project.root)?;
    let results = Session::once(&project, &plan).await?;

    let run =
        accept::Run { project: &project, plan: &plan, results: &results, lock: lock.as_ref() };
    let outcome = accept::prepare(&run, why.as_ref())?;
    outcome.refusals.iter().for_each(|refusal| print::say(&refusal.text));
    files::edit_all(&outcome.files)?;
    print::result(&outcome.summary)?;
    outcome.warnings.iter().for_each(print::say);
    Ok(outcome.exit)
}

fn acceptance(
    reason: Option<String>,
    expires: Option<Date>,
) -> Result<Option<Acceptance>, Problem> {
    if let Some(day) = expires
        && day < today()
    {
        return Err(Problem::new(format!("--expires {day} has already passed")));
    }
    match reason.as_deref().map(str::trim) {
        None => Ok(None),
        Some("") => Err(Problem::new("--reason is empty").fix("say why this is tolerated")),
        Some(reason) => Ok(Some(Acceptance { reason: reason.into(), expires })),
    }
}
