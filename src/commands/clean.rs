//! `matrix clean`: removes what dead runs left behind, and nothing else.

use clap::Args;

use super::options::Selection;
use super::print;
use crate::exit::Exit;
use crate::text::{count, printable};

#[derive(Args)]
pub struct Arguments {
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn main(Arguments { dry_run }: Arguments) -> anyhow::Result<Exit> {
    let project = Selection::default().load(Vec::new())?;
    let (removed, problems): (Vec<_>, Vec<_>) =
        crate::run::clean(&project.targets, dry_run).await.into_iter().partition(Result::is_ok);
    let verb = if dry_run { "Would remove" } else { "Removed" };
    let lines: String =
        removed.iter().flatten().map(|what| format!("{verb} {}\n", printable(what))).collect();
    print::result(format!("{lines}{verb} {}.\n", count(removed.len(), "thing")))?;
    problems.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(print::say);
    Ok(if problems.is_empty() { Exit::AsExpected } else { Exit::NotMeasured })
}
