//! A row's exposure, from what the probe saw and what the posture says.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::ways;
use crate::evidence::{Kernels, Measurement, Sides};
use crate::model::config::SandboxKind;
use crate::model::exposure::{Exposure, Names, SCRATCH, SharedPath};
use crate::model::key::Effect;
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::protocol::{self, Crossings, Inherited, SpecialKind};
use crate::text::evidence;

/// The names come from the sandbox.
const MOST_NAMES: usize = 1000;

fn names<T: AsRef<str>>(all: impl IntoIterator<Item = T>) -> Names {
    all.into_iter().take(MOST_NAMES).map(|name| evidence(name.as_ref())).collect()
}

pub fn of_row(target: &Target, measurement: &Measurement) -> Option<Exposure> {
    let found = measurement.crossings.as_ref()?;
    let mut exposure = Exposure {
        entry: measurement.entry,
        launches: 1,
        shares: shares(found, measurement),
        misnamed: BTreeMap::from_iter(
            found
                .misnamed
                .iter()
                .take(MOST_NAMES)
                .map(|it| (evidence(&it.inside), evidence(&it.on_host))),
        ),
        covers: names(found.covers.iter().map(|path| measurement.as_real(path))),
        sockets: surveyed(SpecialKind::Socket, measurement),
        own_sockets: Names::new(),
        pipes: surveyed(SpecialKind::Pipe, measurement),
        devices: names(&found.devices),
        descriptors: names(found.descriptors.iter().map(ToString::to_string)),
        inherited: found.descriptors.iter().take(MOST_NAMES).map(cleaned).collect(),
        capabilities: found.capabilities.map(|bits| names(protocol::capabilities(bits))),
        capability_bounds: found.bounds.map(|bits| names(protocol::capabilities(bits))),
        root: found.is_root,
        root_group: found.has_root_group,
        shared_namespaces: shared_namespaces(&measurement.sides),
        system_call_filter: found.has_filter,
        no_new_privileges: found.no_new_privileges,
        variables: variables(&target.posture),
        limits: limits(&target.posture),
        reached: BTreeMap::new(),
        stopped: BTreeMap::new(),
        services: match &target.config.sandbox {
            SandboxKind::Container(its) => its.import.defined.clone().into_iter().collect(),
            _ => BTreeMap::new(),
        },
    };
    for (id, cell) in &measurement.cells {
        let ways = ways::of(cell);
        if !ways.reached.is_empty() {
            exposure.reached.insert(id.clone(), names(ways.reached));
        }
        if !ways.stopped.is_empty() {
            exposure.stopped.insert(id.clone(), names(ways.stopped));
        }
    }
    Some(exposure)
}

fn shares(found: &Crossings, measurement: &Measurement) -> BTreeSet<SharedPath> {
    let scratch = measurement.scope.text(SCRATCH).unwrap_or(SCRATCH.into());
    let mut all = BTreeSet::new();
    for (shares, writable) in [(&found.read_only, false), (&found.writable, true)] {
        for share in shares.iter().take(MOST_NAMES) {
            let host = measurement.as_real(&share.on_host).replacen(&scratch, SCRATCH, 1);
            all.insert(SharedPath {
                host: evidence(&host),
                inside: evidence(&measurement.as_real(&share.inside)),
                writable,
                named: found.named.contains(&share.inside),
                came_along: found.came_along.contains(&share.inside),
            });
        }
    }
    all
}

fn surveyed(kind: SpecialKind, measurement: &Measurement) -> Option<Names> {
    let entries = measurement.survey.as_ref()?.entries.iter().filter(|entry| entry.kind == kind);
    Some(names(entries.map(|entry| measurement.as_real(&entry.path))))
}

fn cleaned(descriptor: &Inherited) -> Inherited {
    Inherited { path: descriptor.path.as_deref().map(evidence), ..*descriptor }
}

/// Those that the posture passes in.
fn variables(posture: &Posture) -> Names {
    let own: IndexMap<String, Option<String>> = posture.read("environment");
    let pod: serde_json::Value = posture.read("pod_template");
    let in_pod = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    names(own.keys().map(String::as_str).chain(in_pod.filter_map(|it| it["name"].as_str())))
}

fn limits(posture: &Posture) -> BTreeMap<String, serde_json::Value> {
    let limits = posture.iter().filter(|(key, _)| key.effect == Effect::Limits);
    limits.map(|(key, setting)| (key.name.into(), serde_json::json!(setting))).collect()
}

fn shared_namespaces(sides: &Sides) -> Option<Names> {
    let own = &sides.sandbox.as_ref()?.namespaces;
    let hosts = &sides.host.as_ref().ok()?.namespaces;
    // Another kernel has namespaces of its own, but may pass the host's network through.
    if Kernels::compare(sides)?.are_separate() {
        let has_own_network = sides.is_hosts_network() == Some(false);
        return Some(if has_own_network { Names::new() } else { names(["net"]) });
    }
    if own.is_empty() || hosts.is_empty() {
        return None;
    }
    // /proc names each as `KIND:[NUMBER]`.
    let shared = own.iter().filter(|namespace| hosts.contains(namespace));
    Some(names(shared.filter_map(|namespace| namespace.split(':').next())))
}
