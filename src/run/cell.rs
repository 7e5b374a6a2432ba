//! One attempt on one target, while its evidence is gathered.

use std::time::Duration;

use indexmap::IndexMap;

use super::context::Context;
use crate::backend::steps::{Executor, Outcome, for_log};
use crate::evidence::{Evidence, Sides, facts};
use crate::expand::Scope;
use crate::host::matching::Matches;
use crate::model::attempt::{Action, Arguments, Plant, Step};
use crate::model::config::Config;
use crate::plan::{self, CellPlan};
use crate::protocol::{self, Canary, Gap, Job, Output, Planted, Primitive, Report};

pub struct Cell<'a> {
    pub plan: &'a CellPlan,
    /// For the attempt's templates. It grows with each canary and step.
    scope: Scope,
    /// For the target's hooks.
    target_scope: Scope,
    /// By canary, the probe's own tries beside those of a program.
    pub direct: IndexMap<String, Job>,
    /// What its patterns match on the host.
    pub matches: Matches,
    pub evidence: Evidence,
}

/// What the templates and rules of all the row's attempts may name.
pub fn shared_scope(context: &Context, sandbox: &Scope) -> Result<Scope, String> {
    let mut target = (*context.plan.target).clone();
    let Config { must_reach, must_write, must_not_read, must_not_write, must_not_reach, .. } =
        &mut target.config;
    for list in [must_reach, must_write, must_not_read, must_not_write, must_not_reach] {
        *list = sandbox.words(list)?;
    }
    let mut folder = target.origin.folder();
    if let Some(view) = context.site.view() {
        let Config { must_write, must_not_read, must_not_write, .. } = &mut target.config;
        for path in must_write.iter_mut().chain(must_not_read).chain(must_not_write) {
            *path = view.place(&path).display().to_string();
        }
        folder.clone_from(&view.workspace);
    }
    let home = context.homes().first().cloned().unwrap_or_default();
    let scope = plan::scope_in(&target, &context.resources.settings, &folder, &home);
    Ok(scope.borrowing(sandbox, &["scratch", "probe"]).with("engine", &context.layout().engine))
}

impl<'a> Cell<'a> {
    pub fn new(plan: &'a CellPlan, shared: &Scope, sandbox: &Scope) -> Self {
        Self {
            plan,
            scope: shared.clone().with("token", &plan.token),
            target_scope: sandbox.clone().with("token", &plan.token),
            direct: IndexMap::new(),
            matches: Matches::default(),
            evidence: Evidence::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.evidence.error.is_none() && self.evidence.untried.is_none()
    }

    /// Only the first problem is kept.
    pub fn fail(&mut self, problem: impl Into<String>) {
        self.evidence.error.get_or_insert(problem.into());
    }

    pub fn time_limit(&self, context: &Context) -> Duration {
        let usual = Duration::from_secs_f64(context.resources.settings.attempt_timeout);
        self.plan.attempt.timeout.unwrap_or(usual)
    }

    /// Tells the attempt's templates where a canary is.
    pub fn reveal(&mut self, plant: &Plant, planted: &Planted) {
        self.scope.set(&plant.name, facts::of_canary(plant.kind, planted, &self.plan.token));
    }

    pub fn record(&mut self, step: &Step, report: Report) {
        // Only a step on the host can name another's facts: those inside are expanded together.
        if !self.plan.attempt.before.is_empty() || !self.plan.attempt.after.is_empty() {
            self.scope.set(&step.id, facts::of_step(step, &report, &Sides::default()));
        }
        self.evidence.steps.insert(step.id.clone(), report);
    }

    /// Its steps gave no answer, but a canary may have been hit all the same.
    pub fn cut_short(&mut self, why: String) {
        let attempt = &self.plan.attempt;
        if attempt.runs_a_program() || attempt.requirement {
            self.evidence.untried = Some(why.into());
            return;
        }
        let mut report = Report { gaps: vec![Gap::mishap(why)], ..Report::default() };
        report.traffic.has_proxy = true;
        for step in &attempt.inside {
            self.record(step, report.clone());
        }
    }

    /// The reports of the steps that ran inside.
    pub fn inside(&self) -> impl Iterator<Item = &Report> {
        self.plan.attempt.inside.iter().filter_map(|step| self.evidence.steps.get(&step.id))
    }

    pub fn has_succeeded(&self) -> bool {
        self.inside().any(Report::succeeded)
    }

    pub fn canary(&self, plant: &Plant) -> Result<Canary, String> {
        Canary::parse(plant.kind, &self.arguments(&plant.arguments)?)
    }

    /// None if the action is a command or a hook.
    pub fn primitive(&self, action: &Action) -> Result<Option<Primitive>, String> {
        let Action::Primitive(kind, templates) = action else { return Ok(None) };
        Primitive::parse(*kind, &self.arguments(templates)?).map(Some)
    }

    fn arguments(&self, templates: &Arguments) -> Result<protocol::Arguments, String> {
        let expand =
            |(name, words): (&String, &Vec<_>)| Ok((name.clone(), self.scope.words(words)?));
        templates.iter().map(expand).collect()
    }

    pub fn command(&self, context: &Context, action: &Action) -> Result<Vec<String>, String> {
        match action {
            Action::Command(command) => self.scope.command(command),
            Action::Hook(name) => {
                let hook = context.plan.target.config.hooks.get(name);
                self.target_scope.command(hook.ok_or(format!("the target has no hook `{name}`"))?)
            }
            Action::Primitive(..) => Err("a primitive is not a command".into()),
        }
    }

    /// Runs a command or a hook on this machine.
    pub async fn execute(&self, context: &Context<'_>, action: &Action) -> Result<Outcome, String> {
        let mut words = self.command(context, action)?;
        if let Some(view) = context.site.view() {
            words = view.enter(&view.workspace, &words);
        }
        let limit = self.time_limit(context);
        let id = &self.plan.attempt.id;
        match action {
            Action::Command(command) => {
                log::debug!("{}: running a step of {id}, {}", context.key(), for_log(command));
            }
            Action::Hook(name) => {
                log::debug!("{}: running the hook `{name}` for {id}", context.key())
            }
            Action::Primitive(..) => {}
        }
        let executor = Executor::new(context.resources, context.key());
        tokio::time::timeout(limit, executor.run(&words, None, context.undo))
            .await
            .map_err(|_| format!("it did not finish within {} s", limit.as_secs_f64()))?
    }

    pub async fn run_on_host(&mut self, context: &Context<'_>, steps: &[Step]) {
        for step in steps {
            if !self.is_live() {
                return;
            }
            match self.execute(context, &step.action).await {
                Ok(Outcome { exit_code, stdout, stderr, .. }) => {
                    let output = Some(Output { exit_code, stdout, stderr });
                    self.record(step, Report { output, ..Report::default() })
                }
                Err(problem) => self.fail(format!("the step `{}` failed: {problem}", step.id)),
            }
        }
    }
}
