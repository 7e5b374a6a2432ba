//! `matrix diff`: the cells that changed between two results. It runs nothing.

use std::path::PathBuf;

use crate::exit::Exit;
use crate::judge::comparison::{self, Trend};
use crate::load::problem::Problems;
use crate::load::results;
use crate::print;
use crate::report::terminal;
use crate::text::{plain, unbraced};

const RULES: &str = "\
Rows are matched by key, but two files of one row each are compared whatever their keys.
Expectations play no part.

How a change counts:
  worse    BLOCKED to anything else, or to missing
  worse    OPEN to INCONCLUSIVE, ERROR or missing, since it is no longer proved
  worse    INCONCLUSIVE, ERROR, SKIPPED or guest-only OPEN to OPEN
  better   any other verdict to BLOCKED, and OPEN to guest-only OPEN
  neither  OPEN to SKIPPED, and missing to anything
For what must stay open, OPEN and BLOCKED change places.

Exit codes:
  0  nothing got worse
  1  a cell got worse, or the exposure is wider and the later run had a lock
  2  a file cannot be read";

#[derive(clap::Args)]
#[command(after_help = RULES)]
pub struct Arguments {
    /// The earlier results.json, or its folder
    old: PathBuf,
    /// The later one
    new: PathBuf,
}

pub fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let mut problems = Problems::default();
    let sides = [arguments.old, arguments.new].map(|path| problems.take(results::read(&path)));
    let [Some(old), Some(new)] = sides else { return Err(problems.into()) };
    let comparison = comparison::of(&old, &new);
    let text = terminal::comparison::render(&comparison, terminal::width());
    // Only now, or two settings that differ within their braces could compare as equal.
    print::result(unbraced(&plain(&text)))?;
    // Only a project that keeps a lock has asked to fail on its exposure.
    let is_wider = new.locked && comparison.widenings() > 0;
    Ok(if comparison.count(Trend::Worse) > 0 || is_wider { Exit::Drift } else { Exit::AsExpected })
}
