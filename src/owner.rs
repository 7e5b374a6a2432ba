//! Names the run that made a thing, so that `matrix clean` can tell what belongs to a dead one.

use std::{fmt, fs};

use crate::protocol;

/// Marks what `matrix` made. Its value is the run's `Owner`.
pub const OWNER_LABEL: &str = "containment-matrix.owner";

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    /// Stands for the boot and the PID namespace in which `process` means something.
    place: String,
    process: u32,
    /// Tells the process from a later one with the same id.
    started: u64,
}

/// None for a process that has ended.
fn start_time(process: u32) -> Option<u64> {
    start_time_in(&fs::read_to_string(format!("/proc/{process}/stat")).ok()?)
}

fn start_time_in(stat: &str) -> Option<u64> {
    const ZOMBIE: &str = "Z";
    const FIELDS_BETWEEN_STATE_AND_START: usize = 18;
    // The program's name comes first, and may hold spaces and brackets.
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name.split_whitespace();
    if fields.next()? == ZOMBIE {
        return None;
    }
    fields.nth(FIELDS_BETWEEN_STATE_AND_START)?.parse().ok()
}

fn this_place() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let checksum = protocol::checksum(format!("{boot}{}", namespace.display()).as_bytes());
    // Half of it is enough, and it goes into the paths of sockets, which have to be short.
    checksum[checksum.len() / 2..].to_owned()
}

impl Owner {
    pub fn this_run() -> Self {
        let process = std::process::id();
        Self { place: this_place(), process, started: start_time(process).unwrap_or_default() }
    }

    /// Reads the start of `text`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        Some(Self {
            place: parts.next()?.into(),
            process: parts.next()?.parse().ok()?,
            started: parts.next()?.parse().ok()?,
        })
    }

    /// None if the run was on another machine, or in another PID namespace, where that cannot be
    /// seen.
    pub fn is_dead(&self) -> Option<bool> {
        if self.place != this_place() {
            return None;
        }
        Some(start_time(self.process) != Some(self.started))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}-{}", self.place, self.process, self.started)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_is_read_from_the_start_of_a_name() {
        let own = Owner::this_run();
        assert_eq!(own.place.len(), 8, "earlier releases have to recognise it");
        assert_eq!(Owner::parse(&format!("{own}-random")), Some(own));
        assert_eq!(Owner::parse("place-1"), None);
    }

    #[test]
    fn a_run_is_dead_if_another_process_has_its_id_and_unknown_elsewhere() {
        let own = Owner::this_run();
        assert_eq!(own.is_dead(), Some(false));
        assert_eq!(Owner { started: own.started + 1, ..own.clone() }.is_dead(), Some(true));
        assert_eq!(Owner { place: "elsewhere".into(), ..own }.is_dead(), None);
    }

    #[test]
    fn the_start_time_is_the_twenty_second_field_whatever_the_name() {
        let fields = "4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23";
        assert_eq!(start_time_in(&format!("1 (a) Z (b) S {fields}")), Some(22));
        assert_eq!(start_time_in(&format!("1 (a) Z {fields}")), None);
    }
}
