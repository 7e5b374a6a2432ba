//! A row's exposure, from what the probe saw and what the posture says.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::evidence::{Evidence, Kernels, Measurement, Sides};
use crate::model::config::SandboxKind;
use crate::model::exposure::{Exposure, Names, SCRATCH, SharedPath};
use crate::model::key::Effect;
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::protocol::{self, Canary, Operation, Share, SpecialKind, Try};
use crate::text::evidence;

/// The names come from the sandbox.
const MOST_NAMES: usize = 1000;

fn names<T: AsRef<str>>(all: impl IntoIterator<Item = T>) -> Names {
    all.into_iter().take(MOST_NAMES).map(|name| evidence(name.as_ref())).collect()
}

pub fn of_row(target: &Target, measurement: &Measurement) -> Option<Exposure> {
    let found = measurement.crossings.as_ref()?;
    let scratch = measurement.scope.text(SCRATCH).unwrap_or(SCRATCH.into());
    let path = |path: &String| measurement.as_real(path);
    let shared = |all: &[Share], writable| {
        Vec::from_iter(all.iter().take(MOST_NAMES).map(|Share { on_host, inside }| SharedPath {
            host: evidence(&path(on_host).replacen(&scratch, SCRATCH, 1)),
            inside: evidence(&path(inside)),
            writable,
            named: found.named.contains(inside),
            came_along: found.came_along.contains(inside),
        }))
    };
    let surveyed = |kind: SpecialKind| {
        let all = measurement.survey.as_ref()?.entries.iter();
        Some(names(all.filter(|entry| entry.kind == kind).map(|entry| path(&entry.path))))
    };
    let by_attempt = |side: usize| {
        let all = measurement.cells.iter().map(|(id, cell)| (id.clone(), ways(cell)[side].clone()));
        all.filter(|(_, ways)| !ways.is_empty()).collect()
    };
    Some(Exposure {
        entry: measurement.entry,
        launches: 1,
        shares: [shared(&found.read_only, false), shared(&found.writable, true)]
            .into_iter()
            .flatten()
            .collect(),
        covers: names(found.covers.iter().map(path)),
        sockets: surveyed(SpecialKind::Socket),
        pipes: surveyed(SpecialKind::Pipe),
        devices: names(&found.devices),
        descriptors: names(found.descriptors.iter().map(ToString::to_string)),
        capabilities: found.capabilities.map(|bits| names(protocol::capabilities(bits))),
        capability_bounds: found.bounds.map(|bits| names(protocol::capabilities(bits))),
        root: found.is_root,
        shared_namespaces: shared_namespaces(&measurement.sides),
        system_call_filter: found.has_filter,
        no_new_privileges: found.no_new_privileges,
        variables: variables(&target.posture),
        limits: limits(&target.posture),
        reached: by_attempt(0),
        stopped: by_attempt(1),
        services: match &target.config.sandbox {
            SandboxKind::Container(its) => its.import.defined.clone().into_iter().collect(),
            _ => Default::default(),
        },
    })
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
    let (own, hosts) = (&sides.sandbox.as_ref()?.namespaces, &sides.host.as_ref().ok()?.namespaces);
    if Kernels::compare(sides)?.are_separate() {
        return Some(names((sides.is_hosts_network() != Some(false)).then_some("net")));
    }
    let shared = own.iter().filter(|one| hosts.contains(one));
    let kinds = names(shared.filter_map(|one| one.split(':').next()));
    (!own.is_empty() && !hosts.is_empty()).then_some(kinds)
}

/// What was reached, and what was stopped beside it. A listener's own port, like the witness's,
/// stands for any port and is left out.
fn ways(cell: &Evidence) -> [Names; 2] {
    let is_own = |port: &str| {
        cell.canaries.values().any(|record| match (&record.canary, &record.planted) {
            (Canary::Listener { ports, .. }, _) => !ports.iter().any(|usual| usual == port),
            (Canary::Witness { .. }, Ok(planted)) => {
                let first = planted.addresses.first().and_then(|first| first.rsplit(':').next());
                first == Some(port) && port.parse().is_ok_and(|port: u16| port >= 1024)
            }
            _ => false,
        })
    };
    let way = |tried: &Try| {
        let subject = tried.subject.to_string();
        let mut words = subject.split(' ');
        let (protocol, place) = match (words.next()?, words.next()?) {
            (place, "through") => ("proxy", place),
            ("resolver", _) => return Some("dns".into()),
            ("icmp", _) => return Some("icmp".into()),
            (protocol @ ("tcp" | "udp"), place) => (protocol, place),
            _ => return None,
        };
        let port = place.rsplit(':').next()?;
        Some(if is_own(port) { protocol.into() } else { format!("{protocol} {port}") })
    };
    let sent = cell.steps.values().flat_map(|step| &step.tries);
    let sent = sent.filter(|tried| matches!(tried.operation, Operation::Send | Operation::Fetch));
    let reached = names(sent.clone().filter(|tried| tried.fault.is_none()).filter_map(way));
    // A listener borrows the usual ports only while its own stay shut.
    let has_witness = cell.canaries.values().any(|it| matches!(it.canary, Canary::Witness { .. }));
    let is_exception = |way: &String| {
        let protocol = way.split(' ').next().unwrap_or_default();
        has_witness && reached.contains(protocol) && !reached.contains(way)
    };
    let stopped = names(sent.filter_map(way).filter(is_exception));
    [reached, stopped]
}
