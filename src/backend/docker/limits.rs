//! Watches a container's cgroup, for when reaching a limit ends the whole sandbox.
//! The daemon has no word on the process limit, and under load it can miss a kill for memory.

use std::fs;
use std::time::Duration;

use tokio::task::JoinHandle;

/// A file of the cgroup, and the start of the line that holds the count.
type Counter = (&'static str, &'static str);

/// The counters that all have to rise, under the first version of cgroups and under the second.
pub struct Limit {
    controller: &'static str,
    counters: [&'static [Counter]; 2],
}

pub const PROCESSES: Limit =
    Limit { controller: "pids", counters: [&[("pids.events", "max ")]; 2] };

/// A kill alone may come from the host running out, and the limit alone may only have freed caches.
pub const MEMORY: Limit = Limit {
    controller: "memory",
    counters: [
        &[("memory.oom_control", "oom_kill "), ("memory.failcnt", "")],
        &[("memory.events", "oom_kill "), ("memory.events", "oom ")],
    ],
};

pub struct Watcher(Option<JoinHandle<bool>>);

impl Watcher {
    pub fn start(first_process: i64, limit: &Limit) -> Self {
        Self(
            find(first_process, limit)
                .map(|(group, counters)| tokio::spawn(watch(group, counters))),
        )
    }

    pub async fn saw_it_reached(self) -> bool {
        let Some(task) = self.0 else { return false };
        task.abort();
        task.await.unwrap_or_default()
    }
}

fn find(process: i64, limit: &Limit) -> Option<(String, &'static [Counter])> {
    let Limit { controller, counters: [first, second] } = limit;
    let groups = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    let after = |marker: &str| groups.lines().find_map(|line| Some(line.split_once(marker)?.1));
    match after(&format!(":{controller}:")) {
        Some(group) => Some((format!("/sys/fs/cgroup/{controller}{group}"), first)),
        None => Some((format!("/sys/fs/cgroup{}", after("0::")?), second)),
    }
}

/// Ends when the cgroup does.
async fn watch(group: String, counters: &[Counter]) -> bool {
    let has_risen = |(file, name): &Counter| {
        let text = fs::read_to_string(format!("{group}/{file}")).ok()?;
        Some(text.lines().any(|line| line.strip_prefix(name).is_some_and(|count| count != "0")))
    };
    while let Some(risen) = counters.iter().map(has_risen).collect::<Option<Vec<_>>>() {
        if !risen.contains(&false) {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    false
}
