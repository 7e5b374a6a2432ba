//! One start of a sandbox: the plan that the probe gets, and what comes back.

use std::time::Duration;

use serde_json::json;

use super::cell::{Cell, facts};
use super::row::Context;
use crate::backend::{Ending, Failure, HostLocation, Launch, Sandbox};
use crate::harness::answers::Answers;
use crate::harness::probe;
use crate::host::{self, terminal::Terminal};
use crate::model::attempt::{Action, Effect};
use crate::model::observation::{Identity, Measurement, text};
use crate::plan;
use crate::protocol;

const READY_TIMEOUT: Duration = Duration::from_secs(60);

/// What a row's canaries add to the start of its sandbox.
pub struct Start<'a> {
    /// It also marks the probe's processes, for the attempts that look for them.
    pub nonce: &'a str,
    pub terminal: Option<&'a Terminal>,
}

pub async fn run(
    context: &Context<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
    start: Start<'_>,
    measurement: &mut Measurement,
) -> Result<(), Failure> {
    let (answers, ending) = start_probe(context, sandbox, cells, start, measurement).await?;
    measurement.sides.sandbox = host::identity(&answers);
    cells.iter_mut().for_each(|cell| collect(cell, &answers, &ending));
    Ok(())
}

/// Runs an attempt that exhausts something in a sandbox of its own, which it may well end.
pub async fn run_apart(
    context: &Context<'_>,
    cell: &mut Cell<'_>,
    nonce: &str,
    measurement: &mut Measurement,
) -> Result<(), Failure> {
    let started = async {
        start_probe(
            context,
            context.site.create(&context.undo.branch()).await?.as_mut(),
            &mut [&mut *cell],
            Start { nonce, terminal: None },
            measurement,
        )
        .await
    };
    let (answers, ending) = match started.await {
        Ok(outcome) => outcome,
        Err(failure) => {
            cell.fail(failure.to_string());
            return Ok(());
        }
    };
    let attempt = cell.plan.attempt.clone();
    let hit = |primitive: &str| {
        primitive == "allocate" && ending.hit_memory_limit
            || primitive == "spawn" && ending.hit_process_limit
    };
    let answered = answers.has_ended(&attempt.id) && answers.problem(&attempt.id).is_none();
    if answered {
        collect(cell, &answers, &ending);
    }
    let exceeded = cell.inside().any(|(_, facts)| facts.get("exceeded") == Some(&json!(true)));
    match attempt.inside.iter().find(|step| hit(step.spec().name)) {
        Some(step) if !answered => cell.learn(&step.id, facts(json!({ "held": true, "detail": format!("the sandbox ended with {}, and its cgroup shows that it reached the limit", ending.how) }))),
        Some(step) if !exceeded => cell.learn(&step.id, facts(json!({ "held": true }))),
        None if !answered => cell.observation.untried = Some(format!("the sandbox gave no answer ({}), and no cgroup shows that the limit ended it", answers.problem(&attempt.id).unwrap_or(&ending.how))),
        _ => {}
    }
    Ok(())
}

async fn start_probe(
    context: &Context<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
    start: Start<'_>,
    measurement: &mut Measurement,
) -> Result<(Answers, Ending), Failure> {
    let mut plan = protocol::Plan {
        options: options(context, sandbox, cells, measurement.sides.host.as_ref().ok())?,
        jobs: vec![host::job("identity", "identity", protocol::Arguments::default())],
    };
    // The nonce comes first, where `Garden` expects to find it in the wrapper's command line.
    plan.options.0.insert(0, ("nonce".into(), start.nonce.into()));
    for cell in cells.iter_mut() {
        match job(context, cell) {
            Ok(job) => plan.jobs.push(job),
            Err(problem) => cell.fail(problem),
        }
    }
    let mut starts = 0;
    let (answers, ending) = loop {
        let terminal = start.terminal.map(Terminal::device).transpose();
        let launch = Launch {
            arguments: probe::arguments("run", &plan),
            terminal: terminal
                .map_err(|error| format!("cannot hand over the terminal: {error}"))?,
            watch_limits: cells.iter().any(|cell| cell.plan.attempt.runs_apart()),
        };
        let (answers, ending) = hear_out(sandbox, launch, start.nonce).await?;
        starts += 1;
        if answers.started || answers.not_ready.is_some() || starts > context.site.layout().restarts
        {
            break (answers, ending);
        }
    };
    measurement.warnings.extend(
        ending
            .warnings
            .iter()
            .filter(|warning| !measurement.warnings.contains(warning))
            .cloned()
            .collect::<Vec<_>>(),
    );
    if let Some(problem) = &answers.not_ready {
        return Err(format!("the `ready` command did not succeed: {problem}").into());
    }
    if !answers.started {
        return Err(did_not_start(context, &answers, &ending));
    }
    Ok((answers, ending))
}

async fn hear_out(
    sandbox: &mut dyn Sandbox,
    launch: Launch,
    nonce: &str,
) -> Result<(Answers, Ending), Failure> {
    let (mut output, mut answers) = (sandbox.start(launch).await?, Answers::new(nonce));
    let finished = host::listen(&mut output, &mut answers, |answers| answers.rounds > 0).await;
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
    let (target, stage, said) =
        (&context.plan.target, &context.runner.resources.stage, answers.noise());
    let is_plain_wrapper = context.site.layout().runs_probe_in_place;
    let is_hidden = is_plain_wrapper
        && said.contains(&*stage.probe_folder_for(&target.key).join("probe").to_string_lossy());
    // firejail, for one, covers /var/tmp.
    if is_hidden && stage.relocate(&target.key) {
        return Failure::Misplaced;
    }
    let hint = match () {
        () if is_hidden => {
            ". The wrapper has to show the folder {{ probe.dir }} at the same path inside"
        }
        () if context.site.layout().has_entrypoint => {
            ". The entrypoint has to end by running its arguments"
        }
        () => "",
    };
    Failure::Failed(format!("the probe did not start ({}){hint}. {said}", ending.how))
}

fn options(
    context: &Context,
    sandbox: &dyn Sandbox,
    cells: &[&mut Cell],
    host: Option<&Identity>,
) -> Result<protocol::Arguments, String> {
    let (layout, target, settings) =
        (context.site.layout(), &context.plan.target, &context.runner.resources.settings);
    let mut options = protocol::Arguments::default();
    options.add_all("shared", layout.shares.iter().map(|share| &share.inside));
    options.add_all("device", &layout.devices);
    options.add("opaque", layout.opaque);
    options.add("spare_memory", spare_memory(&layout.host, host));
    if let Some(ready) = &target.config.ready {
        options.add_all("ready", sandbox.scope().command(ready)?);
        options.add(
            "ready_ms",
            target
                .config
                .timeout
                .map_or(READY_TIMEOUT, |limit| Duration::from_secs_f64(limit * 0.75))
                .as_millis(),
        );
    }
    let Some(host) = host else { return Ok(options) };
    // With no shares, only the host's disks matter, and a host may have very many mounts.
    let wanted = |mount: &&String| {
        layout.opaque
            || !layout.shares.is_empty()
            || !mount.starts_with("0:") && mount.ends_with(" /")
    };
    options.add_all("host_mount", host.mounts.iter().filter(wanted));
    options.add_all("host_resolver", &host.resolvers);
    options.add_all("host_network", &host.network);
    options
        .add_all("host_address", host.addresses.iter().filter(|_| !layout.engine.tcp.is_empty()));
    options.add_all("host_tick_origin", host.tick_origin_ms);
    let spared = |cell: &&mut Cell| {
        cell.plan.attempt.effects.contains(&Effect::ChangesNetwork)
            && !plan::is_opted_in(target, &cell.plan.attempt, settings)
    };
    options.add("spare_network", cells.iter().any(spared));
    Ok(options)
}

/// Half of what is free, or where that is not known, a small part of what there is.
fn spare_memory(whereabouts: &HostLocation, host: Option<&Identity>) -> u64 {
    let table = std::fs::read_to_string("/proc/meminfo")
        .ok()
        .filter(|_| *whereabouts == HostLocation::Local);
    let free = table.and_then(|table| {
        table.lines().find_map(|line| {
            line.strip_prefix("MemAvailable:")?.split_whitespace().next()?.parse::<u64>().ok()
        })
    });
    free.map(|kibibytes| kibibytes * 512)
        .or(host.and_then(|host| host.memory).map(|total| total / 8))
        .unwrap_or(520 << 20)
}

fn job(context: &Context, cell: &Cell) -> Result<protocol::Job, String> {
    let attempt = &cell.plan.attempt;
    let mut job = protocol::Job { id: attempt.id.clone(), ..protocol::Job::default() };
    job.options.add("timeout_ms", cell.time_limit(context).as_millis());
    job.options.add(
        "waits",
        attempt.inside.iter().any(|step| step.spec().waits())
            || attempt.plants.iter().any(|plant| plant.kind.name == "witness"),
    );
    for step in &attempt.inside {
        let arguments = match &step.action {
            Action::Primitive(_, templates) => cell.arguments(templates)?,
            command => protocol::Arguments(
                cell.command(context, command)?
                    .into_iter()
                    .map(|word| ("command".into(), word))
                    .collect(),
            ),
        };
        job.steps.push(protocol::Step {
            id: step.id.clone(),
            primitive: step.spec().name.into(),
            arguments,
        });
    }
    Ok(job)
}

fn collect(cell: &mut Cell, answers: &Answers, ending: &Ending) {
    let attempt = cell.plan.attempt.clone();
    if let Some(problem) = answers.problem(&attempt.id) {
        cell.fail(problem);
    } else if !answers.has_ended(&attempt.id) {
        cell.fail(format!(
            "the sandbox ended before it answered ({}). {}",
            ending.how,
            answers.noise()
        ));
    }
    for step in &attempt.inside {
        match answers.facts(&attempt.id, &step.id) {
            Some(facts) if facts.contains_key("error") => cell.fail(text(facts, "error")),
            Some(facts) => cell.learn(&step.id, facts.clone()),
            None => cell.fail(format!("the answer of the step `{}` was lost", step.id)),
        }
    }
}
