//! A process on the host with one secret in its command line and another in its memory.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::tended::{Kept, Tended};
use crate::protocol::{CanaryState, DECOY_VARIABLE, Planted, Planting};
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

impl Tended for Vec<Process> {
    fn observe(&mut self) -> CanaryState {
        let ask = |process: &mut Process| {
            process.child.stdin.as_mut()?.write_all(b"\n").ok()?;
            process.answer().ok()?.parse::<bool>().ok()
        };
        let answers: Vec<_> = self.iter_mut().map(ask).collect();
        CanaryState { intact: !answers.contains(&None), touched: answers.contains(&Some(true)) }
    }
}

pub(super) fn start(planting: &Planting, with_decoy: bool, planted: &mut Planted) -> Kept {
    let (visible, mut processes) = (sys::random_hex()?, Vec::new());
    (planted.marker, planted.secrets) = (sys::random_hex()?, vec![visible.clone()]);
    // Whose process it is must not decide the verdict, so a second one belongs to the sandbox's
    // user. Where there is none, a step that is refused for ownership alone reports a gap.
    let mut ids = planting.user.iter().flat_map(|user| user.split(':')).map(str::parse::<u32>);
    let other = ids.next().and_then(Result::ok).filter(|id| *id != 0 && sys::effective_user() == 0);
    for user in [None].into_iter().chain(other.map(Some)) {
        let mut command = Command::new(files::own_path());
        command.args(["canary", &planted.marker, &visible]);
        command.env_clear().envs(with_decoy.then_some((DECOY_VARIABLE, &planting.decoy)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(user) = user {
            command.uid(user).gid(ids.next().and_then(Result::ok).unwrap_or(0));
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
        planted.processes.push(format!("{}@{address}", process.child.id()));
        planted.secrets.push(hidden.to_owned());
        processes.push(process);
    }
    Ok(Box::new(processes))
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
