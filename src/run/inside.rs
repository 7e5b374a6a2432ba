//! One start of a sandbox, and what comes back from its probe.

use std::time::Duration;

use super::canaries::Canaries;
use super::cell::Cell;
use super::context::Context;
use super::jobs;
use crate::backend::{Ending, Failure, Launch, Sandbox};
use crate::evidence::Measurement;
use crate::harness::answers::Answers;
use crate::harness::probe;
use crate::host::{self, terminal::Terminal};
use crate::protocol::{Job, Plan, Primitive, PrimitiveKind, Report};

const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// No attempt has this id.
const IDENTITY: &str = "#identity";

pub async fn run(
    context: &Context<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
    canaries: &Canaries<'_>,
    measurement: &mut Measurement,
) -> Result<(), Failure> {
    let (mut answers, ending) = start_probe(context, sandbox, cells, canaries, measurement).await?;
    measurement.sides.sandbox = answers.take_report(IDENTITY).and_then(|report| report.identity);
    for cell in cells {
        collect(cell, &mut answers, &ending);
        canaries.collect_direct_tries(cell, &mut answers);
    }
    Ok(())
}

/// Runs an attempt that exhausts something in a sandbox of its own, which it may well end.
pub async fn run_apart(
    context: &Context<'_>,
    cell: &mut Cell<'_>,
    canaries: &Canaries<'_>,
    measurement: &mut Measurement,
) {
    let started = async {
        let mut sandbox = context.site.create(&context.undo.branch()).await?;
        start_probe(context, sandbox.as_mut(), &mut [&mut *cell], canaries, measurement).await
    };
    let (mut answers, ending) = match started.await {
        Ok(outcome) => outcome,
        Err(failure) => return cell.fail(failure.to_string()),
    };
    let attempt = &cell.plan.attempt;
    let silence = match answers.ending(&attempt.id) {
        Some(None) => None,
        problem => Some(problem.flatten().unwrap_or(&ending.how).to_owned()),
    };
    if silence.is_none() {
        collect(cell, &mut answers, &ending);
        canaries.collect_direct_tries(cell, &mut answers);
    }
    let limited = attempt.inside.iter().find(|step| match step.primitive() {
        Some(PrimitiveKind::Allocate) => ending.hit_memory_limit,
        Some(PrimitiveKind::Spawn) => ending.hit_process_limit,
        _ => false,
    });
    match (limited, silence) {
        (Some(step), _) => {
            let report = cell.evidence.steps.shift_remove(&step.id).unwrap_or_default();
            cell.record(step, Report { limit_reached: true, ..report })
        }
        (None, Some(how)) => {
            let why = format!(
                "the sandbox gave no answer ({how}), and no cgroup shows that the limit ended it"
            );
            cell.evidence.untried = Some(why)
        }
        (None, None) => {}
    }
}

fn plan(
    context: &Context,
    sandbox: &dyn Sandbox,
    cells: &mut [&mut Cell],
    canaries: &Canaries,
    measurement: &Measurement,
) -> Result<Plan, String> {
    let config = &context.plan.target.config;
    let timeout = config.timeout.map_or(READY_TIMEOUT, |all| Duration::from_secs_f64(all * 0.75));
    let mut plan = Plan {
        nonce: canaries.nonce.clone(),
        sandbox: jobs::sandbox_info(context, cells, measurement.sides.host.as_ref().ok()),
        ready: config.ready.as_ref().map_or(Ok(vec![]), |ready| sandbox.scope().command(ready))?,
        timeout_ms: timeout.as_millis() as u64,
        jobs: vec![Job::single(IDENTITY, Primitive::Kernel.into())],
        ..Plan::default()
    };
    for cell in cells {
        match jobs::of_cell(context, cell) {
            Ok(job) => plan.jobs.extend([job].into_iter().chain(canaries.direct_tries(cell))),
            Err(problem) => cell.fail(problem),
        }
    }
    Ok(plan)
}

async fn start_probe(
    context: &Context<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
    canaries: &Canaries<'_>,
    measurement: &mut Measurement,
) -> Result<(Answers, Ending), Failure> {
    let arguments = probe::arguments("run", &plan(context, sandbox, cells, canaries, measurement)?);
    let watch_limits = cells.iter().any(|cell| cell.plan.attempt.runs_apart());
    let mut starts = 0;
    let (answers, ending) = loop {
        let terminal = canaries.terminal.as_ref().filter(|_| !watch_limits).map(Terminal::device);
        let terminal = terminal
            .transpose()
            .map_err(|error| format!("cannot hand over the terminal: {error}"))?;
        let launch = Launch { arguments: arguments.clone(), terminal, watch_limits };
        let (answers, ending) = read_answers(sandbox, launch, &canaries.nonce).await?;
        starts += 1;
        if answers.started || answers.not_ready.is_some() || starts > context.site.layout().restarts
        {
            break (answers, ending);
        }
    };
    measurement.warnings.extend(ending.warnings.iter().cloned());
    match &answers.not_ready {
        Some(problem) => Err(format!("the `ready` command did not succeed: {problem}").into()),
        None if !answers.started => Err(did_not_start(context, &answers, &ending)),
        None => Ok((answers, ending)),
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

fn did_not_start(context: &Context, answers: &Answers, ending: &Ending) -> Failure {
    let (key, stage, said) = (&context.plan.target.key, &context.resources.stage, answers.noise());
    let (layout, path) = (context.site.layout(), stage.probe_folder_for(key).join("probe"));
    let hint = if layout.runs_probe_in_place && said.contains(&*path.to_string_lossy()) {
        // firejail, for one, covers /var/tmp.
        if stage.relocate(key) {
            return Failure::Misplaced;
        }
        ". The wrapper has to show the folder {{ probe.dir }} at the same path inside"
    } else if layout.has_entrypoint {
        ". The entrypoint has to end by running its arguments"
    } else {
        ""
    };
    Failure::Failed(format!("the probe did not start ({}){hint}. {said}", ending.how))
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
            Some(Ok(report)) => cell.record(step, report),
            Some(Err(problem)) => cell.fail(problem),
            None => cell.fail(format!("the answer of the step `{}` was lost", step.id)),
        }
    }
}
