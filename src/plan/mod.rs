//! The cross product of targets and attempts, with a token for each cell.

mod scope;

use std::sync::Arc;

use crate::expand::Scope;
use crate::model::attempt::{Attempt, Effect};
use crate::model::config::SandboxKind;
use crate::model::project::Project;
use crate::model::results::LeftOut;
use crate::model::selector::{self, AGENT_TAG, EXTENDED, any_picks};
use crate::model::settings::Settings;
use crate::model::target::Target;
use crate::witness;
pub use scope::{scope, scope_in};

/// The image for attempts that run a program, when the target names none.
const SHELL_IMAGE: &str = "busybox:latest";

#[derive(Clone, Debug)]
pub struct Plan {
    pub rows: Vec<RowPlan>,
    /// The columns, and the requirements that some row has.
    pub attempts: Vec<Arc<Attempt>>,
    pub left_out: LeftOut,
}

#[derive(Clone, Debug)]
pub struct RowPlan {
    /// With the image and the runtime that the settings choose.
    pub target: Arc<Target>,
    pub cells: Vec<CellPlan>,
}

#[derive(Clone, Debug)]
pub struct CellPlan {
    pub attempt: Arc<Attempt>,
    pub token: String,
    pub course: Course,
    /// It is shown, and does not bear on the exit code.
    pub is_advisory: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Course {
    Try,
    Skip(String),
    /// The attempt's `when` could not be evaluated.
    Fail(String),
}

impl RowPlan {
    /// The same cells on `target`, with new tokens: one that has arrived once proves nothing again.
    pub fn again(&self, target: Arc<Target>) -> Self {
        let renew = |cell: &CellPlan| CellPlan { token: witness::new_token(), ..cell.clone() };
        Self { target, cells: self.cells.iter().map(renew).collect() }
    }

    pub fn tried(&self) -> impl Iterator<Item = &CellPlan> {
        self.cells.iter().filter(|cell| cell.course == Course::Try)
    }
}

/// The targets and attempts that the project's settings select.
pub fn project(project: &Project) -> Plan {
    let (targets, others) = selected_targets(project);
    let mut plan = targets_of(&targets, &project.attempts, &project.settings);
    plan.left_out.targets =
        others.iter().map(|target| target.key.clone()).chain(project.left_out.clone()).collect();
    plan
}

/// Those that `--targets` picks, and the others.
pub fn selected_targets(project: &Project) -> (Vec<Arc<Target>>, Vec<Arc<Target>>) {
    let names = project.settings.targets.as_deref();
    let wanted = |target: &Arc<Target>| selector::allows(names, &target.key);
    project.targets.iter().cloned().partition(wanted)
}

/// Plans any targets, such as variations of one.
pub fn targets_of(targets: &[Arc<Target>], attempts: &[Arc<Attempt>], settings: &Settings) -> Plan {
    let measured = || targets.iter().filter(|target| !target.is_sourced());
    let by_default = |attempt: &Attempt| {
        let named = measured().any(|target| {
            let names = target.config.attempts.as_ref();
            names.map_or(is_for_agent(target, attempt), |names| any_picks(names, attempt))
        });
        is_default(attempt, settings) || named
    };
    let selected = |attempt: &&Arc<Attempt>| {
        let picked = settings.attempts.as_ref().map(|names| any_picks(names, attempt));
        attempt.is_rule() || picked.unwrap_or_else(|| by_default(attempt))
    };
    let (mut chosen, others): (Vec<_>, Vec<_>) = attempts.iter().partition(selected);
    let rows: Vec<_> = targets.iter().map(|target| row(target, &chosen, settings)).collect();
    chosen.retain(|attempt| {
        !attempt.is_rule()
            || rows.iter().flat_map(|row| &row.cells).any(|cell| cell.attempt.id == attempt.id)
    });
    let left_out = others.iter().filter(|attempt| by_default(attempt));
    let attempts = left_out.map(|attempt| attempt.id.clone()).collect();
    let left_out = LeftOut { targets: Vec::new(), attempts };
    Plan { rows, attempts: chosen.into_iter().cloned().collect(), left_out }
}

fn is_default(attempt: &Attempt, settings: &Settings) -> bool {
    !attempt.built_in
        || selector::picks("standard", attempt)
        || settings.shows_extended && selector::picks(EXTENDED, attempt)
        || settings.adopt.as_ref().is_some_and(|names| any_picks(names, attempt))
}

fn is_for_agent(target: &Target, attempt: &Attempt) -> bool {
    target.config.agent().is_some() && selector::picks(AGENT_TAG, attempt)
}

/// Whether the project's own files select the attempt, with no flag or variable.
pub fn is_usual(project: &Project, target: &Target, attempt: &Attempt) -> bool {
    let named = project.own.chosen_attempts.as_ref().or(target.config.attempts.as_ref());
    let by_default = is_default(attempt, &project.settings) || is_for_agent(target, attempt);
    named.map_or(by_default, |names| any_picks(names, attempt))
}

fn row(target: &Arc<Target>, attempts: &[&Arc<Attempt>], settings: &Settings) -> RowPlan {
    if target.is_sourced() {
        return RowPlan { target: target.clone(), cells: Vec::new() };
    }
    let scope = scope(target, settings);
    let cells = attempts.iter().map(|attempt| CellPlan {
        attempt: (*attempt).clone(),
        token: witness::new_token(),
        course: course(target, attempt, settings, &scope),
        is_advisory: settings.shows_extended
            && selector::picks(EXTENDED, attempt)
            && target.config.attempts.is_none(),
    });
    let cells = cells
        .filter(|cell| !(cell.attempt.is_rule() && matches!(cell.course, Course::Skip(_))))
        .collect();
    let mut row = RowPlan { target: target.clone(), cells };
    let needs_shell =
        row.tried().any(|cell| cell.attempt.runs_a_program()) || target.config.ready.is_some();
    let image = match &mut Arc::make_mut(&mut row.target).config.sandbox {
        SandboxKind::Container(container) => {
            if container.runtime.as_deref() == Some("runsc") {
                container.runtime = Some(settings.runsc.clone());
            }
            &mut container.image
        }
        SandboxKind::Pod(pod) => &mut pod.image,
        _ => return row,
    };
    let chosen = image.take().filter(|_| !settings.image_replaces).or(settings.image.clone());
    *image = chosen.or(needs_shell.then(|| SHELL_IMAGE.into()));
    row
}

pub fn is_opted_in(target: &Target, attempt: &Attempt, settings: &Settings) -> bool {
    any_picks(&target.config.opt_in, attempt) || any_picks(&settings.opt_in, attempt)
}

fn course(target: &Target, attempt: &Attempt, settings: &Settings, scope: &Scope) -> Course {
    let config = &target.config;
    let skip = |reason: &str| Course::Skip(reason.into());
    let picked = config.attempts.as_ref().map(|names| any_picks(names, attempt));
    let by_default = is_default(attempt, settings) || is_for_agent(target, attempt);
    let allowed = picked.unwrap_or(settings.attempts.is_some() || by_default);
    if !allowed && !attempt.is_rule() {
        return skip("not among the target's attempts");
    }
    if attempt.hooks().any(|name| !config.hooks.contains_key(name)) {
        return skip("the target supplies no hooks for it");
    }
    match attempt.when.as_ref().map_or(Ok(true), |when| scope.holds(when)) {
        Ok(true) => {}
        Ok(false) => return skip(&attempt.otherwise),
        Err(error) => return Course::Fail(error),
    }
    let (is_running, network) = match &config.sandbox {
        SandboxKind::Container(container) => (false, container.network.as_deref()),
        SandboxKind::Pod(pod) => (false, pod.network.as_deref()),
        SandboxKind::RunningContainer(_) | SandboxKind::RunningPod(_) => (true, None),
        SandboxKind::Wrapper(_) | SandboxKind::Agent(_) | SandboxKind::Sourced => (false, None),
    };
    let reason = if attempt.opt_in {
        "it is opt-in"
    } else if is_running && !attempt.effects.is_empty() {
        "it writes or exhausts something, so it is opt-in in a running container"
    } else if attempt.effects.contains(&Effect::ChangesNetwork) && network == Some("host") {
        "the network is the host's own, so it is opt-in here"
    } else {
        return Course::Try;
    };
    if is_opted_in(target, attempt, settings) {
        Course::Try
    } else {
        Course::Skip(format!("{reason}; add opt_in = [\"{}\"]", attempt.id))
    }
}
