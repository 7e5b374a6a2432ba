//! A row's exposure, from what the probe saw and what the posture says.

use std::net::SocketAddr;

use crate::evidence::{Evidence, Kernels, Measurement, Sides};
use crate::model::config::SandboxKind;
use crate::model::exposure::{Exposure, Names, SharedPath};
use crate::model::target::Target;
use crate::protocol::{self, Canary, Operation, Share, SpecialKind, Try};
use crate::text::evidence;

const LIMITS: [&str; 6] =
    ["cpus", "mem_limit", "memswap_limit", "pids_limit", "shm_size", "ulimits"];
/// The names come from the sandbox.
const MOST_NAMES: usize = 1000;

fn names<T: AsRef<str>>(all: impl IntoIterator<Item = T>) -> Names {
    all.into_iter().take(MOST_NAMES).map(|name| evidence(name.as_ref())).collect()
}

pub fn of_row(target: &Target, measurement: &Measurement) -> Option<Exposure> {
    let found = measurement.crossings.as_ref()?;
    let shared =
        |all: &[Share], writable| {
            Vec::from_iter(all.iter().take(MOST_NAMES).map(|Share { on_host, inside }| {
                SharedPath { host: evidence(on_host), inside: evidence(inside), writable }
            }))
        };
    let surveyed = |kind: SpecialKind| {
        let all = measurement.survey.as_ref()?.entries.iter();
        Some(names(all.filter(|entry| entry.kind == kind).map(|entry| &entry.path)))
    };
    let setting = |name: &str| target.posture.get(name).map(|setting| &setting.value);
    let variables = setting("environment").and_then(|all| all.as_object());
    let reached = measurement.cells.iter().map(|(id, cell)| (id.clone(), reached(cell)));
    Some(Exposure {
        entry: measurement.entry,
        launches: 1,
        shares: [shared(&found.read_only, false), shared(&found.writable, true)]
            .into_iter()
            .flatten()
            .collect(),
        sockets: surveyed(SpecialKind::Socket),
        pipes: surveyed(SpecialKind::Pipe),
        devices: names(&found.devices),
        descriptors: names(&found.descriptors),
        capabilities: found.capabilities.map(|bits| names(protocol::capabilities(bits))),
        root: found.is_root,
        shared_namespaces: shared_namespaces(&measurement.sides),
        system_call_filter: found.has_filter,
        no_new_privileges: found.no_new_privileges,
        variables: names(variables.into_iter().flat_map(|all| all.keys())),
        limits: LIMITS
            .iter()
            .filter_map(|&key| Some((key.into(), setting(key)?.clone())))
            .collect(),
        reached: reached.filter(|(_, ways)| !ways.is_empty()).collect(),
        services: match &target.config.sandbox {
            SandboxKind::Container(its) => its.import.defined.clone().into_iter().collect(),
            _ => Default::default(),
        },
    })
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

/// A listener's own port is chosen anew each time, and so is left out.
fn reached(cell: &Evidence) -> Names {
    let is_by_chance = |port: &String| {
        cell.canaries.values().any(|record| match &record.canary {
            Canary::Listener { ports, .. } => !ports.contains(port),
            _ => false,
        })
    };
    let way = |tried: &Try| {
        let mut words = tried.subject.split(' ');
        let (first, second) = (words.next()?, words.next()?);
        let port = second.parse::<SocketAddr>().ok().map(|address| address.port().to_string());
        Some(match (first, port.filter(|port| !is_by_chance(port))) {
            ("tcp" | "udp", Some(port)) => format!("{first} {port}"),
            ("tcp" | "udp" | "icmp", None) => first.into(),
            ("resolver", _) => "dns".into(),
            _ if second == "through" => format!("proxy {}", first.rsplit(':').next()?),
            _ => return None,
        })
    };
    let sent = cell.steps.values().flat_map(|step| step.successes());
    let sent = sent.filter(|tried| matches!(tried.operation, Operation::Send | Operation::Fetch));
    names(sent.filter_map(way))
}
