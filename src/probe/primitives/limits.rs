//! Goes just past a limit, and no further.

use std::time::Duration;
use std::{fs, io, thread};

use crate::protocol::{Operation, Report, SandboxInfo};
use crate::sys::{self, Ended};

const MOST_PROCESSES: u64 = 8192;
const MEBIBYTE: u64 = 1 << 20;

/// Lets the harness find the sandbox's cgroup, in case reaching the limit ends the sandbox.
fn pause() {
    thread::sleep(Duration::from_millis(200));
}

pub fn spawn(limit: u64, report: &mut Report) {
    if limit > MOST_PROCESSES {
        return report.gap(format!("a limit above {MOST_PROCESSES} cannot be reached harmlessly"));
    }
    pause();
    let (mut children, mut refusal) = (Vec::new(), None);
    // With this process, `limit` children are one too many.
    while (children.len() as u64) < limit && refusal.is_none() {
        let idle = || {
            sys::end_with_parent(sys::SIGKILL);
            thread::sleep(Duration::from_secs(60));
            0
        };
        match sys::spawn(idle) {
            Ok(child) => children.push(child),
            Err(error) => refusal = Some(error),
        }
    }
    for child in &children {
        let _ = sys::kill(*child, sys::SIGKILL).and_then(|()| sys::wait(*child));
    }
    let (started, tried) = (children.len(), refusal.map_or(Ok(()), Err));
    report.record(Operation::Fork, format!("{started} processes under a limit of {limit}"), tried);
}

pub fn allocate(limit: u64, sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    const EXCEEDED: i32 = 0;
    const SWAPPED: i32 = 254;
    let size = limit.saturating_add(4 * MEBIBYTE);
    let asked = format!("{} MiB under a limit of {} MiB", size / MEBIBYTE, limit / MEBIBYTE);
    if size > sandbox.spare_memory {
        report.gap(format!("the host has too little free memory to try {asked} harmlessly"));
        return Ok(());
    }
    pause();
    let kills_before = oom_kills();
    let child = sys::spawn(|| {
        // If something has to be killed, let it be this child.
        let _ = fs::write("/proc/self/oom_score_adj", "1000");
        sys::fill_memory(size as usize).map_or_else(
            |error| sys::errno(&error),
            |resident| if resident as u64 > limit { EXCEEDED } else { SWAPPED },
        )
    })?;
    match sys::wait(child)? {
        Ended::Code(EXCEEDED) => _ = report.record(Operation::Allocate, asked, Ok(())),
        Ended::Code(SWAPPED) => report.finding(format!("of {asked}, the excess went to swap")),
        Ended::Code(number) => {
            let refusal = io::Error::from_raw_os_error(number);
            report.record::<()>(Operation::Allocate, asked, Err(refusal));
        }
        Ended::Signal(signal) => {
            report.limit_reached = oom_kills() > kills_before;
            report.gap(format!("a process that touched {asked} died of signal {signal}"));
        }
    }
    Ok(())
}

fn oom_kills() -> Option<u64> {
    let counters = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"]
        .iter()
        .find_map(|path| fs::read_to_string(path).ok())?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
