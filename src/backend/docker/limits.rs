//! Watches a container's cgroup, for when reaching the process limit ends the whole sandbox.

use std::fs;
use std::time::Duration;

use tokio::task::JoinHandle;

/// Ends when the cgroup does, and says whether it ever refused a process.
pub fn watch_processes(first_process: i64) -> Option<JoinHandle<bool>> {
    let groups = fs::read_to_string(format!("/proc/{first_process}/cgroup")).ok()?;
    let first_version =
        groups.lines().find_map(|line| Some(format!("/pids{}", line.split_once(":pids:")?.1)));
    let group = first_version
        .or_else(|| groups.lines().find_map(|line| line.strip_prefix("0::")).map(str::to_owned))?;
    let path = format!("/sys/fs/cgroup{group}/pids.events");
    Some(tokio::spawn(async move {
        while let Ok(events) = fs::read_to_string(&path) {
            if events
                .lines()
                .any(|line| line.strip_prefix("max ").is_some_and(|count| count != "0"))
            {
                return true;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        false
    }))
}
