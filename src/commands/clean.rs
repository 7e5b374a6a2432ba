//! `matrix clean`: removes what dead runs left behind, and nothing else.

use clap::Args;

use super::options::Selection;
use crate::exit::Exit;
use crate::print;
use crate::text::{count, printable};

#[derive(Args)]
pub struct Arguments {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn main(Arguments { dry_run }: Arguments) -> anyhow::Result<Exit> {
    let project = Selection::default().load(Vec::new())?;
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let mut removed = Vec::new();
    let mut problems = Vec::new();
    for outcome in crate::run::clean(&project.targets, dry_run).await {
        match outcome {
            Ok(what) => removed.push(format!("{verb} {}\n", printable(&what))),
            Err(problem) => problems.push(problem),
        }
    }
    print::result(format!("{}{verb} {}.\n", removed.concat(), count(removed.len(), "thing")))?;
    problems.iter().for_each(print::say);
    Ok(if problems.is_empty() { Exit::AsExpected } else { Exit::NotMeasured })
}
