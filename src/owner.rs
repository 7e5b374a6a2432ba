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

fn start_time(process: u32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    fields.get(19).filter(|_| fields[0] != "Z")?.parse().ok()
}

impl Owner {
    pub fn this_run() -> Self {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        let place =
            protocol::checksum(format!("{boot}{}", namespace.display()).as_bytes())[8..].to_owned();
        Self {
            place,
            process: std::process::id(),
            started: start_time(std::process::id()).unwrap_or_default(),
        }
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
        (self.place == Self::this_run().place)
            .then(|| start_time(self.process) != Some(self.started))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}-{}", self.place, self.process, self.started)
    }
}
