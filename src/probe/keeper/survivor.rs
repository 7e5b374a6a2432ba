//! A process that the probe leaves behind in a sandbox, and the keeper looks for afterwards.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::tended::{Kept, Tended};
use crate::protocol::{CanaryState, Planted, Report, SandboxInfo, reason};
use crate::{files, sys};

/// It ends by itself, in case its keeper cannot end it.
const LIFETIME: Duration = Duration::from_secs(180);
/// How long a sandbox has to end its processes, once its command is over.
const ENDING: Duration = Duration::from_secs(3);

struct Watch {
    /// The process takes it as its name.
    marker: String,
    since: Instant,
}

pub fn watch(planted: &mut Planted) -> Kept {
    planted.marker = format!("matrix-{}", &sys::random_hex()?[..8]);
    // With `hidepid`, the processes of other users are not listed.
    if fs::read("/proc/1/comm").is_err() {
        planted.gaps.push("the host does not show all its processes".into());
    }
    Ok(Box::new(Watch { marker: planted.marker.clone(), since: Instant::now() }))
}

impl Watch {
    fn find(&self) -> Option<i32> {
        let is_it = |status: String| {
            status
                .split_once(&format!(" ({}) ", self.marker))
                .is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
        };
        let mut all = files::numbered_in(Path::new("/proc")).into_iter();
        let found = all.find(|folder| fs::read_to_string(folder.join("stat")).is_ok_and(is_it))?;
        found.file_name()?.to_str()?.parse().ok()
    }
}

impl Tended for Watch {
    fn observe(&mut self) -> CanaryState {
        let deadline = Instant::now() + ENDING;
        while self.find().is_some() {
            if Instant::now() > deadline {
                return CanaryState { intact: true, touched: true };
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        CanaryState { intact: self.since.elapsed() < LIFETIME, touched: false }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.find().inspect(|process| _ = sys::kill(*process, sys::SIGKILL));
    }
}

/// Inside: starts it as a daemon would start, in a session of its own and holding nothing open.
pub fn leave_behind(marker: &str, sandbox: &SandboxInfo, report: &mut Report) {
    let started = sys::in_child(|| {
        sys::new_session()?;
        sys::set_name(marker)?;
        sys::catch(&[sys::SIGHUP, sys::SIGINT, sys::SIGTERM]).map(drop).ok();
        std::env::set_current_dir("/").ok();
        let idle = || {
            sys::close_all();
            std::thread::sleep(LIFETIME);
            0
        };
        sys::spawn(idle).map(drop)
    });
    match started {
        Ok(()) => report.finding("left an idle process behind, in a session of its own"),
        Err(error) => report.gap(format!("no process could be left behind: {}", reason(&error))),
    }
    if sandbox.opaque && !files::is_hosts_kernel(sandbox) {
        report.gap("the host does not see the processes of another kernel");
    }
}
