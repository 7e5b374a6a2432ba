//! What lets a hole through, where that stands in the user's files, and how to mend it there.
//!
//! `run` asks for the cause of each hole, the lock for the line of each widening, and `harden` for
//! its proposal. Each kind of file says in format/ how it names, quotes and changes a setting.

pub mod agent;
pub mod baseline;
mod container;
mod covers;
mod fix;
pub mod format;
pub mod guards;
pub mod locate;
mod mounts;
pub mod network;
pub mod paths;
pub mod pod;
pub mod remedies;
#[cfg(test)]
mod tests;
mod wrapper;

use std::cell::LazyCell;
use std::path::PathBuf;

use crate::expand::Scope;
use crate::model::attempt::{Attempt, Effect, Step};
use crate::model::config::SandboxKind;
use crate::model::engine::EngineKind;
use crate::model::key::Backend;
use crate::model::ledger::ENTRYPOINT;
use crate::model::project::Project;
use crate::model::results::{Cause, Deed, Reached, Row};
use crate::model::target::Target;
use crate::plan;
use crate::protocol::{PrimitiveKind, SystemCall};

/// What an OPEN cell used, as far as its cause goes.
struct Hole<'a> {
    attempt: &'a Attempt,
    reached: &'a [Reached],
    is_by_an_ordinary_user: bool,
    /// Paths inside of the host's mounts that came along with a share. None if they become
    /// read-only with it.
    submounts: Option<&'a [PathBuf]>,
}

/// What no advice may take away.
#[derive(Default)]
pub struct Needs {
    pub network: Option<network::Need>,
    pub must_write: Vec<PathBuf>,
}

enum Blame {
    Fixable(Cause),
    /// No setting closes it, or none that leaves what is needed.
    Unfixable(Cause),
}

impl Needs {
    pub fn of(target: &Target, project: &Project, scope: &Scope) -> Self {
        let paths = scope.words(&target.config.must_write).unwrap_or_default();
        let must_write = paths.into_iter().map(PathBuf::from).collect();
        Self { network: network::Need::of(target, project), must_write }
    }
}

impl Blame {
    /// `mount` is the cause of a hole in a mount that has to stay as it is.
    fn indispensable(mount: Cause) -> Self {
        let text = format!("{}, which `must_write` needs as it is", mount.text);
        Self::Unfixable(Cause {
            text,
            fix: "name less in `must_write`, or accept this".into(),
            ..mount
        })
    }
}

impl Hole<'_> {
    /// Whether it found the capability or the variable of this name.
    fn found(&self, name: &str) -> bool {
        self.reached.iter().any(|reached| reached.name.as_deref() == Some(name))
    }

    /// Whether a read-only mount would have stopped it.
    fn needs_writing(&self) -> bool {
        let writes =
            |reached: &Reached| matches!(reached.operation, Deed::Write | Deed::ChangeAttributes);
        self.attempt.effects.contains(&Effect::Writes)
            || self.uses(PrimitiveKind::KernelFiles)
            || self.reached.first().is_some_and(writes)
    }

    fn uses(&self, primitive: PrimitiveKind) -> bool {
        self.attempt.inside.iter().any(|step| step.primitive() == Some(primitive))
    }

    fn system_call(&self) -> Option<SystemCall> {
        self.attempt.inside.iter().find_map(Step::system_call)
    }

    fn is_closed_by_unsetting(&self, name: &str) -> bool {
        self.attempt.remedies.iter().flat_map(|remedy| &remedy.unset).any(|key| key.name == name)
    }
}

/// Gives each hole of the row its cause and its fix. They are read off the attempt's remedies, and
/// not measured as `explain` and `harden` measure them.
pub fn fill_in(row: &mut Row, target: &Target, project: &Project) {
    if let Some(agent) = target.config.agent() {
        return agent::fill_in(row, target, agent, project);
    }
    if target.config.backend() == Backend::Kubernetes {
        return pod::fill_in(row, target, project);
    }
    let scope = LazyCell::new(|| plan::scope(target, &project.settings));
    let needs = LazyCell::new(|| Needs::of(target, project, &scope));
    let is_by_an_ordinary_user =
        row.about.exposure.as_ref().is_some_and(|it| it.root == Some(false));
    let engine = row.about.engine;
    let shares = row.about.exposure.iter().flat_map(|exposure| &exposure.shares);
    let came_along =
        Vec::from_iter(shares.filter(|it| it.came_along).map(|it| PathBuf::from(&it.inside)));
    let stay_writable = engine.is_some_and(EngineKind::leaves_submounts_writable);
    let submounts = stay_writable.then_some(&came_along[..]);
    let capabilities = row.about.exposure.as_ref().and_then(|it| it.capability_bounds.as_ref());
    let may_lack_firewall = capabilities.is_some_and(|names| names.contains("NET_ADMIN"))
        && row.about.untried.iter().any(|untried| untried.name == ENTRYPOINT);
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else { continue };
        let hole = Hole { attempt, reached: &cell.reached, is_by_an_ordinary_user, submounts };
        let blame = match (&target.config.sandbox, engine) {
            (SandboxKind::Container(_), Some(engine)) => {
                container::blame(&hole, target, engine, &scope, &needs)
            }
            (SandboxKind::Wrapper(_), _) => wrapper::blame(&hole, target, &scope, &needs),
            _ => None,
        };
        cell.unfixable = matches!(blame, Some(Blame::Unfixable(_)));
        cell.cause = blame.map(|(Blame::Fixable(cause) | Blame::Unfixable(cause))| cause);
        if let Some(cause) = cell.cause.as_mut().filter(|_| may_lack_firewall)
            && cell.reached.iter().any(|reached| reached.operation == Deed::Contact)
            && attempt.family() == "net"
        {
            cause.text += ", or the entrypoint, which was not run and may raise a firewall";
            cause.fix = format!("measure with --keep-entrypoint first; or else {}", cause.fix);
        }
    }
}
