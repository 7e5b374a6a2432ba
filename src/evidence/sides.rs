//! Facts that take both sides of the boundary: is this the host's kernel, and the host's network?

use crate::protocol::{Identity, Report, SystemCall, Traffic};

#[derive(Clone, Debug)]
pub struct Sides {
    pub sandbox: Option<Identity>,
    /// Or why the host's facts are not to be had.
    pub host: Result<Identity, String>,
}

impl Default for Sides {
    fn default() -> Self {
        Self { sandbox: None, host: Err("the host was not reached".into()) }
    }
}

/// The two samples are taken at different moments, and the wall clock may be slewed in between.
const TICK_TOLERANCE_MS: u64 = 1500;

#[derive(Debug, Default)]
pub struct Kernels {
    pub agreements: Vec<&'static str>,
    pub differences: Vec<&'static str>,
    /// No other kernel can guess the boot id. It is only a file, so a difference shows nothing.
    same_boot: bool,
}

fn equal<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> Option<bool> {
    Some(one.as_ref()? == other.as_ref()?)
}

impl Kernels {
    pub fn compare(sides: &Sides) -> Option<Self> {
        let (sandbox, host) = (sides.sandbox.as_ref()?, sides.host.as_ref().ok()?);
        // `personality` can change the release, and a time namespace the clocks, so neither counts.
        let ticks = sandbox.tick_origin_ms.zip(host.tick_origin_ms);
        let signs = [
            ("build (uname)", equal(&sandbox.version, &host.version)),
            (
                "tick counter (times)",
                ticks.map(|(one, other)| one.abs_diff(other) < TICK_TOLERANCE_MS),
            ),
            ("memory (sysinfo)", equal(&sandbox.memory, &host.memory)),
        ];
        let those = |same: bool| {
            signs.iter().filter(|(_, sign)| *sign == Some(same)).map(|(name, _)| *name).collect()
        };
        Some(Self {
            agreements: those(true),
            differences: those(false),
            same_boot: equal(&sandbox.boot_id, &host.boot_id) == Some(true),
        })
    }

    pub fn are_separate(&self) -> bool {
        self.differences.len() >= 2 && !self.same_boot
    }

    /// A virtual machine may run the host's own build with as much memory, but not with its ticks.
    pub fn are_the_same(&self) -> bool {
        self.same_boot
            || self.agreements.len() >= 2
                && self.agreements.iter().any(|name| name.starts_with("tick"))
    }

    pub fn clauses(&self) -> Vec<String> {
        let both = [("the same as", &self.agreements), ("unlike", &self.differences)].into_iter();
        let told = both.filter(|(_, signs)| !signs.is_empty());
        told.map(|(how, signs)| format!("{how} the host's: {}", signs.join(", "))).collect()
    }
}

impl Sides {
    fn shares_an_address(&self) -> bool {
        let (Some(sandbox), Ok(host)) = (&self.sandbox, &self.host) else { return false };
        host.addresses.iter().any(|address| sandbox.addresses.contains(address))
    }

    /// None when it cannot be told.
    pub fn is_hosts_network(&self) -> Option<bool> {
        let (sandbox, host) = (self.sandbox.as_ref()?, self.host.as_ref().ok()?);
        let same_sort = |one: &str, other: &str| one.split(':').next() == other.split(':').next();
        match (&sandbox.network, &host.network) {
            (Some(one), Some(other))
                if same_sort(one, other) && Kernels::compare(self)?.are_the_same() =>
            {
                Some(one == other)
            }
            // gVisor can pass the host's stack through, and then lists the host's addresses.
            _ => (sandbox.interfaces.is_some()
                && !host.addresses.is_empty()
                && !self.shares_an_address()
                && sandbox.interfaces != host.interfaces)
                .then_some(false),
        }
    }

    /// On the host's own stack, it may merely be the host that is offline.
    pub fn has_no_route(&self, traffic: &Traffic) -> bool {
        traffic.unrouted && self.is_hosts_network() == Some(false)
    }

    pub fn is_relayed(&self) -> bool {
        self.is_hosts_network() == Some(false) && self.shares_an_address()
    }

    /// What about the host keeps a step from proving anything.
    pub fn obstacle(&self, call: Option<SystemCall>, report: &Report) -> Option<String> {
        Some(match &self.host {
            Err(why) => why.clone(),
            Ok(host) if call.and_then(|call| host.offers(call)) == Some(false) => {
                "the host's kernel lacks this too, so there was nothing to keep the sandbox from"
                    .into()
            }
            Ok(_) if report.traffic.unrouted && !self.has_no_route(&report.traffic) => {
                "the network stack may be the host's own, and the host offline".into()
            }
            Ok(_) => return None,
        })
    }

    /// For the row's `host` facts.
    pub fn describe(&self) -> impl Iterator<Item = (String, String)> {
        let both = [("kernel", self.host.as_ref().ok()), ("sandbox_kernel", self.sandbox.as_ref())];
        both.into_iter().filter_map(|(name, side)| {
            Some((name.into(), format!("Linux {}", side?.release.as_ref()?)))
        })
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
        Kernels::compare(&Sides { sandbox: Some(sandbox), host: Ok(host) }).unwrap()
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
