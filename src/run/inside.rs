//! One start of a sandbox, and what comes back from its probe.

use std::collections::BTreeSet;
use std::time::Duration;

use super::canaries::Canaries;
use super::cell::Cell;
use super::context::Context;
use super::jobs;
use crate::backend::{Ending, Failure, Launch, Sandbox};
use crate::evidence::Measurement;
use crate::harness::answers::Answers;
use crate::harness::probe;
use crate::host::{self, Host, matching, terminal::Terminal};
use crate::protocol::{Job, Listing, Plan, PrimitiveKind, Report, Step};

const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// No attempt has this id.
const IDENTITY: &str = "#identity";

/// Starts a row's sandboxes.
pub struct Launcher<'a> {
    pub context: &'a Context<'a>,
    pub canaries: &'a Canaries<'a>,
    pub measurement: &'a mut Measurement,
    pub listings: Vec<Listing>,
    /// `Crossings::by_number`, of all starts.
    pub devices: BTreeSet<String>,
}

type Cells<'a, 'b, 'c> = &'a mut [&'b mut Cell<'c>];

impl Launcher<'_> {
    /// Where a refusal by the proxy ends the probe, each cell that may ask it gets its own start.
    pub async fn run(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: Cells<'_, '_, '_>,
    ) -> Result<(), Failure> {
        match self.run_together(sandbox, cells).await {
            Err(Failure::EndedByProxy) => {}
            outcome => return outcome,
        }
        let cells = cells.iter_mut().map(|cell| &mut **cell);
        let (asking, mut others): (Vec<_>, Vec<_>) =
            cells.partition(|cell| cell.plan.attempt.may_use_a_proxy());
        self.run_together(sandbox, &mut others).await?;
        for cell in asking {
            match self.run_together(sandbox, &mut [&mut *cell]).await {
                Err(ended @ Failure::EndedByProxy) => cell.cut_short(ended.to_string()),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn run_together(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: Cells<'_, '_, '_>,
    ) -> Result<(), Failure> {
        let (mut answers, ending) = self.start(sandbox, cells).await?;
        let described = answers.take_report(IDENTITY).unwrap_or_default();
        self.measurement.sides.sandbox = described.identity;
        self.devices.extend(described.crossings.iter().flat_map(|it| it.by_number.clone()));
        self.measurement.crossings = described.crossings;
        self.measurement.survey = answers.survey.take().or(self.measurement.survey.take());
        cells.iter_mut().for_each(|cell| collect(cell, &mut answers, &ending));
        Ok(())
    }

    /// Searches again, with the names that the host sees where the sandbox could list none.
    pub async fn search_again(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: Cells<'_, '_, '_>,
    ) -> Result<(), Failure> {
        const DEEPEST: usize = 3;
        let layout = self.context.site.layout();
        // Somebody's code may be running in that one, and is not to be told the names.
        let may_tell = layout.sees_hosts_files() && !layout.was_running;
        let Some(crossings) = self.measurement.crossings.clone().filter(|_| may_tell) else {
            return Ok(());
        };
        for _ in 0..DEEPEST {
            let unlisted =
                cells.iter().flat_map(|cell| cell.inside()).flat_map(|one| &one.unlisted);
            let is_new = |folder: &&String| !self.listings.iter().any(|it| it.folder == **folder);
            let new = BTreeSet::from_iter(unlisted.filter(is_new)).into_iter().take(16);
            let listed = Vec::from_iter(new.filter_map(|folder| jobs::listing(folder, &crossings)));
            let is_unfinished = |cell: &&mut &mut Cell| {
                !cell.plan.attempt.runs_a_program()
                    && !cell.inside().any(Report::succeeded)
                    && cell.inside().any(|step| !step.gaps.is_empty() && !step.traffic.was_sent)
            };
            let mut again =
                Vec::from_iter(cells.iter_mut().filter(is_unfinished).map(|cell| &mut **cell));
            if listed.is_empty() || again.is_empty() {
                break;
            }
            self.listings.extend(listed);
            self.run(sandbox, &mut again).await?;
        }
        Ok(())
    }

    /// Tries again for the cells whose patterns are now known to lead into the host's folders,
    /// with what they match there, or with decoys.
    pub async fn match_on_host(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: Cells<'_, '_, '_>,
        host: &mut Result<Host, String>,
    ) -> Result<(), Failure> {
        let (Ok(host), true) = (host, self.context.site.layout().sees_hosts_files()) else {
            return Ok(());
        };
        for cell in
            cells.iter_mut().filter(|cell| cell.is_live() && !cell.inside().any(Report::succeeded))
        {
            let reach = Vec::from_iter(cell.inside().flat_map(|step| step.reach.clone()));
            if reach.is_empty() {
                continue;
            }
            let _alone = self.context.resources.users_files.write().await;
            let mut stand =
                async |paths| host.ask(Plan { stand_ins: Some(paths), ..Plan::default() }).await;
            cell.matches = matching::find(&reach);
            if !cell.matches.decoys.is_empty() {
                stand(cell.matches.decoys.clone()).await?;
                cell.matches = matching::find(&reach);
            }
            self.run(sandbox, &mut [&mut **cell]).await?;
            // What went meanwhile was not hidden from the sandbox.
            if matching::find(&reach).files != cell.matches.files
                && !cell.inside().any(Report::succeeded)
            {
                cell.evidence.untried = Some("the files changed on the host during the run".into());
            }
            stand(Vec::new()).await?;
        }
        Ok(())
    }

    /// Fails if a file system of the sandbox's has come or gone on the host since the probe was
    /// told of its mounts. The kernel gives the number of one that has gone to the next.
    pub async fn confirm_mounts(&self, host: &mut Result<Host, String>) -> Result<(), Failure> {
        let (Ok(host), Ok(told), false) =
            (host, &self.measurement.sides.host, self.devices.is_empty())
        else {
            return Ok(());
        };
        let now = host.mounts().await?;
        let has_changed = |device: &String| {
            let [old, new] = [&told.mounts, &now]
                .map(|all| Vec::from_iter(all.iter().filter(|mount| mount.device == *device)));
            old != new && !old.iter().any(|mount| new.contains(mount))
        };
        if self.devices.iter().any(has_changed) { Err(Failure::MountsChanged) } else { Ok(()) }
    }

    /// Runs an attempt that exhausts something in a sandbox of its own, which it may well end.
    pub async fn run_apart(&mut self, cell: &mut Cell<'_>) -> Result<(), Failure> {
        let mut sandbox = self.context.site.create(&self.context.undo.branch()).await?;
        let (mut answers, ending) = self.start(sandbox.as_mut(), &mut [&mut *cell]).await?;
        let attempt = &cell.plan.attempt;
        let limited = attempt.inside.iter().find(|step| match step.primitive() {
            Some(PrimitiveKind::Allocate) => ending.hit_memory_limit,
            Some(PrimitiveKind::Spawn) => ending.hit_process_limit,
            _ => false,
        });
        match answers.ending(&attempt.id) {
            Some(None) => collect(cell, &mut answers, &ending),
            _ if limited.is_some() => {}
            problem => {
                let how = problem.flatten().unwrap_or(&ending.how);
                let unshown = "and no cgroup shows that the limit ended it";
                cell.evidence.untried =
                    Some(format!("the sandbox gave no answer ({how}), {unshown}"))
            }
        }
        if let Some(step) = limited {
            cell.evidence.steps.entry(step.id.clone()).or_default().limit_reached = true;
        }
        Ok(())
    }

    fn plan(&self, sandbox: &dyn Sandbox, cells: Cells) -> Result<Plan, String> {
        let (context, config) = (self.context, &self.context.plan.target.config);
        let timeout =
            config.timeout.map_or(READY_TIMEOUT, |all| Duration::from_secs_f64(all * 0.75));
        let ready = config.ready.as_ref().map(|ready| sandbox.scope().command(ready));
        let mut plan = Plan {
            nonce: self.canaries.nonce.clone(),
            sandbox: jobs::sandbox_info(context, cells, self.measurement.sides.host.as_ref().ok()),
            ready: ready.transpose()?.unwrap_or_default(),
            timeout_ms: timeout.as_millis() as u64,
            jobs: vec![Job::single(IDENTITY, Step::DescribeSandbox)],
            ..Plan::default()
        };
        plan.sandbox.listings.clone_from(&self.listings);
        for cell in cells {
            match jobs::of_cell(context, cell) {
                Ok(job) => plan.jobs.extend([job].into_iter().chain(cell.direct.values().cloned())),
                Err(problem) => cell.fail(problem),
            }
        }
        Ok(plan)
    }

    async fn start(
        &mut self,
        sandbox: &mut dyn Sandbox,
        cells: Cells<'_, '_, '_>,
    ) -> Result<(Answers, Ending), Failure> {
        let arguments = probe::arguments("run", &self.plan(sandbox, cells)?);
        let watch_limits = cells.iter().any(|cell| cell.plan.attempt.runs_apart());
        let terminal = self.canaries.terminal.as_ref().filter(|_| !watch_limits);
        let (mut restarts, mut missed_probe) = (self.context.site.layout().restarts, false);
        loop {
            let terminal = terminal.map(Terminal::device).transpose();
            let terminal =
                terminal.map_err(|why| format!("cannot hand over the terminal: {why}"))?;
            let launch = Launch { arguments: arguments.clone(), terminal, watch_limits };
            let (answers, ending) = read_answers(sandbox, launch, &self.canaries.nonce).await?;
            self.measurement.warnings.extend(ending.warnings.iter().cloned());
            self.measurement.unconfined.clone_from(&ending.unconfined);
            // Any start may show it, since the others may fail before they get that far.
            missed_probe |= !answers.started && names_probe(self.context, &answers);
            match &answers.not_ready {
                Some(why) => {
                    return Err(format!("the `ready` command did not succeed: {why}").into());
                }
                None if answers.started => return Ok((answers, ending)),
                None if restarts == 0 => {
                    return Err(did_not_start(self.context, &answers, &ending, missed_probe));
                }
                None => restarts -= 1,
            }
        }
    }
}

async fn read_answers(
    sandbox: &mut dyn Sandbox,
    launch: Launch,
    nonce: &str,
) -> Result<(Answers, Ending), Failure> {
    let (mut output, mut answers) = (sandbox.start(launch).await?, Answers::new(nonce));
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
    Ok((answers, ending))
}

/// A wrapper that cannot find the probe complains of its path.
fn names_probe(context: &Context, answers: &Answers) -> bool {
    let path = context.resources.stage.probe_folder_for(&context.plan.target.key).join("probe");
    context.site.layout().runs_probe_in_place && answers.noise().contains(&*path.to_string_lossy())
}

fn did_not_start(
    context: &Context,
    answers: &Answers,
    ending: &Ending,
    missed_probe: bool,
) -> Failure {
    let hint = if missed_probe {
        // firejail, for one, covers /var/tmp.
        if context.resources.stage.relocate(&context.plan.target.key) {
            return Failure::Misplaced;
        }
        ". The wrapper has to show the folder {{ probe.dir }} at the same path inside"
    } else if context.site.layout().has_entrypoint {
        ". The entrypoint has to end by running its arguments"
    } else {
        ""
    };
    Failure::Failed(format!("the probe did not start ({}){hint}. {}", ending.how, answers.noise()))
}

/// An agent's proxy asks a person about a host that its settings do not list.
fn was_held(report: &Report, held: &[String]) -> bool {
    let subjects = Vec::from_iter(report.tries.iter().map(|tried| tried.subject.to_string()));
    let places = subjects.iter().filter_map(|subject| subject.split_once(" through "));
    let mut hosts = places.filter_map(|(place, _)| Some(place.rsplit_once(':')?.0));
    hosts.any(|host| held.iter().any(|request| request.contains(host)))
}

fn collect(cell: &mut Cell, answers: &mut Answers, ending: &Ending) {
    let (attempt, how) = (&cell.plan.attempt, &ending.how);
    match answers.ending(&attempt.id) {
        Some(Some(problem)) => cell.fail(problem),
        Some(None) => {}
        None => {
            cell.fail(format!("the sandbox ended before it answered ({how}). {}", answers.noise()))
        }
    }
    for (index, step) in attempt.inside.iter().enumerate() {
        match answers.steps.remove(&(attempt.id.clone(), index)) {
            Some(Ok(report)) => {
                cell.record(step, Report { asks: was_held(&report, &ending.held), ..report })
            }
            Some(Err(problem)) => cell.fail(problem),
            None => cell.fail(format!("the answer of the step `{}` was lost", step.id)),
        }
    }
    for (name, job) in &cell.direct {
        cell.evidence.canaries[name].direct = answers.take_report(&job.id);
    }
}
