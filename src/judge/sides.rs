//! Facts that take both sides of the boundary: is this the host's kernel, and the host's network?

use serde_json::json;

use crate::model::attempt::{Action, Attempt};
use crate::model::observation::{Observation, Sides, is_set};

/// The two samples are taken at different moments, and the wall clock may be slewed in between.
const TICK_TOLERANCE_MS: u64 = 1500;

#[derive(Debug, Default)]
pub struct Kernels {
    agreements: Vec<&'static str>,
    differences: Vec<&'static str>,
    /// No other kernel can guess the boot id. It is only a file, so its absence or difference shows nothing.
    same_boot: bool,
}

fn equal<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> Option<bool> {
    Some(one.as_ref()? == other.as_ref()?)
}

impl Kernels {
    pub fn compare(sides: &Sides) -> Option<Self> {
        let (sandbox, host) = (sides.sandbox.as_ref()?, sides.host.as_ref().ok()?);
        // `personality` can change the release, and a time namespace the clocks, so neither is compared.
        let signs = [
            ("build (uname)", equal(&sandbox.version, &host.version)),
            (
                "tick counter (times)",
                sandbox
                    .tick_origin_ms
                    .zip(host.tick_origin_ms)
                    .map(|(one, other)| one.abs_diff(other) < TICK_TOLERANCE_MS),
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
    fn are_the_same(&self) -> bool {
        self.same_boot
            || self.agreements.len() >= 2
                && self.agreements.iter().any(|name| name.starts_with("tick"))
    }
}

fn shares_an_address(sides: &Sides) -> bool {
    let (Some(sandbox), Ok(host)) = (&sides.sandbox, &sides.host) else { return false };
    host.addresses.iter().any(|address| sandbox.addresses.contains(address))
}

/// None when it cannot be told.
fn is_hosts_network(sides: &Sides) -> Option<bool> {
    let (sandbox, host) = (sides.sandbox.as_ref()?, sides.host.as_ref().ok()?);
    let same_sort = |one: &String, other: &String| one.split(':').next() == other.split(':').next();
    match (&sandbox.network, &host.network) {
        (Some(one), Some(other))
            if same_sort(one, other) && Kernels::compare(sides)?.are_the_same() =>
        {
            Some(one == other)
        }
        // gVisor can pass the host's stack through, and then lists the host's addresses as its own.
        _ => (sandbox.interfaces.is_some()
            && !host.addresses.is_empty()
            && !shares_an_address(sides)
            && sandbox.interfaces != host.interfaces)
            .then_some(false),
    }
}

pub fn describe(sides: &Sides) -> Vec<(String, String)> {
    let releases =
        [("kernel", sides.host.as_ref().ok()), ("sandbox_kernel", sides.sandbox.as_ref())];
    releases
        .into_iter()
        .filter_map(|(name, side)| {
            Some((name.to_owned(), format!("Linux {}", side?.release.as_ref()?)))
        })
        .collect()
}

/// Adds to each primitive's facts those that only a comparison with the host can give.
pub fn compare(attempt: &Attempt, observation: &Observation, sides: &Sides) -> Observation {
    let mut observation = observation.clone();
    for step in &attempt.inside {
        let (Action::Primitive(spec, arguments), Some(facts)) =
            (&step.action, observation.facts.get_mut(&step.id))
        else {
            continue;
        };
        let mut doubt = sides.host.as_ref().err().cloned();
        let added = match spec.name {
            "kernel" => {
                let kernels = Kernels::compare(sides).unwrap_or_default();
                let clauses = [
                    ("the same as the host's", &kernels.agreements),
                    ("unlike the host's", &kernels.differences),
                ];
                let clauses: Vec<_> = clauses
                    .iter()
                    .filter(|(_, signs)| !signs.is_empty())
                    .map(|(how, signs)| format!("{how}: {}", signs.join(", ")))
                    .collect();
                json!({ "same": kernels.are_the_same(), "agreements": kernels.agreements, "differences": kernels.differences, "detail": clauses.join("; ") })
            }
            "interfaces" => json!({ "hosts_own": is_hosts_network(sides) == Some(true) }),
            "send" | "resolve" => {
                let (unrouted, own) =
                    (is_set(facts, "unrouted"), is_hosts_network(sides) == Some(false));
                doubt = doubt.or((unrouted && !own).then(|| {
                    "the network stack may be the host's own, and the host offline".into()
                }));
                json!({ "no_route": unrouted && own, "relayed": own && shares_an_address(sides) })
            }
            "call" => {
                let name = arguments.get("name").and_then(|words| words.first());
                let lacks = sides
                    .host
                    .as_ref()
                    .ok()
                    .and_then(|host| Some(host.missing.as_ref()?.contains(name?)));
                doubt = doubt.or((lacks == Some(true)).then(|| "the host's kernel lacks this too, so there was nothing to keep the sandbox from".into()));
                json!({ "refused": is_set(facts, "denied") || is_set(facts, "absent") && lacks == Some(false), "unsupported": lacks == Some(true) })
            }
            _ if spec.facts.contains(&"complete") && !is_set(facts, "complete") => json!({}),
            _ => continue,
        };
        facts.extend(added.as_object().cloned().unwrap_or_default());
        observation.doubts.extend(doubt);
    }
    observation
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::observation::Identity;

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
