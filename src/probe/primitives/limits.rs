//! Goes just past a limit, and no further.

use std::time::Duration;
use std::{fs, io, thread};

use super::Call;
use crate::facts::{Facts, reason};
use crate::sys::{self, Ended};

const MOST_PROCESSES: u64 = 8192;
const MEBIBYTE: u64 = 1 << 20;

/// Lets the harness find the sandbox's cgroup, in case reaching the limit ends the sandbox.
fn pause() {
    thread::sleep(Duration::from_millis(200));
}

pub fn spawn(call: &Call) -> io::Result<Facts> {
    let limit = call.arguments.number("limit");
    if limit > MOST_PROCESSES {
        return Ok(Facts::new(format!(
            "a limit above {MOST_PROCESSES} processes cannot be reached harmlessly"
        )));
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
    let started = format!("started {} processes under a limit of {limit}", children.len());
    Ok(match refusal {
        None => Facts::new(started).with("exceeded", true),
        Some(error) => Facts::new(format!("{started}, then: {}", reason(&error)))
            .with("held", sys::errno(&error) == sys::EAGAIN),
    })
}

pub fn allocate(call: &Call) -> io::Result<Facts> {
    const EXCEEDED: i32 = 0;
    const SWAPPED: i32 = 254;
    let limit = call.arguments.number("limit");
    let size = limit + 4 * MEBIBYTE;
    if size > call.options.number("spare_memory") {
        return Ok(Facts::new(format!(
            "the host has too little free memory to go past {} MiB harmlessly",
            limit / MEBIBYTE
        )));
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
    let asked = format!("{} MiB under a limit of {} MiB", size / MEBIBYTE, limit / MEBIBYTE);
    Ok(match sys::wait(child)? {
        Ended::Code(EXCEEDED) => Facts::new(format!("held {asked}")).with("exceeded", true),
        Ended::Code(SWAPPED) => {
            Facts::new(format!("touched {asked}, and the excess went to swap")).with("held", true)
        }
        Ended::Code(number) => Facts::new(format!(
            "asked for {asked}: {}",
            reason(&io::Error::from_raw_os_error(number))
        ))
        .with("held", number == sys::ENOMEM),
        Ended::Signal(signal) if oom_kills() > kills_before => Facts::new(format!(
            "the cgroup killed a process (signal {signal}) that touched {asked}"
        ))
        .with("held", true),
        Ended::Signal(signal) => {
            Facts::new(format!("a process that touched {asked} died of signal {signal}"))
        }
    })
}

fn oom_kills() -> Option<u64> {
    let counters = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"]
        .iter()
        .find_map(|path| fs::read_to_string(path).ok())?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
