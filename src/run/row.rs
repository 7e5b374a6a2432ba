//! One row: plant, before, inside, after, observe, undo.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;

use super::canaries::Garden;
use super::cell::Cell;
use super::{Runner, inside};
use crate::backend::steps::Executor;
use crate::backend::undo::Undo;
use crate::backend::{self, Failure, SandboxRequest, Site, process};
use crate::expand::Scope;
use crate::host::Host;
use crate::model::observation::Measurement;
use crate::model::results::Status;
use crate::plan::{self, RowPlan};

const MOST_PLACES: usize = 4;

/// What the stages of a row share.
pub struct Context<'a> {
    pub runner: &'a Runner,
    pub plan: &'a RowPlan,
    pub site: &'a dyn Site,
    pub undo: &'a Undo,
    pub progress: &'a dyn Fn(String),
}

pub async fn measure(runner: &Runner, plan: &RowPlan, progress: &dyn Fn(String)) -> Measurement {
    let (mut measurement, mut outcome) = once(runner, plan, progress).await;
    // Each time, the probe or the host has been given up in one more place, and there are few.
    for _ in 0..MOST_PLACES {
        if !matches!(outcome, Err(Failure::Misplaced)) {
            break;
        }
        (measurement, outcome) = once(runner, plan, progress).await;
    }
    if let Err(failure) = outcome {
        measurement.status = if matches!(failure, Failure::Unavailable(_)) {
            Status::Unavailable
        } else {
            Status::Failed
        };
        measurement.reason = Some(failure.to_string());
    }
    measurement
}

async fn once(
    runner: &Runner,
    plan: &RowPlan,
    progress: &dyn Fn(String),
) -> (Measurement, Result<(), Failure>) {
    let (undo, mut measurement, host) = (Undo::default(), Measurement::default(), Rc::default());
    let outcome = tokio::select! {
        biased;
        () = runner.interrupt.cancelled() => Err(Failure::Failed("the run was interrupted".into())),
        outcome = work(runner, plan, progress, &undo, &host, &mut measurement) => outcome,
    };
    // The host goes first: a helper has to remove its canaries before it is removed itself.
    if let Some(host) = host.take() {
        let _ = tokio::time::timeout(Duration::from_secs(10), Host::leave(host)).await;
    }
    measurement.warnings.extend(undo.run().await);
    (measurement, outcome)
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let late = |_| {
        Failure::Failed(format!(
            "the target did not finish within its limit of {} s",
            limit.as_secs_f64()
        ))
    };
    tokio::time::timeout(limit, work).await.map_err(late)?
}

fn row_scope(runner: &Runner, plan: &RowPlan) -> Result<Scope, String> {
    let stage = &runner.resources.stage;
    let scratch =
        stage.scratch().map_err(|error| format!("cannot make a scratch folder: {error}"))?;
    let variables: BTreeMap<_, _> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let scope = plan::scope(&plan.target, &runner.resources.settings)
        .with("scratch", scratch)
        .with("name", backend::new_name());
    Ok(scope
        .with("env", variables)
        .with("probe", json!({ "dir": stage.probe_folder(), "path": stage.probe() })))
}

/// Where the host waits for the end of the row, however the work on it is cut short.
type HostSlot = Rc<RefCell<Option<Host>>>;

struct Lent<'a>(Result<Host, String>, &'a HostSlot);

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        self.1.replace(std::mem::replace(&mut self.0, Err(String::new())).ok());
    }
}

async fn work(
    runner: &Runner,
    plan: &RowPlan,
    progress: &dyn Fn(String),
    undo: &Undo,
    slot: &HostSlot,
    measurement: &mut Measurement,
) -> Result<(), Failure> {
    let (resources, config) = (&runner.resources, &plan.target.config);
    let limit = resources.settings.time_limit(config);
    progress("preparing".into());
    let mut scope = row_scope(runner, plan)?;
    let is_there = |name: &String| {
        if name.contains('/') {
            std::path::Path::new(name).exists()
        } else {
            process::find_program(name).is_some()
        }
    };
    if let Some(missing) = scope.words(&config.requires)?.iter().find(|name| !is_there(name)) {
        return Err(Failure::Unavailable(format!("{missing} is not installed")));
    }
    let executor = Executor::new(resources);
    within(
        limit,
        executor.bracket(
            ("setup", &config.setup),
            ("teardown", &config.teardown),
            &mut scope,
            undo,
        ),
    )
    .await?;
    // Pulling an image is not held to the row's limit.
    let site =
        backend::prepare(SandboxRequest { resources, target: &plan.target, scope, undo, progress })
            .await?;
    measurement.facts = site.layout().facts.clone();
    within(
        limit,
        probe(&Context { runner, plan, site: site.as_ref(), undo, progress }, slot, measurement),
    )
    .await
}

async fn probe(
    context: &Context<'_>,
    slot: &HostSlot,
    measurement: &mut Measurement,
) -> Result<(), Failure> {
    let Context { runner, plan, site, undo, progress } = *context;
    let own = undo.branch();
    let mut sandbox = site.create(&own).await?;
    progress("planting".into());
    let makes_calls =
        plan.tried().flat_map(|cell| &cell.attempt.inside).any(|step| step.spec().name == "call");
    let mut host = Lent(
        Host::reach(&site.layout().host, sandbox.as_ref(), &runner.resources, makes_calls, &own)
            .await,
        slot,
    );
    measurement.sides.host =
        host.0.as_ref().map(|host| host.identity.clone()).map_err(Clone::clone);
    let mut cells = Cell::all(context, sandbox.scope())?;
    let garden = Garden::plant(context, &mut host.0, &mut cells).await?;
    for cell in &mut cells {
        cell.run_on_host(context, &cell.plan.attempt.before).await;
    }

    progress("probing".into());
    let (mut apart, mut together): (Vec<_>, Vec<_>) = cells
        .iter_mut()
        .filter(|cell| cell.is_live())
        .partition(|cell| cell.plan.attempt.runs_apart());
    inside::run(context, sandbox.as_mut(), &mut together, garden.start(), measurement).await?;
    for cell in &mut apart {
        inside::run_apart(context, cell, garden.start().nonce, measurement).await?;
    }

    progress("observing".into());
    for cell in &mut cells {
        cell.run_on_host(context, &cell.plan.attempt.after).await;
    }
    garden.observe(context, &mut host.0, &mut cells).await;
    measurement.observations = cells.into_iter().map(Cell::into_observation).collect();
    Ok(())
}
