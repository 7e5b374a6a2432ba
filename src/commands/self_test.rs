//! `matrix self-test`.

use crate::exit::Exit;
use crate::load::{self, Request};
use crate::text::{count, printable};
use crate::{print, self_test};

pub fn main() -> anyhow::Result<Exit> {
    let project = load::project(&Request::default())?;
    let tally = self_test::run(&project);
    tally.remarks.iter().for_each(print::say);
    let mut text = String::new();
    for failure in &tally.failures {
        text += &format!("FAILED {}\n", printable(failure));
    }
    text +=
        &format!("Replayed {} and the drift logic.\n", count(project.attempts.len(), "attempt"));
    text += &format!("{} passed, {} failed\n", tally.passed, tally.failures.len());
    print::result(text)?;
    Ok(if tally.failures.is_empty() { Exit::AsExpected } else { Exit::Drift })
}
