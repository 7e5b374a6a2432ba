//! One row: plant, before, inside, after, observe, undo.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::agent;
use super::canaries::Canaries;
use super::cell::{self, Cell};
use super::context::Context;
use super::inside::Launcher;
use crate::backend::process::first_line;
use crate::backend::steps::Executor;
use crate::backend::undo::Undo;
use crate::backend::{self, Failure, Resources, SandboxRequest};
use crate::evidence::{Measurement, Sides};
use crate::expand::Scope;
use crate::host::outside::Outside;
use crate::host::{Host, homes};
use crate::load::paths::find_program;
use crate::model::results::Status;
use crate::plan::{self, RowPlan};
use crate::protocol::PrimitiveKind;

/// The probe or the host can be given up in only a few places, and mounts seldom change.
const MOST_STARTS: usize = 5;

pub struct Row<'a> {
    pub resources: &'a Resources,
    pub outside: &'a Outside,
    pub interrupt: &'a CancellationToken,
    pub plan: &'a RowPlan,
    pub progress: &'a dyn Fn(String),
}

async fn within(
    limit: Duration,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let late =
        |_| format!("the target did not finish within its limit of {} s", limit.as_secs_f64());
    tokio::time::timeout(limit, work).await.map_err(late)?
}

impl Row<'_> {
    pub async fn measure(&self) -> Measurement {
        let (mut measurement, mut outcome) = self.once().await;
        for _ in 1..MOST_STARTS {
            if matches!(outcome, Err(Failure::Misplaced | Failure::MountsChanged)) {
                (measurement, outcome) = self.once().await;
            }
        }
        if let Err(failure) = outcome {
            let is_absent = matches!(failure, Failure::Unavailable(_));
            measurement.status = if is_absent { Status::Unavailable } else { Status::Failed };
            // What an agent does changes with its version.
            let agent = measurement.facts.get("agent").map(|agent| format!("{agent}: "));
            measurement.reason = Some(format!("{}{failure}", agent.unwrap_or_default()));
        }
        measurement
    }

    async fn once(&self) -> (Measurement, Result<(), Failure>) {
        let (undo, mut measurement) = (Undo::default(), Measurement::default());
        // It waits here for the end of the row, however the work is cut short.
        let mut host = Err(String::new());
        let outcome = tokio::select! {
            biased;
            () = self.interrupt.cancelled() => Err("the run was interrupted".to_owned().into()),
            outcome = self.work(&undo, &mut host, &mut measurement) => outcome,
        };
        // The host goes first: a helper has to remove its canaries before it is removed itself.
        if let Ok(host) = host {
            let _ = tokio::time::timeout(Duration::from_secs(10), host.leave()).await;
        }
        measurement.warnings.extend(undo.run().await);
        (measurement, outcome)
    }

    fn scope(&self) -> Result<Scope, String> {
        let stage = &self.resources.stage;
        let scratch =
            stage.scratch().map_err(|why| format!("cannot make a scratch folder: {why}"))?;
        let variables: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Ok(plan::scope(&self.plan.target, &self.resources.settings)
            .with("scratch", scratch)
            .with("name", backend::new_name())
            .with("env", variables)
            .with("probe", json!({ "dir": stage.probe_folder(), "path": stage.probe() })))
    }

    async fn work(
        &self,
        undo: &Undo,
        host: &mut Result<Host, String>,
        measurement: &mut Measurement,
    ) -> Result<(), Failure> {
        let Self { resources, outside, plan, progress, .. } = *self;
        let (target, config) = (&plan.target, &plan.target.config);
        let (limit, mut scope) = (resources.settings.time_limit(config), self.scope()?);
        progress("preparing".into());
        let is_there = |name: &String| match name.contains('/') {
            true => Path::new(name).exists(),
            false => find_program(name).is_some(),
        };
        if let Some(missing) = scope.words(&config.requires)?.iter().find(|name| !is_there(name)) {
            return Err(Failure::Unavailable(format!("{missing} is not installed")));
        }
        let (setup, teardown) = (("setup", &config.setup[..]), ("teardown", &config.teardown[..]));
        within(limit, Executor::new(resources).bracket(setup, teardown, &mut scope, undo)).await?;
        // Pulling an image is not held to the row's limit.
        let site =
            backend::prepare(SandboxRequest { resources, target, scope, undo, progress }).await?;
        measurement.facts = site.layout().facts.clone();
        let context = Context { resources, outside, plan, site: site.as_ref(), undo };
        let program = measurement.facts.shift_remove("runtime_path");
        let is_runsc = measurement.facts.get("runtime") == Some(&resources.settings.runsc);
        // Asked meanwhile, since it is slow to answer.
        let version = async {
            first_line(&program.filter(|_| is_runsc)?, &["--version"], Path::new("/")).await
        };
        let (outcome, version) =
            tokio::join!(within(limit, self.probe(&context, host, measurement)), version);
        if is_runsc {
            measurement.facts.insert("runsc".into(), version.unwrap_or_else(|| "unknown".into()));
        }
        outcome
    }

    async fn probe(
        &self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        measurement: &mut Measurement,
    ) -> Result<(), Failure> {
        let Context { resources, plan, site, undo, .. } = *context;
        let own = undo.branch();
        let mut sandbox = site.create(&own).await?;
        (self.progress)("planting".into());
        let steps = || plan.tried().flat_map(|cell| &cell.attempt.inside);
        let (layout, with_calls) =
            (site.layout(), steps().any(|step| step.system_call().is_some()));
        let with_git = steps().any(|step| step.primitive() == Some(PrimitiveKind::GitHooks));
        let project = context
            .made_folders()
            .map(|made| made.workspace.clone())
            .or(std::env::current_dir().ok());
        let git = (with_git && layout.sees_hosts_files())
            .then(|| homes::git_setup(&layout.shares, context.homes(), project));
        *host = Host::reach(&layout.host, sandbox.as_ref(), resources, with_calls, git, &own).await;
        (measurement.entry, measurement.ignored) = (layout.entry, layout.ignored.clone());
        let identity = host.as_ref().map(|host| host.identity.clone()).map_err(Clone::clone);
        measurement.sides = Sides { sandbox: None, host: identity };
        measurement.scope = cell::shared_scope(context, sandbox.scope())?;
        let new_cell = |cell| Cell::new(cell, &measurement.scope, sandbox.scope());
        let mut cells: Vec<_> = plan.tried().map(new_cell).collect();
        agent::mirror(context, measurement, &mut cells)?;
        let canaries = Canaries::plant(context, host, &mut cells).await?;
        // Starting a second sandbox may have added some.
        if let (Ok(host), Ok(told)) = (&mut *host, &mut measurement.sides.host)
            && layout.has_shares()
        {
            told.mounts = host.mounts().await?;
        }
        for cell in &mut cells {
            cell.run_on_host(context, &cell.plan.attempt.before).await;
        }

        (self.progress)("probing".into());
        let live = cells.iter_mut().filter(|cell| cell.is_live());
        let (apart, mut together): (Vec<_>, Vec<_>) =
            live.partition(|cell| cell.plan.attempt.runs_apart());
        let mut launcher = Launcher {
            context,
            canaries: &canaries,
            measurement,
            listings: Vec::new(),
            devices: BTreeSet::new(),
        };
        let launches = async {
            let _shared = resources.users_files.read().await;
            launcher.run(sandbox.as_mut(), &mut together).await?;
            launcher.search_again(sandbox.as_mut(), &mut together).await?;
            for cell in apart {
                let outcome = launcher.run_apart(cell).await;
                outcome.unwrap_or_else(|failure| cell.fail(failure.to_string()));
            }
            Ok::<_, Failure>(())
        };
        canaries.with_controls(context, host, launches).await?;
        launcher.match_on_host(sandbox.as_mut(), &mut together, host).await?;
        launcher.confirm_mounts(host).await?;
        agent::use_tools(context, &mut together).await?;

        (self.progress)("observing".into());
        for cell in &mut cells {
            cell.run_on_host(context, &cell.plan.attempt.after).await;
        }
        canaries.observe(context, host, &mut cells).await;
        let by_id = |cell: Cell| (cell.plan.attempt.id.clone(), cell.evidence);
        measurement.cells = cells.into_iter().map(by_id).collect();
        Ok(())
    }
}
