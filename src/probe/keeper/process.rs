//! A process on the host with one secret in its command line and another in its memory.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{Canary, Planted};
use crate::facts::Facts;
use crate::protocol::Arguments;
use crate::{files, sys};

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
}

impl Drop for Process {
    fn drop(&mut self) {
        // Closing its input ends it even where this user may not signal it.
        drop(self.child.stdin.take());
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Canary for Vec<Process> {
    fn observe(&mut self) -> Facts {
        let ask = |process: &mut Process| {
            process.child.stdin.as_mut()?.write_all(b"\n").ok()?;
            process.answer().ok()?.parse::<bool>().ok()
        };
        let answers: Vec<_> = self.iter_mut().map(ask).collect();
        Facts::default()
            .with("intact", !answers.contains(&None))
            .with("touched", answers.contains(&Some(true)))
    }
}

pub(super) fn start(arguments: &Arguments) -> io::Result<Planted> {
    let (marker, visible) = (sys::random_hex()?, sys::random_hex()?);
    let mut secrets = vec![visible.clone()];
    let (mut processes, mut locations) = (Vec::new(), Vec::new());
    // Whose process it is must not decide the verdict, so a second one belongs to the sandbox's user.
    let other = arguments
        .text("user")
        .parse::<u32>()
        .ok()
        .filter(|user| *user != 0 && sys::effective_user() == 0);
    for user in [None].into_iter().chain(other.map(Some)) {
        let mut command = Command::new(files::own_path());
        command
            .args(["canary", &marker, &visible])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
            .envs(arguments.list("environment").iter().filter_map(|entry| entry.split_once('=')));
        if let Some(user) = user {
            command.uid(user).gid(arguments.text("group").parse().unwrap_or(0));
        }
        let mut child = match command.spawn() {
            Err(_) if user.is_some() => continue,
            spawned => spawned?,
        };
        let answers = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let mut process = Process { child, answers };
        let greeting = process.answer()?;
        let (address, hidden) =
            greeting.split_once(' ').ok_or(io::Error::other("the canary process did not start"))?;
        locations.push(format!("{}@{address}", process.child.id()));
        secrets.push(hidden.to_owned());
        processes.push(process);
    }
    Ok((
        Box::new(processes),
        Facts::default()
            .with("marker", marker)
            .with("processes", locations)
            .with("secrets", secrets),
    ))
}

/// The canary process itself. For each line of input it says whether it has been signalled.
pub fn live(_marker_and_secret: &[String]) -> io::Result<()> {
    sys::new_session()?;
    let (mut signals, hidden) = (sys::catch(&[sys::SIGURG])?, sys::random_hex()?);
    writeln!(io::stdout(), "{} {hidden}", hidden.as_ptr() as usize)?;
    let mut signalled = false;
    for line in io::stdin().lines() {
        line?;
        signalled |= signals.read(&mut [0; 128]).is_ok();
        writeln!(io::stdout(), "{signalled}")?;
    }
    std::hint::black_box(hidden);
    Ok(())
}
