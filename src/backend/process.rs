//! Programs that the harness starts on this machine. Each has its own session, and ends with it.

use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::io::ReaderStream;

use super::sandbox::{Chunk, Output};
use super::undo::Undo;

/// How long a program has to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);
/// How long output is read after a program's end. A background child may hold the pipes open for
/// ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Exit code 255 as `wait` encodes it, for a program whose real status cannot be had.
const UNKNOWN_STATUS: i32 = 255 << 8;

/// Runs `words` by way of the probe, which detaches it from the user's terminal.
pub fn launcher(probe: &Path, words: &[String]) -> Command {
    let mut command = Command::new(probe);
    command.arg("launch").args(words);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Clone)]
pub struct Process {
    id: Pid,
    status: watch::Receiver<Option<ExitStatus>>,
    /// Once its group has been seen empty, the number may come to mean another's.
    gone: Rc<Cell<bool>>,
}

pub struct Started {
    pub process: Process,
    pub input: Option<ChildStdin>,
    pub output: Output,
}

pub fn start(mut command: Command, undo: &Undo) -> Result<Started, String> {
    let mut child = command.spawn().map_err(|error| match command.as_std().get_current_dir() {
        Some(folder) => format!("cannot start a program in {}: {error}", folder.display()),
        None => format!("cannot start a program: {error}"),
    })?;
    let id = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or("the program has no id")?;
    let input = child.stdin.take();
    let printed = printed(&mut child);
    let (sender, status) = watch::channel(None);
    tokio::spawn(async move {
        let status = child.wait().await.unwrap_or(ExitStatus::from_raw(UNKNOWN_STATUS));
        sender.send(Some(status))
    });
    let process = Process { id, status, gone: Rc::default() };
    let to_end = process.clone();
    undo.push("end a program", async move {
        to_end.end().await;
        Ok(())
    });
    let watched = process.clone();
    let output = printed.take_until(async move {
        watched.wait().await;
        sleep(LAST_OUTPUT).await;
    });
    Ok(Started { process, input, output: output.boxed_local() })
}

fn printed(child: &mut Child) -> Output {
    let stdout = stream::iter(child.stdout.take())
        .flat_map(ReaderStream::new)
        .filter_map(async |bytes| bytes.ok().map(Chunk::Stdout));
    let stderr = stream::iter(child.stderr.take())
        .flat_map(ReaderStream::new)
        .filter_map(async |bytes| bytes.ok().map(Chunk::Stderr));
    stream::select(stdout, stderr).boxed_local()
}

impl Process {
    pub fn id(&self) -> u32 {
        self.id.as_raw_nonzero().get().unsigned_abs()
    }

    pub async fn wait(&self) -> ExitStatus {
        let mut status = self.status.clone();
        let ended = status.wait_for(Option::is_some).await.ok().and_then(|status| *status);
        if test_kill_process_group(self.id).is_err() {
            self.gone.set(true);
        }
        ended.unwrap_or(ExitStatus::from_raw(UNKNOWN_STATUS))
    }

    /// Ends it and whatever it left running in its group.
    pub async fn end(&self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if self.gone.get() {
                return;
            }
            // It may not have made its group yet.
            if kill_process_group(self.id, signal).is_err() && self.status.borrow().is_none() {
                let _ = kill_process(self.id, signal);
            }
            let _ = timeout(GRACE, self.wait()).await;
        }
    }
}

/// What a short query prints first, if it succeeds.
pub async fn first_line(program: &str, arguments: &[&str], folder: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    log::debug!("asking {program}");
    let output = timeout(QUERY_TIMEOUT, command.output()).await.ok()?.ok()?;
    if !output.status.success() {
        return None;
    }
    String::from_utf8_lossy(&output.stdout).lines().next().map(crate::text::evidence)
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exit code {code}"),
        None => format!("signal {}", status.signal().unwrap_or_default()),
    }
}
