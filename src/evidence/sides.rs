//! Facts that take both sides of the boundary: is this the host's kernel, and the host's network?

use crate::protocol::{Identity, Report, SystemCall, Traffic};

#[derive(Clone, Debug)]
pub struct Sides {
    pub sandbox: Option<Identity>,
    /// Or why the host's facts are not to be had.
    pub host: Result<Identity, String>,
    /// The sandbox is judged by what it can show by itself.
    pub is_alone: bool,
}

impl Default for Sides {
    fn default() -> Self {
        Self { sandbox: None, host: Err("the host was not reached".into()), is_alone: false }
    }
}

/// The two samples are taken at different moments, and the wall clock may be slewed in between.
const TICK_TOLERANCE_MS: u64 = 1500;

/// One sign may be disguised or be a coincidence.
const ENOUGH_SIGNS: usize = 2;

/// What two kernels are told apart by. `personality` can change the release, and a time namespace
/// the clocks, so neither is among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    Build,
    Ticks,
    Memory,
}

impl Sign {
    /// Rules see these names.
    pub fn names(signs: &[Self]) -> Vec<&'static str> {
        let name = |sign: &Self| match sign {
            Self::Build => "build (uname)",
            Self::Ticks => "tick counter (times)",
            Self::Memory => "memory (sysinfo)",
        };
        signs.iter().map(name).collect()
    }

    /// None if a side does not show it.
    fn agrees(self, one: &Identity, other: &Identity) -> Option<bool> {
        Some(match self {
            Self::Build => one.version.as_ref()? == other.version.as_ref()?,
            Self::Ticks => one.tick_origin_ms?.abs_diff(other.tick_origin_ms?) < TICK_TOLERANCE_MS,
            Self::Memory => one.memory? == other.memory?,
        })
    }
}

#[derive(Debug, Default)]
pub struct Kernels {
    pub agreements: Vec<Sign>,
    pub differences: Vec<Sign>,
    /// No other kernel can guess the boot id. It is only a file, so a difference shows nothing.
    same_boot: bool,
}

impl Kernels {
    pub fn compare(sides: &Sides) -> Option<Self> {
        let sandbox = sides.sandbox.as_ref()?;
        let host = sides.host.as_ref().ok()?;
        let same_boot = sandbox.boot_id.is_some() && sandbox.boot_id == host.boot_id;
        let mut kernels = Self { same_boot, ..Self::default() };
        for sign in [Sign::Build, Sign::Ticks, Sign::Memory] {
            match sign.agrees(sandbox, host) {
                Some(true) => kernels.agreements.push(sign),
                Some(false) => kernels.differences.push(sign),
                None => {}
            }
        }
        Some(kernels)
    }

    pub fn are_separate(&self) -> bool {
        self.differences.len() >= ENOUGH_SIGNS && !self.same_boot
    }

    /// A virtual machine may run the host's own build with as much memory, but not with its ticks.
    pub fn are_the_same(&self) -> bool {
        self.same_boot
            || (self.agreements.len() >= ENOUGH_SIGNS && self.agreements.contains(&Sign::Ticks))
    }

    /// Machines that were made from one image may agree in all the signs, and those that were
    /// resumed from one snapshot in the boot id.
    pub fn are_surely_one(&self) -> bool {
        self.same_boot && !self.differences.contains(&Sign::Ticks)
    }

    pub fn clauses(&self) -> Vec<String> {
        let mut clauses = Vec::new();
        for (how, signs) in [("the same as", &self.agreements), ("unlike", &self.differences)] {
            if !signs.is_empty() {
                clauses.push(format!("{how} the host's: {}", Sign::names(signs).join(", ")));
            }
        }
        clauses
    }
}

/// What about the host keeps a step from proving anything.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Why the host's facts are not to be had.
    HostUnknown(String),
    KernelLacksCall,
    /// There is no route, but the network stack may be the host's own.
    MayBeOffline,
}

impl Sides {
    fn shares_an_address(&self) -> bool {
        let (Some(sandbox), Ok(host)) = (&self.sandbox, &self.host) else { return false };
        host.addresses.iter().any(|address| sandbox.addresses.contains(address))
    }

    /// None when it cannot be told.
    pub fn is_hosts_network(&self) -> Option<bool> {
        let sandbox = self.sandbox.as_ref()?;
        let host = self.host.as_ref().ok()?;
        // Each is `SORT:VALUE`, and only values of one sort from one kernel can be compared.
        if let (Some(one), Some(other)) = (&sandbox.network, &host.network)
            && one.split(':').next() == other.split(':').next()
            && Kernels::compare(self)?.are_the_same()
        {
            return Some(one == other);
        }
        // gVisor can pass the host's stack through, and then lists the host's addresses.
        let is_another = sandbox.interfaces.is_some()
            && sandbox.interfaces != host.interfaces
            && !host.addresses.is_empty()
            && !self.shares_an_address();
        if is_another { Some(false) } else { None }
    }

    /// On the host's own stack, it may merely be the host that is offline. Such a host still has
    /// its interfaces.
    pub fn has_no_route(&self, traffic: &Traffic) -> bool {
        let is_own_stack = self.is_hosts_network() == Some(false);
        traffic.unrouted && (is_own_stack || self.is_alone && self.has_no_link())
    }

    pub fn has_no_link(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| sandbox.has_no_link)
    }

    pub fn is_relayed(&self) -> bool {
        self.is_hosts_network() == Some(false) && self.shares_an_address()
    }

    pub fn host_lacks(&self, call: Option<SystemCall>) -> bool {
        let (Some(call), Ok(host)) = (call, &self.host) else { return false };
        host.offers(call) == Some(false)
    }

    pub fn obstacle(&self, call: Option<SystemCall>, report: &Report) -> Option<Obstacle> {
        // Of what a sandbox can try alone, only a call or a route leaves a question for the host.
        if self.is_alone && call.is_none() {
            let may_be_offline = report.traffic.unrouted && !self.has_no_route(&report.traffic);
            may_be_offline.then_some(Obstacle::MayBeOffline)
        } else if let Err(why) = &self.host {
            Some(Obstacle::HostUnknown(why.clone()))
        } else if self.host_lacks(call) {
            Some(Obstacle::KernelLacksCall)
        } else if report.traffic.unrouted && !self.has_no_route(&report.traffic) {
            Some(Obstacle::MayBeOffline)
        } else {
            None
        }
    }

    /// For the row's `host` facts.
    pub fn describe(&self) -> Vec<(String, String)> {
        let mut facts = Vec::new();
        let both = [("kernel", self.host.as_ref().ok()), ("sandbox_kernel", self.sandbox.as_ref())];
        for (name, side) in both {
            if let Some(release) = side.and_then(|side| side.release.as_ref()) {
                facts.push((name.into(), format!("Linux {release}")));
            }
        }
        facts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernels(change: impl FnOnce(&mut Identity)) -> Kernels {
        let host = Identity {
            version: Some("#1".into()),
            tick_origin_ms: Some(1_000_000),
            memory: Some(1 << 30),
            ..Identity::default()
        };
        let mut sandbox = host.clone();
        change(&mut sandbox);
        Kernels::compare(&Sides { sandbox: Some(sandbox), host: Ok(host), is_alone: false })
            .unwrap()
    }

    #[test]
    fn one_difference_or_a_silence_is_not_a_separate_kernel() {
        let disguised = kernels(|sandbox| sandbox.version = Some("gVisor".into()));
        assert!(disguised.are_the_same() && !disguised.are_separate());
        let filtered = kernels(|sandbox| {
            (sandbox.version, sandbox.memory, sandbox.tick_origin_ms) = (None, None, Some(5))
        });
        assert!(!filtered.are_the_same() && !filtered.are_separate());
        let twin = kernels(|sandbox| sandbox.tick_origin_ms = Some(5));
        assert!(!twin.are_the_same() && !twin.are_separate());
        let guest =
            kernels(|sandbox| (sandbox.memory, sandbox.tick_origin_ms) = (Some(1), Some(5)));
        assert!(!guest.are_the_same() && guest.are_separate());
    }
}
