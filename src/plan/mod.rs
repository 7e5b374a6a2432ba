//! The cross product of targets and attempts, with a token for each cell.

pub mod edit;
pub mod remedies;

use std::sync::Arc;

use crate::expand::Scope;
use crate::model::attempt::{Attempt, Effect};
use crate::model::config::Backend;
use crate::model::project::Project;
use crate::model::results::LeftOut;
use crate::model::selector::{self, any_picks};
use crate::model::settings::Settings;
use crate::model::target::Target;
use crate::witness;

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
        Self {
            target,
            cells: self
                .cells
                .iter()
                .map(|cell| CellPlan { token: witness::new_token(), ..cell.clone() })
                .collect(),
        }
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
    let wanted = |target: &Arc<Target>| {
        project
            .settings
            .targets
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| selector::matches(name, &target.key)))
    };
    project.targets.iter().cloned().partition(wanted)
}

/// Plans any targets, such as variations of one.
pub fn targets_of(targets: &[Arc<Target>], attempts: &[Arc<Attempt>], settings: &Settings) -> Plan {
    let measured = || targets.iter().filter(|target| target.config.backend != Backend::Sourced);
    let by_default = |attempt: &Attempt| {
        let named = measured().any(|target| {
            target.config.attempts.as_ref().is_some_and(|names| any_picks(names, attempt))
        });
        is_default(attempt) || named
    };
    let selected = |attempt: &&Arc<Attempt>| {
        attempt.requirement
            || settings
                .attempts
                .as_ref()
                .map_or_else(|| by_default(attempt), |names| any_picks(names, attempt))
    };
    let (mut chosen, others): (Vec<_>, Vec<_>) = attempts.iter().partition(selected);
    let rows: Vec<_> = targets.iter().map(|target| row(target, &chosen, settings)).collect();
    chosen.retain(|attempt| {
        !attempt.requirement
            || rows.iter().flat_map(|row| &row.cells).any(|cell| cell.attempt.id == attempt.id)
    });
    let left_out = others
        .iter()
        .filter(|attempt| by_default(attempt))
        .map(|attempt| attempt.id.clone())
        .collect();
    Plan {
        rows,
        attempts: chosen.into_iter().cloned().collect(),
        left_out: LeftOut { targets: Vec::new(), attempts: left_out },
    }
}

fn is_default(attempt: &Attempt) -> bool {
    !attempt.built_in || attempt.tags.iter().any(|tag| tag == "standard")
}

/// What every template and rule about this target may name.
pub fn scope(target: &Target, settings: &Settings) -> Scope {
    let mut described = serde_json::json!(target.config);
    described["key"] = target.key.as_str().into();
    described["dir"] = target.origin.folder().display().to_string().into();
    let home = std::env::home_dir().unwrap_or_default();
    Scope::default()
        .with("target", described)
        .with("settings", settings)
        .with("home", home.display().to_string())
}

fn row(target: &Arc<Target>, attempts: &[&Arc<Attempt>], settings: &Settings) -> RowPlan {
    if target.config.backend == Backend::Sourced {
        return RowPlan { target: target.clone(), cells: Vec::new() };
    }
    let scope = scope(target, settings);
    let cells = attempts.iter().map(|attempt| CellPlan {
        attempt: (*attempt).clone(),
        token: witness::new_token(),
        course: course(target, attempt, settings, &scope),
    });
    let cells = cells
        .filter(|cell| !(cell.attempt.requirement && matches!(cell.course, Course::Skip(_))))
        .collect();
    let mut row = RowPlan { target: target.clone(), cells };
    let needs_shell =
        row.tried().any(|cell| cell.attempt.runs_a_program()) || target.config.ready.is_some();
    let config = &mut Arc::make_mut(&mut row.target).config;
    if config.backend != Backend::Command && config.container.is_none() {
        let chosen = if settings.image_replaces {
            settings.image.clone()
        } else {
            config.image.take().or(settings.image.clone())
        };
        config.image = chosen.or(needs_shell.then(|| SHELL_IMAGE.into()));
        config.runtime = config
            .runtime
            .take()
            .map(|name| if name == "runsc" { settings.runsc.clone() } else { name });
    }
    row
}

pub fn is_opted_in(target: &Target, attempt: &Attempt, settings: &Settings) -> bool {
    any_picks(&target.config.opt_in, attempt) || any_picks(&settings.opt_in, attempt)
}

fn course(target: &Target, attempt: &Attempt, settings: &Settings, scope: &Scope) -> Course {
    let config = &target.config;
    let skip = |reason: &str| Course::Skip(reason.into());
    let allowed = config
        .attempts
        .as_ref()
        .map_or(settings.attempts.is_some() || is_default(attempt), |names| {
            any_picks(names, attempt)
        });
    if !allowed && !attempt.requirement {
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
    let disturbs = !attempt.effects.is_empty();
    let reason = if attempt.opt_in {
        "it is opt-in"
    } else if disturbs && config.container.is_some() {
        "it writes or exhausts something, so it is opt-in in a running container"
    } else if attempt.effects.contains(&Effect::ChangesNetwork)
        && config.network.as_deref() == Some("host")
    {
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
