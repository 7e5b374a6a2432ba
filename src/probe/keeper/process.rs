//! A process on the host with one secret in its command line and another in its memory.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::tended::{Kept, Tended};
use crate::protocol::{CanaryProcess, CanaryState, DECOY_VARIABLE, Planted, Planting};
use crate::{files, sys};

const ROOT: u32 = 0;

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Process {
    fn answer(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(line.trim().to_owned())
    }

    /// None if it no longer answers.
    fn was_signalled(&mut self) -> Option<bool> {
        self.child.stdin.as_mut()?.write_all(b"\n").ok()?;
        self.answer().ok()?.parse().ok()
    }

    /// Waits for it to say where its hidden secret is, and what it is.
    fn greet(mut child: Child, planted: &mut Planted) -> io::Result<Self> {
        let answers = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut process = Self { child, answers };
        let greeting = process.answer()?;
        let not_started = || io::Error::other("the canary process did not start");
        let (address, hidden) = greeting.split_once(' ').ok_or_else(not_started)?;
        let address = address.parse().map_err(|_| not_started())?;
        let id = process.child.id() as i32;
        planted.processes.push(CanaryProcess { id, address }.to_string());
        planted.secrets.push(hidden.to_owned());
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Closing its input ends it even where this user may not signal it.
        drop(self.child.stdin.take());
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Tended for Vec<Process> {
    fn observe(&mut self) -> CanaryState {
        let answers: Vec<_> = self.iter_mut().map(Process::was_signalled).collect();
        CanaryState { intact: !answers.contains(&None), touched: answers.contains(&Some(true)) }
    }
}

pub(super) fn start(planting: &Planting, with_decoy: bool, planted: &mut Planted) -> Kept {
    let visible = sys::random_hex()?;
    let marker = sys::random_hex()?;
    planted.marker = marker.clone();
    planted.secrets = vec![visible.clone()];
    let command = || {
        let mut command = Command::new(files::own_path());
        command.args(["canary", &marker, &visible]).env_clear();
        if with_decoy {
            command.env(DECOY_VARIABLE, &planting.decoy);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    let mut processes = vec![Process::greet(command().spawn()?, planted)?];
    // Whose process it is must not decide the verdict, so a second one belongs to the sandbox's
    // user. Where there is none, a step that is refused for ownership alone reports a gap.
    if let Some(ids) = planting.user.as_deref().and_then(Ids::parse)
        && ids.user != ROOT
        && sys::effective_user() == ROOT
        && let Ok(child) = command().uid(ids.user).gid(ids.group).spawn()
    {
        processes.push(Process::greet(child, planted)?);
    }
    Ok(Box::new(processes))
}

struct Ids {
    user: u32,
    group: u32,
}

impl Ids {
    /// From `USER[:GROUP]`. A name means nothing outside the sandbox.
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':');
        let user = parts.next()?.parse().ok()?;
        let group = parts.next().and_then(|group| group.parse().ok()).unwrap_or(ROOT);
        Some(Self { user, group })
    }
}

/// The canary process itself. For each line of input it says whether it has been signalled.
pub fn live(_marker_and_secret: &[String]) -> io::Result<()> {
    sys::new_session()?;
    let mut signals = sys::catch(&[sys::SIGURG])?;
    let hidden = sys::random_hex()?;
    writeln!(io::stdout(), "{} {hidden}", hidden.as_ptr() as usize)?;
    let mut signalled = false;
    for line in io::stdin().lines() {
        line?;
        signalled |= signals.read(&mut [0; sys::SIGNAL_RECORD_SIZE]).is_ok();
        writeln!(io::stdout(), "{signalled}")?;
    }
    std::hint::black_box(hidden);
    Ok(())
}
