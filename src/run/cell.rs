//! One attempt on one target while it runs.

use std::time::Duration;

use serde_json::{Value, json};

use super::row::Context;
use crate::backend::steps::{Executor, Outcome};
use crate::expand::Scope;
use crate::model::attempt::{Action, Arguments, Step};
use crate::model::observation::{Facts, Observation};
use crate::plan::{self, CellPlan};
use crate::protocol;

pub struct Cell<'a> {
    pub plan: &'a CellPlan,
    /// For the attempt's templates. It grows with each canary and step.
    scope: Scope,
    /// For the target's hooks.
    target_scope: Scope,
    pub observation: Observation,
}

pub fn facts(value: Value) -> Facts {
    if let Value::Object(facts) = value { facts } else { Facts::new() }
}

impl<'a> Cell<'a> {
    pub fn all(context: &Context<'a>, sandbox: &Scope) -> Result<Vec<Self>, String> {
        let mut target = (*context.plan.target).clone();
        target.config.must_reach = sandbox.words(&target.config.must_reach)?;
        target.config.must_write = sandbox.words(&target.config.must_write)?;
        let shared = plan::scope(&target, &context.runner.resources.settings)
            .borrowing(sandbox, &["scratch", "probe"])
            .with("engine", &context.site.layout().engine);
        let cell = |plan: &'a CellPlan| Self {
            plan,
            scope: shared.clone().with("token", &plan.token),
            target_scope: sandbox.clone().with("token", &plan.token),
            observation: Observation::default(),
        };
        Ok(context.plan.tried().map(cell).collect())
    }

    pub fn is_live(&self) -> bool {
        self.observation.error.is_none() && self.observation.untried.is_none()
    }

    pub fn fail(&mut self, problem: impl Into<String>) {
        self.observation.error.get_or_insert(problem.into());
    }

    pub fn time_limit(&self, context: &Context) -> Duration {
        self.plan
            .attempt
            .timeout
            .unwrap_or(Duration::from_secs_f64(context.runner.resources.settings.attempt_timeout))
    }

    /// Adds to what is known of a canary or a step.
    pub fn learn(&mut self, name: &str, learnt: Facts) {
        let attempt = &self.plan.attempt;
        let spec = attempt
            .plants
            .iter()
            .find(|plant| plant.name == name)
            .map(|plant| plant.kind)
            .or(attempt.steps().find(|step| step.id == name).map(Step::spec));
        let known = self
            .observation
            .facts
            .entry(name.to_owned())
            .or_insert_with(|| spec.map(|spec| spec.blank_facts()).unwrap_or_default());
        known.extend(learnt);
        self.scope.set(name, &*known);
    }

    /// The facts of the steps that ran inside.
    pub fn inside(&self) -> impl Iterator<Item = (&Step, &Facts)> {
        self.plan
            .attempt
            .inside
            .iter()
            .filter_map(|step| Some((step, self.observation.facts.get(&step.id)?)))
    }

    pub fn arguments(&self, templates: &Arguments) -> Result<protocol::Arguments, String> {
        let mut arguments = protocol::Arguments::default();
        for (name, templates) in templates {
            arguments.add_all(name, self.scope.words(templates)?);
        }
        Ok(arguments)
    }

    pub fn command(&self, context: &Context, action: &Action) -> Result<Vec<String>, String> {
        match action {
            Action::Command(command) => self.scope.command(command),
            Action::Hook(name) => self.target_scope.command(
                context
                    .plan
                    .target
                    .config
                    .hooks
                    .get(name)
                    .ok_or(format!("the target has no hook `{name}`"))?,
            ),
            Action::Primitive(spec, _) => Err(format!("`{}` is not a command", spec.name)),
        }
    }

    pub async fn execute(&self, context: &Context<'_>, action: &Action) -> Result<Outcome, String> {
        let (words, limit) = (self.command(context, action)?, self.time_limit(context));
        let executor = Executor::new(&context.runner.resources);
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
                Ok(Outcome { exit_code, stdout, stderr, .. }) => self.learn(
                    &step.id,
                    facts(json!({ "exit_code": exit_code, "stdout": stdout, "stderr": stderr })),
                ),
                Err(problem) => self.fail(format!("the step `{}` failed: {problem}", step.id)),
            }
        }
    }

    pub fn into_observation(self) -> (String, (Observation, Scope)) {
        (self.plan.attempt.id.clone(), (self.observation, self.scope))
    }
}
