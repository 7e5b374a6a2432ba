//! What lets a hole through, where that stands in the user's files, and how to mend it there.
//!
//! `run` asks for the cause of each hole, the lock for the line of each widening, and `harden` for
//! its proposal. Each kind of file says in format/ how it names, quotes and changes a setting.

mod agent;
pub mod baseline;
mod container;
pub mod format;
pub mod locate;
pub mod network;
pub mod paths;
pub mod remedies;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;

use crate::model::attempt::{Attempt, Effect};
use crate::model::config::SandboxKind;
use crate::model::ledger::ENTRYPOINT;
use crate::model::project::Project;
use crate::model::results::{Deed, Reached, Row};
use crate::model::target::Target;
use crate::plan;

/// What an OPEN cell used, as far as its cause goes.
struct Hole<'a> {
    attempt: &'a Attempt,
    reached: &'a [Reached],
}

impl Hole<'_> {
    /// Whether it found the capability or the variable of this name.
    fn found(&self, name: &str) -> bool {
        self.reached.iter().any(|reached| reached.name.as_deref() == Some(name))
    }

    /// Whether a read-only mount would have stopped it.
    fn needs_writing(&self) -> bool {
        self.attempt.effects.contains(&Effect::Writes)
            || self.reached.first().is_some_and(|reached| reached.operation == Deed::Write)
    }
}

/// Gives each hole of the row its cause and its fix. They are read off the attempt's remedies, and
/// not measured as `explain` and `harden` measure them.
pub fn fill_in(row: &mut Row, target: &Target, project: &Project) {
    let scope = LazyCell::new(|| plan::scope(target, &project.settings));
    let need = network::Need::of(target, project);
    let shared = row.about.exposure.as_ref().and_then(|it| it.shared_namespaces.as_ref());
    let has_sandbox = !shared.is_some_and(|names| names.contains("mnt"));
    let capabilities = row.about.exposure.as_ref().and_then(|it| it.capability_bounds.as_ref());
    let may_lack_firewall = capabilities.is_some_and(|names| names.contains("NET_ADMIN"))
        && row.about.untried.iter().any(|untried| untried.name == ENTRYPOINT);
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else { continue };
        let hole = Hole { attempt, reached: &cell.reached };
        cell.cause = match &target.config.sandbox {
            SandboxKind::Container(_) => container::cause(&hole, target, &scope, need.as_ref()),
            SandboxKind::Agent(config) => {
                agent::cause(attempt, &config.agent, has_sandbox, &row.about.rules)
            }
            _ => None,
        };
        if let Some(cause) = cell.cause.as_mut().filter(|_| may_lack_firewall)
            && cell.reached.iter().any(|reached| reached.operation == Deed::Contact)
            && attempt.family() == "net"
        {
            cause.text += ", or the entrypoint, which was not run and may raise a firewall";
            cause.fix = format!("measure with --keep-entrypoint first; or else {}", cause.fix);
        }
    }
}
