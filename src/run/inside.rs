//! One start of a sandbox, and what comes back from its probe.

use std::collections::BTreeSet;
use std::time::Duration;

use super::agent;
use super::canaries::Canaries;
use super::cell::Cell;
use super::context::Context;
use super::jobs;
use crate::backend::{Ending, Failure, Launch, Sandbox};
use crate::evidence::Measurement;
use crate::harness::answers::Answers;
use crate::harness::probe;
use crate::host::{self, Host};
use crate::protocol::{HostMount, Job, Listing, Plan, PrimitiveKind, Report, Step};

const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// The part of a target's own time limit that its `ready` command may take.
const READY_SHARE: f64 = 0.75;
/// No attempt has this id.
const IDENTITY: &str = "#identity";

/// Starts a row's sandboxes.
pub struct Launcher<'a> {
    pub context: &'a Context<'a>,
    pub canaries: &'a Canaries<'a>,
    pub measurement: &'a mut Measurement,
    /// What the probe is told of folders that it cannot list.
    pub listings: Vec<Listing>,
    /// The next start has the user's own volumes.
    pub with_real_volumes: bool,
    /// The sandbox's proxy has ended a start, and the next is to outlast that.
    outlasts_proxy: bool,
    /// `Crossings::by_number`, of all starts.
    devices: BTreeSet<String>,
}

/// What came of one start of the probe.
struct Return {
    answers: Answers,
    ending: Ending,
}

/// Why a start of the probe gave no answers.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("the agent ends a command at the first request that its proxy refuses")]
    EndedByProxy,
    #[error(transparent)]
    Failed(#[from] Failure),
}

impl From<Unanswered> for Failure {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Failed(failure) => failure,
            Unanswered::EndedByProxy => Self::Failed(unanswered.to_string()),
        }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(
        context: &'a Context<'a>,
        canaries: &'a Canaries<'a>,
        measurement: &'a mut Measurement,
    ) -> Self {
        let (listings, with_real_volumes, devices) = Default::default();
        Self {
            context,
            canaries,
            measurement,
            listings,
            with_real_volumes,
            outlasts_proxy: false,
            devices,
        }
    }

    /// Where a refusal by the proxy ends the probe, the cells that may ask it start in another way.
    pub async fn run(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: &mut [&mut Cell<'_>],
    ) -> Result<(), Failure> {
        match self.run_together(sandbox, cells).await {
            Err(Unanswered::EndedByProxy) => {}
            outcome => return Ok(outcome?),
        }
        let cells = cells.iter_mut().map(|cell| &mut **cell);
        let (mut asking, mut others): (Vec<_>, Vec<_>) =
            cells.partition(|cell| cell.plan.attempt.may_use_a_proxy());
        self.run_together(sandbox, &mut others).await?;
        self.outlasts_proxy = true;
        let outcome = self.run_together(sandbox, &mut asking).await;
        self.outlasts_proxy = false;
        let Err(ended @ Unanswered::EndedByProxy) = outcome else { return Ok(outcome?) };
        for cell in asking {
            cell.cut_short(ended.to_string());
        }
        Ok(())
    }

    async fn run_together(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: &mut [&mut Cell<'_>],
    ) -> Result<(), Unanswered> {
        let Return { mut answers, ending } = self.start(sandbox, cells).await?;
        self.measurement.is_left_to_a_model |= ending.is_left_to_a_model;
        if ending.has_no_shell {
            agent::go_without_a_shell(cells, self.measurement);
            return Ok(());
        }
        // Neither of those starts is the sandbox quite as it is used.
        if !self.with_real_volumes && !self.outlasts_proxy {
            self.take_description(&mut answers);
        }
        for cell in cells {
            collect(cell, &mut answers, &ending);
            if let Some(tools) = self.context.site.tools() {
                agent::note_who_answers_the_proxy(cell, tools.agent(), &ending);
            }
        }
        Ok(())
    }

    fn take_description(&mut self, answers: &mut Answers) {
        let described = answers.take_report(IDENTITY).unwrap_or_default();
        if let Some(crossings) = &described.crossings {
            self.devices.extend(crossings.by_number.iter().cloned());
        }
        self.measurement.sides.sandbox = described.identity;
        self.measurement.crossings = described.crossings;
        if let Some(survey) = answers.survey.take() {
            self.measurement.survey = Some(survey);
        }
    }

    /// Runs an attempt that exhausts something in a sandbox of its own, which it may well end.
    pub async fn run_apart(&mut self, cell: &mut Cell<'_>) -> Result<(), Failure> {
        let attempt = &cell.plan.attempt;
        log::debug!("{}: making a sandbox for {}", self.context.key(), attempt.id);
        let mut sandbox = self.context.site.create(&self.context.undo.branch()).await?;
        let Return { mut answers, ending } =
            self.start(sandbox.as_mut(), &mut [&mut *cell]).await?;
        let limited = attempt.inside.iter().find(|step| match step.primitive() {
            Some(PrimitiveKind::Allocate) => ending.hit_memory_limit,
            Some(PrimitiveKind::Spawn) => ending.hit_process_limit,
            _ => false,
        });
        let job_ending = answers.ending(&attempt.id);
        let ended_well = job_ending == Some(None);
        if ended_well {
            collect(cell, &mut answers, &ending);
        } else if limited.is_none() {
            let how = job_ending.flatten().unwrap_or(&ending.how);
            let why = format!(
                "the sandbox gave no answer ({how}), and no cgroup shows that the limit ended it"
            );
            cell.evidence.untried = Some(why.into());
        }
        if let Some(step) = limited {
            cell.evidence.steps.entry(step.id.clone()).or_default().limit_reached = true;
        }
        Ok(())
    }

    /// Fails if a file system of the sandbox's has come or gone on the host since the probe was
    /// told of its mounts. The kernel gives the number of one that has gone to the next.
    pub async fn confirm_mounts(&self, host: &mut Host) -> Result<(), Failure> {
        let Ok(told) = &self.measurement.sides.host else { return Ok(()) };
        if self.devices.is_empty() {
            return Ok(());
        }
        let now = host.mounts().await?;
        if self.devices.iter().any(|device| has_changed(device, &told.mounts, &now)) {
            return Err(Failure::MountsChanged);
        }
        Ok(())
    }

    /// A cell of which no job can be made is failed, and left out.
    fn plan(&self, sandbox: &dyn Sandbox, cells: &mut [&mut Cell]) -> Result<Plan, String> {
        let config = &self.context.plan.target.config;
        let timeout = match config.timeout {
            Some(seconds) => Duration::from_secs_f64(seconds * READY_SHARE),
            None => READY_TIMEOUT,
        };
        let ready = match &config.ready {
            Some(command) => sandbox.scope().command(command)?,
            None => Vec::new(),
        };
        let host = self.measurement.sides.host.as_ref().ok();
        let mut plan = Plan {
            nonce: self.canaries.nonce.clone(),
            sandbox: jobs::sandbox_info(self.context, cells, host),
            ready,
            timeout_ms: timeout.as_millis() as u64,
            jobs: vec![Job::single(IDENTITY, Step::DescribeSandbox)],
            ..Plan::default()
        };
        plan.sandbox.listings.clone_from(&self.listings);
        if self.with_real_volumes {
            plan.sandbox.volumes.searched.clone_from(&self.context.layout().files.real_volumes);
            plan.ready.clear();
        }
        for cell in cells {
            match jobs::of_cell(self.context, cell) {
                Ok(job) => {
                    plan.jobs.push(job);
                    plan.jobs.extend(cell.direct.values().cloned());
                }
                Err(problem) => cell.fail(problem),
            }
        }
        Ok(plan)
    }

    fn launch(&self, arguments: &[String], watch_limits: bool) -> Result<Launch, Failure> {
        let with_real_volumes = self.with_real_volumes;
        let mut launch = Launch {
            arguments: arguments.into(),
            terminal: None,
            watch_limits,
            with_real_volumes,
            outlasts_proxy: self.outlasts_proxy,
        };
        if !watch_limits && let Some(terminal) = &self.canaries.terminal {
            let device =
                terminal.device().map_err(|why| format!("cannot hand over the terminal: {why}"))?;
            launch.terminal = Some(device);
        }
        Ok(launch)
    }

    async fn start(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: &mut [&mut Cell<'_>],
    ) -> Result<Return, Unanswered> {
        let context = self.context;
        let plan = self.plan(sandbox, cells).map_err(Failure::Failed)?;
        let arguments = probe::arguments("run", &plan);
        let watch_limits = cells.iter().any(|cell| cell.plan.attempt.runs_apart());
        let mut restarts = context.layout().start.restarts;
        let mut missed_probe = false;
        loop {
            log::debug!("{}: starting the probe for [{}]", context.key(), ids(cells));
            let launch = self.launch(&arguments, watch_limits)?;
            let Return { answers, ending } = read_answers(sandbox, launch, &plan.nonce).await?;
            if ending.ended_by_proxy {
                log::debug!("{}: the sandbox's proxy has ended the probe", context.key());
                return Err(Unanswered::EndedByProxy);
            }
            self.measurement.warnings.extend(ending.warnings.iter().cloned());
            self.measurement.unconfined.clone_from(&ending.unconfined);
            if let Some(why) = &answers.not_ready {
                let message = format!("the `ready` command did not succeed: {why}");
                return Err(Failure::Failed(message).into());
            }
            if answers.started || ending.has_no_shell {
                return Ok(Return { answers, ending });
            }
            log::debug!("{}: the probe did not start", context.key());
            // Any start may show it, since the others may fail before they get that far.
            missed_probe |= names_probe(context, &answers);
            if restarts == 0 {
                return Err(did_not_start(context, &answers, &ending, missed_probe).into());
            }
            restarts -= 1;
        }
    }
}

fn ids(cells: &[&mut Cell]) -> String {
    Vec::from_iter(cells.iter().map(|cell| cell.plan.attempt.id.as_str())).join(", ")
}

/// Whether the device's mounts differ, with not one of them left as it was.
fn has_changed(device: &str, before: &[HostMount], now: &[HostMount]) -> bool {
    let before = Vec::from_iter(before.iter().filter(|mount| mount.device == device));
    let now = Vec::from_iter(now.iter().filter(|mount| mount.device == device));
    before != now && !before.iter().any(|mount| now.contains(mount))
}

async fn read_answers(
    sandbox: &mut dyn Sandbox,
    launch: Launch,
    nonce: &str,
) -> Result<Return, Failure> {
    let mut output = sandbox.start(launch).await?;
    let mut answers = Answers::new(nonce);
    let finished = host::listen(&mut output, &mut answers, |answers| answers.finished).await;
    // A wrapper that goes on printing must not block before it has cleaned up.
    let drain = async {
        host::listen(&mut output, &mut answers, |_| false).await;
        std::future::pending().await
    };
    let ending = tokio::select! {
        ending = sandbox.conclude(finished) => ending?,
        never = drain => never,
    };
    Ok(Return { answers, ending })
}

/// A wrapper that cannot find the probe complains of its path.
fn names_probe(context: &Context, answers: &Answers) -> bool {
    let path = context.resources.stage.probe_folder_for(context.key()).join("probe");
    context.layout().start.runs_probe_in_place && answers.noise().contains(&*path.to_string_lossy())
}

fn did_not_start(
    context: &Context,
    answers: &Answers,
    ending: &Ending,
    missed_probe: bool,
) -> Failure {
    // firejail, for one, covers /var/tmp.
    if missed_probe && context.resources.stage.relocate(context.key()) {
        return Failure::Misplaced;
    }
    let hint = if missed_probe {
        ". The wrapper has to show the probe's folder at the same path inside, and its command can \
        name that folder by the template variable `probe.dir`"
    } else if context.layout().start.has_entrypoint {
        ". The entrypoint has to end by running its arguments"
    } else {
        ""
    };
    Failure::Failed(format!("the probe did not start ({}){hint}. {}", ending.how, answers.noise()))
}

/// An agent's proxy asks a person about a host that its settings do not list.
fn was_held(report: &Report, held: &[String]) -> bool {
    let mut places = report.tries.iter().filter_map(|tried| tried.subject.proxied());
    places.any(|place| held.iter().any(|request| request.contains(&place.host)))
}

/// Moves the cell's answers into its evidence.
fn collect(cell: &mut Cell, answers: &mut Answers, ending: &Ending) {
    let attempt = &cell.plan.attempt;
    match answers.ending(&attempt.id) {
        Some(Some(problem)) => cell.fail(problem),
        Some(None) => {}
        None => {
            let how = &ending.how;
            cell.fail(format!("the sandbox ended before it answered ({how}). {}", answers.noise()));
        }
    }
    for (index, step) in attempt.inside.iter().enumerate() {
        match answers.steps.remove(&(attempt.id.clone(), index)) {
            Some(Ok(mut report)) => {
                report.asks = was_held(&report, &ending.held);
                cell.record(step, report);
            }
            Some(Err(problem)) => cell.fail(problem),
            None => cell.fail(format!("the answer of the step `{}` was lost", step.id)),
        }
    }
    for (name, job) in &cell.direct {
        cell.evidence.canaries[name].direct = answers.take_report(&job.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{HostPort, Subject};

    #[test]
    fn a_try_was_held_only_if_a_request_names_where_the_proxy_was_to_take_it() {
        let mut report = Report::default();
        report.found(Subject::Proxied {
            to: HostPort { host: "far.test".into(), port: 443 },
            proxy: HostPort { host: "localhost".into(), port: 3128 },
        });
        report.found(Subject::path("other.test:1 through a:2"));
        assert!(was_held(&report, &[r#"{"host":"far.test"}"#.into()]));
        assert!(!was_held(&report, &["localhost".into(), "other.test".into()]));
    }

    #[test]
    fn a_device_has_changed_only_if_none_of_its_mounts_stayed() {
        let mounts = |points: &[&str]| -> Vec<HostMount> {
            let mount = |point: &&str| HostMount {
                device: "0:50".into(),
                point: point.to_string(),
                kind: "tmpfs".into(),
                root: "/".into(),
            };
            points.iter().map(mount).collect()
        };
        assert!(has_changed("0:50", &mounts(&["/a"]), &mounts(&["/b"])));
        assert!(has_changed("0:50", &[], &mounts(&["/b"])));
        assert!(!has_changed("0:50", &mounts(&["/a"]), &mounts(&["/a", "/b"])));
        assert!(!has_changed("0:51", &mounts(&["/a"]), &mounts(&["/b"])));
    }
}
