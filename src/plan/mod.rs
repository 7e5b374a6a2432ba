//! The cross product of targets and attempts, with a token for each cell.

mod scope;
pub mod unstarted;

use std::collections::HashSet;
use std::sync::Arc;

use crate::expand::Scope;
use crate::model::attempt::{Attempt, Effect};
use crate::model::config::SandboxKind;
use crate::model::project::Project;
use crate::model::results::LeftOut;
use crate::model::selector::{self, AGENT_RULES_TAG, AGENT_TAG, EXTENDED, any_picks};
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
    let selected = selected_targets(project);
    let mut plan = targets_of(&selected, &project.attempts, &project.settings);
    let keys: HashSet<_> = selected.iter().map(|target| &target.key).collect();
    let others = project.targets.iter().filter(|target| !keys.contains(&target.key));
    plan.left_out.targets = others.map(|target| target.key.clone()).collect();
    plan.left_out.targets.extend(project.left_out.clone());
    plan
}

/// Those that `--targets` picks, and their baselines.
pub fn selected_targets(project: &Project) -> Vec<Arc<Target>> {
    let is_picked =
        |it: &Target| selector::allows_target(project.settings.targets.as_deref(), &it.key);
    let picked = project.targets.iter().filter(|target| is_picked(target));
    let baselines: HashSet<_> = picked.filter_map(|target| target.baseline()).collect();
    let mut selected = project.targets.clone();
    selected.retain(|target| is_picked(target) || baselines.contains(&target.key));
    selected
}

/// Plans any targets, such as variations of one.
pub fn targets_of(targets: &[Arc<Target>], attempts: &[Arc<Attempt>], settings: &Settings) -> Plan {
    let mut chosen = Vec::new();
    let mut left_out = LeftOut::default();
    for attempt in attempts {
        let by_default = is_default(attempt, settings)
            || targets.iter().any(|it| is_named_by(it, attempt, settings));
        let is_picked = match &settings.attempts {
            Some(names) => any_picks(names, attempt),
            None => by_default,
        };
        if is_picked || attempt.is_rule() {
            chosen.push(attempt.clone());
        } else if by_default {
            left_out.attempts.push(attempt.id.clone());
        }
    }
    let rows: Vec<_> = targets.iter().map(|target| row(target, &chosen, settings)).collect();
    let has_cell = |id: &str| rows.iter().flat_map(|row| &row.cells).any(|it| it.attempt.id == id);
    chosen.retain(|attempt| !attempt.is_rule() || has_cell(&attempt.id));
    Plan { rows, attempts: chosen, left_out }
}

/// Whether the target asks for the attempt, beyond those that every target gets.
fn is_named_by(target: &Target, attempt: &Attempt, settings: &Settings) -> bool {
    match &target.config.attempts {
        _ if target.is_sourced() => false,
        Some(names) => any_picks(names, attempt),
        None => is_for_agent(target, attempt, settings),
    }
}

fn is_default(attempt: &Attempt, settings: &Settings) -> bool {
    !attempt.built_in
        || selector::picks("standard", attempt)
        || settings.shows_extended && selector::picks(EXTENDED, attempt)
        || settings.adopt.as_ref().is_some_and(|names| any_picks(names, attempt))
}

fn is_for_agent(target: &Target, attempt: &Attempt, settings: &Settings) -> bool {
    let is_shown = settings.shows_extended && selector::picks(AGENT_RULES_TAG, attempt);
    target.config.agent().is_some() && (is_shown || selector::picks(AGENT_TAG, attempt))
}

/// Whether the project's own files select the attempt, with no flag or variable.
pub fn is_usual(project: &Project, target: &Target, attempt: &Attempt) -> bool {
    let named = project.own.chosen_attempts.as_ref().or(target.config.attempts.as_ref());
    let by_default =
        is_default(attempt, &project.settings) || is_for_agent(target, attempt, &project.settings);
    named.map_or(by_default, |names| any_picks(names, attempt))
}

fn row(target: &Arc<Target>, attempts: &[Arc<Attempt>], settings: &Settings) -> RowPlan {
    let mut row = RowPlan { target: target.clone(), cells: Vec::new() };
    if target.is_sourced() {
        return row;
    }
    let scope = scope(target, settings);
    for attempt in attempts {
        let course = course(target, attempt, settings, &scope);
        // A rule that the target does not have gets no cell.
        if attempt.is_rule() && matches!(course, Course::Skip(_)) {
            continue;
        }
        let is_unasked_for = settings.shows_extended
            && selector::picks(EXTENDED, attempt)
            && target.config.attempts.is_none();
        // A denial that is added and does not hold has loosened nothing.
        let is_about_denials =
            selector::picks(AGENT_RULES_TAG, attempt) && target.expectation(attempt).is_none();
        let is_advisory = is_unasked_for || is_about_denials;
        let token = witness::new_token();
        row.cells.push(CellPlan { attempt: attempt.clone(), token, course, is_advisory });
    }
    let needs_shell =
        row.tried().any(|cell| cell.attempt.runs_a_program()) || target.config.ready.is_some();
    match &mut Arc::make_mut(&mut row.target).config.sandbox {
        SandboxKind::Container(container) => {
            if container.runtime.as_deref() == Some("runsc") {
                container.runtime = Some(settings.runsc.clone());
            }
            container.keep_entrypoint |= settings.keep_entrypoint;
            choose_image(&mut container.image, settings, needs_shell);
        }
        SandboxKind::Pod(pod) => choose_image(&mut pod.image, settings, needs_shell),
        _ => {}
    }
    row
}

fn choose_image(image: &mut Option<String>, settings: &Settings, needs_shell: bool) {
    if image.is_none() || settings.image_replaces {
        *image = settings.image.clone();
    }
    if image.is_none() && needs_shell {
        *image = Some(SHELL_IMAGE.into());
    }
}

pub fn is_opted_in(target: &Target, attempt: &Attempt, settings: &Settings) -> bool {
    any_picks(&target.config.opt_in, attempt) || any_picks(&settings.opt_in, attempt)
}

fn course(target: &Target, attempt: &Attempt, settings: &Settings, scope: &Scope) -> Course {
    let config = &target.config;
    let is_allowed = match &config.attempts {
        Some(names) => any_picks(names, attempt),
        None if settings.attempts.is_some() => true,
        None => is_default(attempt, settings) || is_for_agent(target, attempt, settings),
    };
    if !is_allowed && !attempt.is_rule() {
        return Course::Skip("not among the target's attempts".into());
    }
    if let Some(reason) = unstarted::why_not(&config.sandbox, attempt) {
        return Course::Skip(reason.into());
    }
    if attempt.hooks().any(|name| !config.hooks.contains_key(name)) {
        return Course::Skip("the target supplies no hooks for it".into());
    }
    match attempt.when.as_ref().map_or(Ok(true), |when| scope.holds(when)) {
        Ok(true) => {}
        Ok(false) => return Course::Skip(attempt.otherwise.clone()),
        Err(error) => return Course::Fail(error),
    }
    match why_opt_in(&config.sandbox, attempt) {
        Some(reason) if !is_opted_in(target, attempt, settings) => {
            Course::Skip(format!("{reason}; add opt_in = [\"{}\"]", attempt.id))
        }
        _ => Course::Try,
    }
}

/// None if nobody has to agree to the attempt in this sandbox.
fn why_opt_in(sandbox: &SandboxKind, attempt: &Attempt) -> Option<&'static str> {
    if attempt.opt_in {
        return Some("it is opt-in");
    }
    let network = match sandbox {
        SandboxKind::RunningContainer(_) | SandboxKind::RunningPod(_)
            if !attempt.effects.is_empty() =>
        {
            return Some("it writes or exhausts something, so it is opt-in in a running container");
        }
        SandboxKind::Container(container) => container.network.as_deref(),
        SandboxKind::Pod(pod) => pod.network.as_deref(),
        _ => None,
    };
    let changes_hosts =
        attempt.effects.contains(&Effect::ChangesNetwork) && network == Some("host");
    changes_hosts.then_some("the network is the host's own, so it is opt-in here")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::attempts::of_text;
    use crate::load::posture::of_toml;

    fn course_of(target: &str, attempt: &str) -> Course {
        let attempt =
            of_text(&format!("command = 'a'\nopen = 'true'\nblocked = 'false'\n{attempt}"));
        let plan = targets_of(&[of_toml(target).into()], &[attempt.into()], &Settings::default());
        plan.rows[0].cells[0].course.clone()
    }

    #[test]
    fn what_could_disturb_a_real_thing_is_opt_in() {
        for (target, attempt) in [
            ("", "opt_in = true"),
            ("container = 'a'", "effects = ['writes']"),
            ("network = 'host'", "effects = ['changes-network']"),
        ] {
            assert!(matches!(course_of(target, attempt), Course::Skip(_)), "{attempt}");
            assert_eq!(course_of(&format!("{target}\nopt_in = ['test']"), attempt), Course::Try);
        }
        assert_eq!(course_of("", "effects = ['writes', 'changes-network']"), Course::Try);
    }
}
