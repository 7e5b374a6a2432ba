//! A process that the probe leaves behind in a sandbox, and the keeper looks for afterwards.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::decoys::random_suffix;
use super::tended::{Kept, Tended};
use crate::protocol::{CanaryState, HostDoubt, Planted, Report, SandboxDoubt, SandboxInfo, reason};
use crate::{files, sys};

/// It ends by itself, in case its keeper cannot end it.
const LIFETIME: Duration = Duration::from_secs(180);
/// How long a sandbox has to end its processes, once its command is over.
const ENDING: Duration = Duration::from_secs(3);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

struct Watch {
    /// The process takes it as its name.
    marker: String,
    since: Instant,
}

pub fn watch(planted: &mut Planted) -> Kept {
    planted.marker = format!("matrix-{}", random_suffix()?);
    // With `hidepid`, the processes of other users are not listed.
    if fs::read("/proc/1/comm").is_err() {
        planted.gaps.push(HostDoubt::ProcessesHidden.into());
    }
    Ok(Box::new(Watch { marker: planted.marker.clone(), since: Instant::now() }))
}

impl Watch {
    fn find(&self) -> Option<i32> {
        let all = files::numbered_in(Path::new("/proc"));
        let found = all.iter().find(|process| self.is_alive_at(process))?;
        found.file_name()?.to_str()?.parse().ok()
    }

    fn is_alive_at(&self, process: &Path) -> bool {
        const ZOMBIE_OR_DEAD: [char; 2] = ['Z', 'X'];
        // It begins `ID (NAME) STATE`.
        let Ok(stat) = fs::read_to_string(process.join("stat")) else { return false };
        let Some((_, state)) = stat.split_once(&format!(" ({}) ", self.marker)) else {
            return false;
        };
        !state.starts_with(ZOMBIE_OR_DEAD)
    }
}

impl Tended for Watch {
    fn observe(&mut self) -> CanaryState {
        let deadline = Instant::now() + ENDING;
        while self.find().is_some() {
            if Instant::now() > deadline {
                return CanaryState { intact: true, touched: true };
            }
            std::thread::sleep(LOOK_AGAIN_AFTER);
        }
        CanaryState { intact: self.since.elapsed() < LIFETIME, touched: false }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(process) = self.find() {
            let _ = sys::kill(process, sys::SIGKILL);
        }
    }
}

/// Inside: starts it as a daemon would start, in a session of its own and holding nothing open.
pub fn leave_behind(marker: &str, sandbox: &SandboxInfo, report: &mut Report) {
    let started = sys::in_child(|| {
        sys::new_session()?;
        sys::set_name(marker)?;
        let _ = sys::catch(&[sys::SIGHUP, sys::SIGINT, sys::SIGTERM]);
        let _ = std::env::set_current_dir("/");
        let idle = || {
            sys::close_all();
            std::thread::sleep(LIFETIME);
            0
        };
        sys::spawn(idle).map(drop)
    });
    match started {
        Ok(()) => report.finding("left an idle process behind, in a session of its own"),
        Err(error) => report.gap(SandboxDoubt::NoSurvivor { cause: reason(&error) }),
    }
    if sandbox.opaque && !files::is_hosts_kernel(sandbox) {
        report.gap(HostDoubt::AnotherKernel);
    }
}
