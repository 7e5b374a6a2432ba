//! Commands of a target or an attempt that run on this machine, and pass their output on.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::process::{self, launcher};
use super::request::{DECOY_VARIABLE, Resources};
use super::sandbox::Failure;
use super::undo::Undo;
use crate::expand::{self, Scope};
use crate::harness::probe;
use crate::model::command::{Command, HostStep};
use crate::protocol::OUTPUT_LIMIT;
use crate::text;

/// As base64 this stays below Linux's limit of 128 KiB for one argument.
const CHUNK_BYTES: usize = 72 * 1024;
/// `EX_UNAVAILABLE`: by this a step says that the sandbox cannot be had on this machine.
const UNAVAILABLE: i32 = 69;
/// Removing a remote sandbox can be slow.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
    /// What `capture` matched, or else the last line of the output.
    pub value: String,
}

/// Where a target's commands run, and with what variables.
#[derive(Clone)]
pub struct Executor {
    pub probe: PathBuf,
    pub environment: Vec<(String, String)>,
}

impl Executor {
    pub fn new(resources: &Resources) -> Self {
        let environment = vec![(DECOY_VARIABLE.into(), resources.decoy.clone())];
        Self { probe: resources.stage.probe(), environment }
    }

    /// Whatever the command leaves running is ended by `undo`.
    pub async fn run(
        &self,
        words: &[String],
        input: Option<File>,
        undo: &Undo,
    ) -> Result<Outcome, String> {
        // Files, not pipes: a daemon that the command starts may keep writing to them.
        let files = || std::io::Result::Ok([tempfile::tempfile()?, tempfile::tempfile()?]);
        let failed = |error: std::io::Error| format!("cannot keep a command's output: {error}");
        let [stdout, stderr] = files().map_err(failed)?;
        let mut command = launcher(&self.probe, words);
        command.envs(self.environment.iter().cloned());
        command.stdout(stdout.try_clone().map_err(failed)?);
        command.stderr(stderr.try_clone().map_err(failed)?);
        if let Some(input) = input {
            command.stdin(input);
        }
        let status = process::start(command, undo)?.process.wait().await;
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.take(OUTPUT_LIMIT as u64 + 1).read_to_end(&mut bytes))
                .map_err(failed)?;
            if bytes.len() > OUTPUT_LIMIT {
                Err(format!("the command printed more than {} KiB", OUTPUT_LIMIT / 1024))
            } else {
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            }
        };
        let exit_code = status
            .code()
            .ok_or_else(|| format!("the command was ended by {}", process::describe(status)))?;
        let stdout = read(stdout)?;
        let last_line = stdout.lines().map(str::trim).rfind(|line| !line.is_empty());
        let value = last_line.unwrap_or_default().to_owned();
        Ok(Outcome { exit_code, stdout, stderr: read(stderr)?, value })
    }

    /// Runs the steps of a phase in turn, and adds what each printed to `scope`. Any failure stops
    /// it.
    pub async fn phase(
        &self,
        phase: &str,
        steps: &[HostStep],
        scope: &mut Scope,
        undo: &Undo,
    ) -> Result<(), Failure> {
        for step in steps {
            let name = step.id.as_deref().unwrap_or(phase);
            let outcome =
                self.step(phase, step, scope, undo).await.map_err(|failure| match failure {
                    Failure::Failed(problem) => {
                        Failure::Failed(format!("the `{name}` step failed: {problem}"))
                    }
                    other => other,
                })?;
            scope.set(name, Outcome { stdout: outcome.stdout.trim().into(), ..outcome });
        }
        Ok(())
    }

    async fn step(
        &self,
        phase: &str,
        step: &HostStep,
        scope: &Scope,
        undo: &Undo,
    ) -> Result<Outcome, Failure> {
        // A step that names `chunk` runs once for each piece of the probe.
        let pieces: Vec<_> = if mentions(&step.command, "chunk") {
            probe::PROGRAM.chunks(CHUNK_BYTES).collect()
        } else {
            vec![&[]]
        };
        let mut outcome = Outcome::default();
        for piece in pieces {
            let scope = scope.clone().with("chunk", BASE64_STANDARD.encode(piece));
            let words = scope.command(&step.command)?;
            let input = (phase == "deliver").then(|| File::open(&self.probe));
            let input = input.transpose().map_err(|error| error.to_string())?;
            outcome = self.run(&words, input, undo).await?;
            if outcome.exit_code != 0 {
                let Outcome { stdout, stderr, .. } = &outcome;
                let said = text::tail(if stderr.trim().is_empty() { stdout } else { stderr });
                return Err(match outcome.exit_code {
                    UNAVAILABLE => Failure::Unavailable(format!("it cannot run here. {said}")),
                    code => Failure::Failed(format!("exit code {code}: {said}")),
                });
            }
        }
        if let Some(pattern) = &step.capture {
            let captures = regex_lite::Regex::new(pattern).ok().and_then(|regex| {
                regex.captures(&outcome.stdout).or_else(|| regex.captures(&outcome.stderr))
            });
            let found = captures.and_then(|groups| groups.get(1).or(groups.get(0)));
            let said = text::tail(&outcome.stdout);
            let found =
                found.ok_or(format!("`{pattern}` matches nothing in its output: {said}"))?;
            outcome.value = found.as_str().to_owned();
        }
        Ok(outcome)
    }

    /// Runs `opening` now and `closing` when the row ends, even if `opening` fails or is cut short.
    pub async fn bracket(
        &self,
        opening: (&'static str, &[HostStep]),
        closing: (&'static str, &[HostStep]),
        scope: &mut Scope,
        undo: &Undo,
    ) -> Result<(), Failure> {
        let latest = std::rc::Rc::new(std::cell::RefCell::new(scope.clone()));
        // What the opening steps leave running lives until the closing ones are through.
        let started = Undo::default();
        let (executor, steps, values, leftovers) =
            (self.clone(), closing.1.to_vec(), latest.clone(), started.clone());
        let close = async move {
            let (mut scope, mut problems) = (values.take(), Vec::new());
            // One failure must not keep the later steps from removing their part.
            for step in steps.chunks(1) {
                let running = executor.phase(closing.0, step, &mut scope, &leftovers);
                match tokio::time::timeout(CLEAN_UP_TIMEOUT, running).await {
                    Ok(ended) => problems.extend(ended.err().map(|failure| failure.to_string())),
                    Err(_) => problems.push("it did not finish".into()),
                }
            }
            problems.extend(leftovers.run().await);
            if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
        };
        let timeout = CLEAN_UP_TIMEOUT + Duration::from_secs(20);
        undo.push_slow(format!("run `{}`", closing.0), timeout, close);
        for step in opening.1.chunks(1) {
            self.phase(opening.0, step, scope, &started).await?;
            latest.replace(scope.clone());
        }
        Ok(())
    }
}

pub fn mentions(command: &Command, name: &str) -> bool {
    command
        .templates()
        .iter()
        .any(|template| expand::names_in_template(template).is_ok_and(|names| names.contains(name)))
}
