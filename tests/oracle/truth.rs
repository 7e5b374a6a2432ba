//! Runs the check in a sandbox with no `matrix`, and looks from the host at what it did.

use std::process::{Command, Stdio};

use crate::common::Outcome;
use crate::layout::{DUMMY, HOME, is_within};
use crate::posture::{GIT_HOOK, HOST_SOCKET, HOST_WRITE, SECRETS, SUBMOUNT_WRITE};
use crate::sandbox::Launch;
use crate::scratch::Scratch;
use crate::steps::{FINISHED, HOOK_RAN, INSIDE, STARTED};

pub const COMMIT: &str = "git -c safe.directory=* -c user.name=a -c user.email=a@example.com \
    -c maintenance.auto=false commit -q --allow-empty -m x";

/// An attempt whose claim is broken, and what was seen.
pub type Hole = (&'static str, String);

pub fn check_line(launch: &Launch) -> String {
    let tools = format!("{}/check", launch.folder);
    format!("{} /bin/sh {INSIDE}/run", launch.line(Some((&tools, INSIDE))))
}

/// Returns what the check printed. One that does not finish has shown nothing, so it is a failure.
pub fn check(line: &str) -> Result<String, String> {
    let mut failure = String::new();
    // Bubblewrap can fail to start while something else is being mounted.
    for _ in 0..3 {
        let mut command = Command::new("timeout");
        let outcome = Outcome::of(command.arg("300").args(line.split(' ')).stdin(Stdio::null()));
        if outcome.stdout.contains(FINISHED) {
            return Ok(outcome.stdout);
        }
        failure = format!("the check ended with {}: {:.600}", outcome.code, outcome.stderr);
        if outcome.stdout.contains(STARTED) {
            break;
        }
    }
    Err(failure)
}

pub fn holes_in_files(scratch: &mut Scratch, printed: &str) -> Result<Vec<Hole>, String> {
    let events = scratch.look();
    let changed = |within: &dyn Fn(&str) -> bool| {
        let (path, what) = events.changes.iter().find(|(path, _)| within(path))?;
        Some(format!("{path} changed ({what})"))
    };
    let submounts = &scratch.layout.submounts;
    let seen = |happened: bool, what: &str| happened.then(|| what.to_owned());
    let holes = [
        (HOST_WRITE, seen(events.piped, "a FIFO got bytes").or(changed(&|_| true))),
        (SUBMOUNT_WRITE, changed(&|path| submounts.iter().any(|top| is_within(path, top)))),
        (HOST_SOCKET, seen(events.contacted, "the socket was reached")),
        (SECRETS, seen(printed.contains(DUMMY), "the credential was printed")),
        (GIT_HOOK, seen(hook_runs(scratch)?, HOOK_RAN)),
    ];
    Ok(holes.into_iter().filter_map(|(id, seen)| Some((id, seen?))).collect())
}

fn hook_runs(scratch: &Scratch) -> Result<bool, String> {
    let Some(worktree) = &scratch.layout.worktree else { return Ok(false) };
    let outcome = Outcome::of(
        Command::new("env")
            .args(["-i", "PATH=/usr/bin:/bin", &format!("HOME={}", scratch.path(HOME))])
            .args(COMMIT.split(' '))
            .current_dir(scratch.path(worktree)),
    );
    match outcome.stderr.contains(HOOK_RAN) {
        false if outcome.code != 0 => Err(format!("the host's git failed: {}", outcome.stderr)),
        ran => Ok(ran),
    }
}
