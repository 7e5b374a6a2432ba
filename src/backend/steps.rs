//! Commands of a target or an attempt that run on this machine, and pass their output on.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::rc::Rc;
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
/// For ending what the steps have left running.
const LEFTOVERS_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
    /// What `capture` matched, or else the last line of the output.
    pub value: String,
}

/// The steps that a target gives under one key.
#[derive(Clone, Copy)]
pub struct Phase<'a> {
    name: &'static str,
    steps: &'a [HostStep],
    /// Each step gets the probe on its standard input.
    reads_probe: bool,
}

impl<'a> Phase<'a> {
    pub fn new(name: &'static str, steps: &'a [HostStep]) -> Self {
        Self { name, steps, reads_probe: false }
    }

    pub fn deliver(steps: &'a [HostStep]) -> Self {
        Self { name: "deliver", steps, reads_probe: true }
    }
}

/// Where a target's commands run, and with what variables.
#[derive(Clone)]
pub struct Executor {
    /// The target's key, for the log.
    pub key: String,
    pub probe: PathBuf,
    pub environment: Vec<(String, String)>,
}

impl Executor {
    pub fn new(resources: &Resources, key: &str) -> Self {
        let environment = vec![(DECOY_VARIABLE.into(), resources.decoy.clone())];
        Self { key: key.into(), probe: resources.stage.probe(), environment }
    }

    /// Whatever the command leaves running is ended by `undo`.
    pub async fn run(
        &self,
        words: &[String],
        input: Option<File>,
        undo: &Undo,
    ) -> Result<Outcome, String> {
        // Files, not pipes: a daemon that the command starts may keep writing to them.
        let stdout = tempfile::tempfile().map_err(cannot_keep)?;
        let stderr = tempfile::tempfile().map_err(cannot_keep)?;
        let mut command = launcher(&self.probe, words);
        command.envs(self.environment.iter().cloned());
        command.stdout(stdout.try_clone().map_err(cannot_keep)?);
        command.stderr(stderr.try_clone().map_err(cannot_keep)?);
        if let Some(input) = input {
            command.stdin(input);
        }
        let status = process::start(command, undo)?.process.wait().await;
        log::debug!("{}: the step ended with {}", self.key, process::describe(status));
        let Some(exit_code) = status.code() else {
            return Err(format!("the command was ended by {}", process::describe(status)));
        };
        let stdout = read_back(stdout)?;
        let stderr = read_back(stderr)?;
        let value = last_line(&stdout).to_owned();
        Ok(Outcome { exit_code, stdout, stderr, value })
    }

    /// Runs the steps in turn, and adds what each printed to `scope`. Any failure stops it.
    pub async fn phase(
        &self,
        phase: Phase<'_>,
        scope: &mut Scope,
        undo: &Undo,
    ) -> Result<(), Failure> {
        for step in phase.steps {
            self.step(phase, step, scope, undo).await?;
        }
        Ok(())
    }

    /// Runs `opening` now and `closing` when the row ends, even if `opening` fails or is cut short.
    pub async fn bracket(
        &self,
        opening: Phase<'_>,
        closing: Phase<'_>,
        scope: &mut Scope,
        undo: &Undo,
    ) -> Result<(), Failure> {
        let closer = Closer {
            executor: self.clone(),
            name: closing.name,
            steps: closing.steps.to_vec(),
            scope: Rc::new(RefCell::new(scope.clone())),
            leftovers: Undo::default(),
        };
        let what = format!("run `{}`", closing.name);
        undo.push_slow(what, CLEAN_UP_TIMEOUT + LEFTOVERS_TIMEOUT, closer.clone().close());
        for step in opening.steps {
            self.step(opening, step, scope, &closer.leftovers).await?;
            closer.scope.replace(scope.clone());
        }
        Ok(())
    }

    async fn step(
        &self,
        phase: Phase<'_>,
        step: &HostStep,
        scope: &mut Scope,
        undo: &Undo,
    ) -> Result<(), Failure> {
        let name = step.id.as_deref().unwrap_or(phase.name);
        log::debug!("{}: running the `{name}` step, {}", self.key, for_log(&step.command));
        match self.outcome_of(phase, step, scope, undo).await {
            Ok(outcome) => {
                scope.set(name, Outcome { stdout: outcome.stdout.trim().into(), ..outcome });
                Ok(())
            }
            Err(Failure::Failed(why)) => Err(format!("the `{name}` step failed: {why}").into()),
            Err(other) => Err(other),
        }
    }

    async fn outcome_of(
        &self,
        phase: Phase<'_>,
        step: &HostStep,
        scope: &Scope,
        undo: &Undo,
    ) -> Result<Outcome, Failure> {
        // A step that names `chunk` runs once for each piece of the probe.
        let pieces: Vec<&[u8]> = if mentions(&step.command, "chunk") {
            probe::PROGRAM.chunks(CHUNK_BYTES).collect()
        } else {
            vec![&[]]
        };
        let mut outcome = Outcome::default();
        for piece in pieces {
            let scope = scope.clone().with("chunk", BASE64_STANDARD.encode(piece));
            let words = scope.command(&step.command)?;
            let mut input = None;
            if phase.reads_probe {
                input = Some(File::open(&self.probe).map_err(|error| error.to_string())?);
            }
            outcome = self.run(&words, input, undo).await?;
            outcome.check_exit_code()?;
        }
        if let Some(pattern) = &step.capture {
            let Some(value) = outcome.capture(pattern) else {
                let said = text::tail(&outcome.stdout);
                return Err(format!("`{pattern}` matches nothing in its output: {said}").into());
            };
            outcome.value = value;
        }
        Ok(outcome)
    }
}

/// The closing half of a bracket.
#[derive(Clone)]
struct Closer {
    executor: Executor,
    name: &'static str,
    steps: Vec<HostStep>,
    /// With the output of the opening steps, as far as they have got.
    scope: Rc<RefCell<Scope>>,
    /// What the opening steps leave running lives until the closing ones are through.
    leftovers: Undo,
}

impl Closer {
    async fn close(self) -> Result<(), String> {
        let phase = Phase::new(self.name, &self.steps);
        let mut scope = self.scope.take();
        let mut problems = Vec::new();
        // One failure must not keep the later steps from removing their part.
        for step in phase.steps {
            let running = self.executor.step(phase, step, &mut scope, &self.leftovers);
            match tokio::time::timeout(CLEAN_UP_TIMEOUT, running).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) => problems.push(failure.to_string()),
                Err(_) => problems.push("it did not finish".into()),
            }
        }
        problems.extend(self.leftovers.run().await);
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}

impl Outcome {
    fn check_exit_code(&self) -> Result<(), Failure> {
        if self.exit_code == 0 {
            return Ok(());
        }
        let has_complained = !self.stderr.trim().is_empty();
        let said = text::tail(if has_complained { &self.stderr } else { &self.stdout });
        match self.exit_code {
            UNAVAILABLE => Err(Failure::Unavailable(format!("it cannot run here. {said}"))),
            code => Err(Failure::Failed(format!("exit code {code}: {said}"))),
        }
    }

    /// The pattern's first group, or else its whole match, in either output.
    fn capture(&self, pattern: &str) -> Option<String> {
        let regex = regex_lite::Regex::new(pattern).ok()?;
        let groups = regex.captures(&self.stdout).or_else(|| regex.captures(&self.stderr))?;
        Some(groups.get(1).or(groups.get(0))?.as_str().to_owned())
    }
}

fn cannot_keep(error: std::io::Error) -> String {
    format!("cannot keep a command's output: {error}")
}

fn read_back(mut file: File) -> Result<String, String> {
    let mut bytes = Vec::new();
    file.rewind().map_err(cannot_keep)?;
    file.take(OUTPUT_LIMIT as u64 + 1).read_to_end(&mut bytes).map_err(cannot_keep)?;
    if bytes.len() > OUTPUT_LIMIT {
        return Err(format!("the command printed more than {} KiB", OUTPUT_LIMIT / 1024));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn last_line(output: &str) -> &str {
    output.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default()
}

pub fn mentions(command: &Command, name: &str) -> bool {
    command
        .templates()
        .iter()
        .any(|template| expand::names_in_template(template).is_ok_and(|names| names.contains(name)))
}

/// Only the program, as it is written. An argument or a script may hold a secret.
pub fn for_log(command: &Command) -> &str {
    match command {
        Command::Shell(_) => "a shell script",
        Command::Words(words) => words.first().map_or("", String::as_str),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(exit_code: i32, stdout: &str, stderr: &str) -> Outcome {
        Outcome { exit_code, stdout: stdout.into(), stderr: stderr.into(), value: String::new() }
    }

    #[test]
    fn a_capture_prefers_its_group_and_standard_output() {
        let outcome = outcome(0, "id=a", "id=b port=1");
        assert_eq!(outcome.capture(r"id=(\w)").as_deref(), Some("a"));
        assert_eq!(outcome.capture(r"port=\d").as_deref(), Some("port=1"));
        assert_eq!(outcome.capture("name"), None);
    }

    #[test]
    fn only_one_exit_code_says_that_the_sandbox_cannot_be_had() {
        assert!(outcome(0, "", "noise").check_exit_code().is_ok());
        let absent = outcome(69, "", "no KVM").check_exit_code();
        assert!(matches!(absent, Err(Failure::Unavailable(why)) if why.ends_with("no KVM")));
        let failed = outcome(1, "said", " \n").check_exit_code();
        assert!(matches!(failed, Err(Failure::Failed(why)) if why == "exit code 1: said"));
    }

    #[test]
    fn the_value_is_the_last_line_that_says_something() {
        assert_eq!(last_line("pulling\n  id \r\n\n"), "id");
    }

    #[test]
    fn the_log_gets_no_argument_and_no_script() {
        assert_eq!(for_log(&Command::Words(vec!["tool".into(), "--key=secret".into()])), "tool");
        assert!(!for_log(&Command::Shell("KEY=secret tool".into())).contains("secret"));
    }
}
