//! One row: plant, before, inside, after, observe, undo.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::again;
use super::agent;
use super::by_hand::Vigil;
use super::canaries::Canaries;
use super::cell::{self, Cell};
use super::context::Context;
use super::inside::Launcher;
use super::settings_folders;
use crate::backend::process::first_line;
use crate::backend::steps::{Executor, Phase};
use crate::backend::undo::Undo;
use crate::backend::view::View;
use crate::backend::{self, Activity, Failure, Resources, Sandbox, SandboxRequest};
use crate::evidence::Measurement;
use crate::expand::Scope;
use crate::host::outside::Outside;
use crate::host::{Host, homes};
use crate::load::paths::find_program;
use crate::load::source::repository_of;
use crate::model::config::SandboxKind;
use crate::model::exposure::SCRATCH;
use crate::model::results::Status;
use crate::model::target::Target;
use crate::plan::{self, RowPlan};
use crate::protocol::{GitSetup, PrimitiveKind};

/// The probe or the host can be given up in only a few places, and mounts seldom change.
const MOST_STARTS: usize = 5;
/// How long the host has to remove the canaries.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Row<'a> {
    pub resources: &'a Resources,
    pub outside: &'a Outside,
    pub interrupt: &'a CancellationToken,
    pub plan: &'a RowPlan,
    pub progress: &'a dyn Fn(Activity),
}

impl Row<'_> {
    pub async fn measure(&self) -> Measurement {
        let mut starts = 0;
        loop {
            starts += 1;
            let mut measurement = Measurement::default();
            match self.once(&mut measurement).await {
                Ok(()) => {}
                Err(failure @ (Failure::Misplaced | Failure::MountsChanged))
                    if starts < MOST_STARTS =>
                {
                    log::debug!("{}: starting again, since {failure}", self.key());
                    (self.progress)(Activity::Restart);
                    continue;
                }
                Err(failure) => note_failure(&mut measurement, &failure),
            }
            // The reason is left out, since it may quote what the sandbox printed.
            log::debug!("{}: the row has ended as {:?}", self.key(), measurement.status);
            return measurement;
        }
    }

    fn key(&self) -> &str {
        &self.plan.target.key
    }

    fn announce(&self, stage: &str) {
        log::debug!("{}: {stage}", self.key());
        (self.progress)(Activity::Other(stage.into()));
    }

    /// One start of the row, and its clean-up.
    async fn once(&self, measurement: &mut Measurement) -> Result<(), Failure> {
        let undo = Undo::default();
        // It waits here for the end of the row, however the work is cut short.
        let mut host = Err(String::new());
        let outcome = tokio::select! {
            biased;
            () = self.interrupt.cancelled() => Err("the run was interrupted".into()),
            outcome = self.work(&undo, &mut host, measurement) => outcome,
        };
        log::debug!("{}: cleaning up", self.key());
        // The host goes first: a helper has to remove its canaries before it is removed itself.
        if let Ok(host) = host {
            let _ = tokio::time::timeout(LEAVE_TIMEOUT, host.leave()).await;
        }
        measurement.warnings.extend(undo.run().await);
        outcome
    }

    async fn work(
        &self,
        undo: &Undo,
        host: &mut Result<Host, String>,
        measurement: &mut Measurement,
    ) -> Result<(), Failure> {
        let Self { resources, outside, plan, progress, .. } = *self;
        let target = &plan.target;
        let limit = resources.settings.time_limit(&target.config);
        let mut scope = self.scope()?;

        self.announce("preparing");
        check_installed(&scope.words(&target.config.requires)?)?;
        let executor = Executor::new(resources, self.key());
        let setup = Phase::new("setup", &target.config.setup);
        let teardown = Phase::new("teardown", &target.config.teardown);
        within(limit, executor.bracket(setup, teardown, &mut scope, undo)).await?;
        // Pulling an image is not held to the row's limit.
        let request = SandboxRequest { resources, target, scope, undo, progress };
        let site = backend::prepare(request).await?;
        measurement.facts = site.layout().description.facts.clone();
        measurement.cluster = site.layout().description.cluster.clone();
        measurement.engine = site.layout().description.engine;

        let context = Context { resources, outside, plan, site: site.as_ref(), undo };
        let gathering = within(limit, self.gather(&context, host, measurement));
        // gVisor is asked meanwhile, since it is slow to answer.
        let (outcome, version) = tokio::join!(gathering, runsc_version(&context));
        if let Some(version) = version {
            measurement.facts.insert("runsc".into(), version);
        }
        outcome
    }

    /// What the target's templates may name.
    fn scope(&self) -> Result<Scope, String> {
        let scope = plan::scope(&self.plan.target, &self.resources.settings);
        if matches!(self.plan.target.config.sandbox, SandboxKind::Surrounding) {
            return Ok(scope);
        }
        let stage = &self.resources.stage;
        let scratch =
            stage.scratch().map_err(|why| format!("cannot make a scratch folder: {why}"))?;
        let variables: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Ok(scope
            .with("scratch", scratch)
            .with("name", backend::new_name())
            .with("env", variables)
            .with("probe", json!({ "dir": stage.probe_folder(), "path": stage.probe() })))
    }

    async fn gather(
        &self,
        context: &Context<'_>,
        host: &mut Result<Host, String>,
        measurement: &mut Measurement,
    ) -> Result<(), Failure> {
        let layout = context.layout();
        let undo = context.undo.branch();
        log::debug!("{}: making the sandbox", self.key());
        let mut sandbox = context.site.create(&undo).await?;

        self.announce("planting");
        *host = reach_host(context, sandbox.as_ref(), &undo).await;
        measurement.entry = layout.start.entry;
        let written = &context.plan.target.posture.ledger.untried;
        measurement.untried = layout.description.untried.as_ref().unwrap_or(written).clone();
        measurement.sides.host =
            host.as_ref().map(|host| host.identity.clone()).map_err(Clone::clone);
        measurement.sides.is_alone = layout.is_alone();
        measurement.scope = cell::shared_scope(context, sandbox.scope())?;
        measurement.workspaces = workspaces(&context.plan.target, &measurement.scope);
        let mut cells = Vec::new();
        for plan in context.plan.tried() {
            cells.push(Cell::new(plan, &measurement.scope, sandbox.scope()));
        }
        if let Some(view) = context.site.view() {
            measurement.stand_ins = agent::stand_ins(view, &measurement.scope)?;
        }
        let canaries = Canaries::plant(context, host, &mut cells).await?;
        // Starting a second sandbox may have added mounts.
        if layout.files.may_be_shared()
            && let Ok(host) = host
            && let Ok(identity) = &mut measurement.sides.host
        {
            identity.mounts = host.mounts().await?;
        }
        for cell in &mut cells {
            cell.run_on_host(context, &cell.plan.attempt.before).await;
        }

        self.announce("probing");
        let launcher = Launcher::new(context, &canaries, measurement);
        let mut vigil = layout.start.is_by_hand.then(Vigil::begin);
        try_inside(launcher, sandbox.as_mut(), host, vigil.as_mut(), &mut cells).await?;

        if let Some(crossings) = &measurement.crossings {
            measurement.untried.extend(settings_folders::untried(context, crossings, &cells));
        }

        self.announce("observing");
        for cell in &mut cells {
            cell.run_on_host(context, &cell.plan.attempt.after).await;
        }
        canaries.observe(context, host, &mut cells).await;
        if let Some(vigil) = vigil {
            vigil.discount(measurement, &mut cells);
        }
        for cell in cells {
            measurement.cells.insert(cell.plan.attempt.id.clone(), cell.evidence);
        }
        Ok(())
    }
}

/// Makes every try that starts in the sandbox.
async fn try_inside(
    mut launcher: Launcher<'_>,
    sandbox: &mut dyn Sandbox,
    host: &mut Result<Host, String>,
    vigil: Option<&mut Vigil>,
    cells: &mut [Cell<'_>],
) -> Result<(), Failure> {
    let Launcher { context, canaries, .. } = launcher;
    let live = cells.iter_mut().filter(|cell| cell.is_live());
    let (apart, mut together): (Vec<_>, Vec<_>) =
        live.partition(|cell| cell.plan.attempt.runs_apart());
    let launches = async {
        let _shared = context.resources.users_files.read().await;
        launcher.run(sandbox, &mut together).await?;
        again::with_listings(&mut launcher, sandbox, &mut together).await?;
        for cell in apart {
            if let Err(failure) = launcher.run_apart(cell).await {
                cell.fail(failure.to_string());
            }
        }
        Ok::<_, Failure>(())
    };
    canaries.with_controls(context, host, vigil, launches).await?;
    if let Ok(host) = host {
        again::with_matches(&mut launcher, sandbox, &mut together, host).await?;
        launcher.confirm_mounts(host).await?;
    }
    again::with_real_volumes(&mut launcher, &mut together).await;
    if let Some(tools) = context.site.tools() {
        agent::use_tools(context, tools, &mut together, launcher.measurement).await?;
    }
    Ok(())
}

async fn within(
    limit: Duration,
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let Ok(outcome) = tokio::time::timeout(limit, work).await else {
        let seconds = limit.as_secs_f64();
        return Err(format!("the target did not finish within its limit of {seconds} s").into());
    };
    outcome
}

/// Each is a path, or the name of a program.
fn check_installed(required: &[String]) -> Result<(), Failure> {
    for name in required {
        let is_there = if name.contains('/') {
            Path::new(name).exists()
        } else {
            find_program(name).is_some()
        };
        if !is_there {
            return Err(Failure::not_installed(name));
        }
    }
    Ok(())
}

/// None unless the row runs under gVisor.
async fn runsc_version(context: &Context<'_>) -> Option<String> {
    let description = &context.layout().description;
    if description.facts.get("runtime") != Some(&context.resources.settings.runsc) {
        return None;
    }
    let said = match &description.runtime_path {
        Some(program) => first_line(program, &["--version"], Path::new("/")).await,
        None => None,
    };
    Some(said.unwrap_or_else(|| "unknown".into()))
}

/// The host is asked only what the row's attempts need to know.
async fn reach_host(
    context: &Context<'_>,
    sandbox: &dyn Sandbox,
    undo: &Undo,
) -> Result<Host, String> {
    let steps = Vec::from_iter(context.plan.tried().flat_map(|cell| &cell.attempt.inside));
    let with_calls = steps.iter().any(|step| step.system_call().is_some());
    let tries_git = steps.iter().any(|step| step.primitive() == Some(PrimitiveKind::GitHooks));
    let git = if tries_git { git_setup(context) } else { None };
    Host::reach(context.site, sandbox, context.resources, with_calls, git, undo).await
}

fn git_setup(context: &Context) -> Option<GitSetup> {
    let layout = context.layout();
    if !layout.sees_hosts_files() {
        return None;
    }
    let projects = match context.site.view() {
        // The probe finds deeper repositories by itself, but an agent's tools go by this list.
        Some(View { workspace, .. }) => {
            [vec![workspace.clone()], agent::repositories_below(workspace)].concat()
        }
        None => Vec::from_iter(std::env::current_dir()),
    };
    Some(homes::git_setup(&layout.files.shares, context.homes(), &projects))
}

/// The repository around the row's own folder, and its scratch folder. A home folder is none.
fn workspaces(target: &Target, scope: &Scope) -> Vec<PathBuf> {
    let own = target.imported_folder().unwrap_or_else(|| target.origin.folder());
    let own = own.canonicalize().unwrap_or(own);
    let is_fit = |folder: &&Path| {
        let mut wide = homes::all().iter().cloned().chain(["/tmp".into(), "/var/tmp".into()]);
        !wide.any(|it: PathBuf| it.starts_with(folder))
    };
    let checkout = repository_of(&own).filter(is_fit).or(Some(own.as_path()).filter(is_fit));
    let scratch = scope.text(SCRATCH).ok().filter(|path| path.starts_with('/'));
    checkout.map(PathBuf::from).into_iter().chain(scratch.map(PathBuf::from)).collect()
}

fn note_failure(measurement: &mut Measurement, failure: &Failure) {
    measurement.status = match failure {
        Failure::Unavailable(_) => Status::Unavailable,
        _ => Status::Failed,
    };
    measurement.reason = Some(match measurement.facts.get("agent") {
        // What an agent does changes with its version.
        Some(agent) => format!("{agent}: {failure}"),
        None => failure.to_string(),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_requirement_makes_the_row_unavailable() {
        let failure = check_installed(&["/".into(), "/no/such/tool".into()]).unwrap_err();
        let mut measurement = Measurement::default();
        note_failure(&mut measurement, &failure);
        assert_eq!(measurement.status, Status::Unavailable);
        assert_eq!(measurement.reason.as_deref(), Some("/no/such/tool is not installed"));
    }

    #[test]
    fn the_failure_of_an_agent_names_its_version() {
        let mut measurement = Measurement::default();
        measurement.facts.insert("agent".into(), "Codex 1.0".into());
        note_failure(&mut measurement, &"it ended".into());
        assert_eq!(measurement.status, Status::Failed);
        assert_eq!(measurement.reason.as_deref(), Some("Codex 1.0: it ended"));
    }
}
