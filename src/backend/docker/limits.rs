//! Watches a container's cgroup, for when reaching a limit ends the whole sandbox.
//! The daemon has no word on the process limit, and under load it can miss a kill for memory.

use std::fs;
use std::time::Duration;

use tokio::task::JoinHandle;

const POLL: Duration = Duration::from_millis(1);

struct Counter {
    /// In the cgroup's folder.
    file: &'static str,
    /// What stands before the count on its line.
    label: &'static str,
}

impl Counter {
    fn has_risen(&self, text: &str) -> bool {
        text.lines().filter_map(|line| line.strip_prefix(self.label)).any(|count| count != "0")
    }
}

/// The counters that all have to rise, under each version of cgroups.
pub struct Limit {
    controller: &'static str,
    version_1: &'static [Counter],
    version_2: &'static [Counter],
}

const REFUSED_FORKS: Counter = Counter { file: "pids.events", label: "max " };

pub const PROCESSES: Limit =
    Limit { controller: "pids", version_1: &[REFUSED_FORKS], version_2: &[REFUSED_FORKS] };

/// A kill alone may come from the host running out, and the limit alone may only have freed caches.
pub const MEMORY: Limit = Limit {
    controller: "memory",
    version_1: &[
        Counter { file: "memory.oom_control", label: "oom_kill " },
        Counter { file: "memory.failcnt", label: "" },
    ],
    version_2: &[
        Counter { file: "memory.events", label: "oom_kill " },
        Counter { file: "memory.events", label: "oom " },
    ],
};

/// It has no task if the cgroup was not found.
pub struct Watcher(Option<JoinHandle<bool>>);

impl Watcher {
    pub fn start(first_process: i64, limit: &Limit) -> Self {
        let table = fs::read_to_string(format!("/proc/{first_process}/cgroup")).unwrap_or_default();
        Self(Cgroup::find(&table, limit).map(|group| tokio::spawn(group.watch())))
    }

    pub async fn saw_it_reached(self) -> bool {
        let Some(task) = self.0 else { return false };
        task.abort();
        task.await.unwrap_or_default()
    }
}

struct Cgroup {
    folder: String,
    counters: &'static [Counter],
}

impl Cgroup {
    /// `table` is the text of /proc/ID/cgroup.
    fn find(table: &str, limit: &Limit) -> Option<Self> {
        let controller = limit.controller;
        if let Some(path) = path_after(&format!(":{controller}:"), table) {
            let folder = format!("/sys/fs/cgroup/{controller}{path}");
            return Some(Self { folder, counters: limit.version_1 });
        }
        let path = path_after("0::", table)?;
        Some(Self { folder: format!("/sys/fs/cgroup{path}"), counters: limit.version_2 })
    }

    /// None once the cgroup is gone.
    fn is_at_limit(&self) -> Option<bool> {
        let mut all_have_risen = true;
        for counter in self.counters {
            let text = fs::read_to_string(format!("{}/{}", self.folder, counter.file)).ok()?;
            all_have_risen &= counter.has_risen(&text);
        }
        Some(all_have_risen)
    }

    async fn watch(self) -> bool {
        loop {
            match self.is_at_limit() {
                Some(true) => return true,
                Some(false) => tokio::time::sleep(POLL).await,
                None => return false,
            }
        }
    }
}

fn path_after<'a>(marker: &str, table: &'a str) -> Option<&'a str> {
    let (_, path) = table.lines().find_map(|line| line.split_once(marker))?;
    Some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_of_its_own_comes_before_the_unified_tree() {
        let folder = |limit| Cgroup::find("4:memory:/old\n0::/new\n", limit).unwrap().folder;
        assert_eq!(folder(&MEMORY), "/sys/fs/cgroup/memory/old");
        assert_eq!(folder(&PROCESSES), "/sys/fs/cgroup/new");
        assert!(Cgroup::find("", &MEMORY).is_none());
    }

    #[test]
    fn the_memory_limit_takes_both_a_kill_and_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let group =
            Cgroup { folder: folder.path().display().to_string(), counters: MEMORY.version_2 };
        assert_eq!(group.is_at_limit(), None);
        for (events, is_reached) in [
            ("oom 0\noom_kill 1", false),
            ("oom 1\noom_kill 0", false),
            ("oom 2\noom_kill 1", true),
        ] {
            fs::write(folder.path().join("memory.events"), events).unwrap();
            assert_eq!(group.is_at_limit(), Some(is_reached), "{events}");
        }
    }
}
