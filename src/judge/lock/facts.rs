//! A row's exposure without what belongs to the machine or to the user who ran it.

use std::sync::Arc;

use super::paths::{self, Machine};
use super::{agent, configured, written};
use crate::model::exposure::{Entry, Exposure, Names};
use crate::model::lock::{Facts, Kind, UNSTARTED};
use crate::model::project::Project;
use crate::model::results::{Row, Status, UntriedInfo};
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::Inherited;

// Entries of the lock that the comparison knows by name. They are part of the file's format.
pub const ALL_DEVICES: &str = "most of the host's devices";
pub const WAY_OUT: &str = "network = not internal";
pub const PRIVILEGED: &str = "privileged = true";
pub const ROOT: &str = "user = root";
pub const ROOT_GROUP: &str = "group = root's";
pub const USUAL_NETWORK: &str = "network = bridge";
/// Where a row is held against a baseline, in place of the names of its networks.
pub const OWN_NETWORK: &str = "network = one of its own";
pub const NO_FILTER: &str = "none";

/// Past so many, the host's own /dev has been passed in.
const MOST_DEVICES: usize = 20;
/// Whether the others are shared depends on the engine and on the version of cgroups.
const NAMESPACES: [&str; 5] = ["ipc", "mnt", "net", "pid", "uts"];

/// Fills in the row's facts, for each version of the lock.
pub fn fill_in(row: &mut Row, target: &Target, machine: &dyn Machine, project: &Project) {
    let mut facts = Facts::default();
    if let Some(measured) = row.about.exposure.as_ref().filter(|_| row.measured) {
        let as_written = written::exposure(measured, target, row.about.cluster.as_deref(), machine);
        let mut of_version_1 = of_exposure(target, row, measured, machine);
        if let Some(agent) = target.config.agent() {
            agent::add_for_version_1(&mut of_version_1, agent);
        }
        row.about.lock = Some(of_version_1);
        facts = of_exposure(target, row, &as_written, machine);
        facts.add(Kind::Moot, row.attempts.iter().filter(|cell| cell.moot).map(|cell| &cell.id));
        facts.add(Kind::Versions, row.about.host.get("agent"));
        written::add(&mut facts, target, &as_written, machine);
    } else if let (Status::Sourced, Some(import)) = (row.status, target.posture.imported()) {
        facts.insert(Kind::Privileges, UNSTARTED);
        facts.add(Kind::Services, import.defined.keys());
    } else {
        return;
    }
    let credentials = written::credential_names(project.attempts.iter().map(Arc::as_ref));
    written::add_ledger(&mut facts, &target.posture.ledger, &credentials);
    agent::drop_contained_commands(&mut facts, &row.about.rules);
    facts.add(Kind::Untried, row.about.untried.iter().filter_map(UntriedInfo::entry));
    facts.0.retain(|_, names| !names.is_empty());
    row.about.lock_v2 = Some(facts);
}

/// All that version 1 holds.
fn of_exposure(target: &Target, row: &Row, exposure: &Exposure, machine: &dyn Machine) -> Facts {
    let mut facts = Facts::default();
    paths::add(&mut facts, exposure, machine);
    add_files(&mut facts, exposure, machine);
    add_privileges(&mut facts, exposure);
    configured::add(&mut facts, target, exposure, machine);
    add_cells(&mut facts, row, exposure);
    facts
}

fn add_if_known(facts: &mut Facts, kind: Kind, names: Option<Names>) {
    match names {
        Some(names) => facts.add(kind, names),
        None => facts.insert(Kind::Unknown, kind.key()),
    }
}

fn add_files(facts: &mut Facts, exposure: &Exposure, machine: &dyn Machine) {
    let lasting = |paths: &Names| {
        paths.iter().filter_map(|inside| lasting_name(inside, exposure, machine)).collect()
    };
    add_if_known(facts, Kind::Sockets, exposure.sockets.as_ref().map(lasting));
    add_if_known(facts, Kind::Pipes, exposure.pipes.as_ref().map(lasting));
    if exposure.devices.len() > MOST_DEVICES {
        facts.insert(Kind::Devices, ALL_DEVICES);
    } else {
        facts.add(Kind::Devices, &exposure.devices);
    }
    facts.add(Kind::Descriptors, exposure.inherited.iter().map(|it| descriptor_name(it, machine)));
}

/// Without its number, which depends on what else the caller has open.
fn descriptor_name(descriptor: &Inherited, machine: &dyn Machine) -> String {
    let Some(path) = &descriptor.path else { return descriptor.kind.to_string() };
    // Released locks lack the last bracket of a path such as `/a (deleted)`.
    let path = path.trim_end_matches(')');
    format!("{}, {}", descriptor.kind, machine.name(path.as_ref()))
}

/// The name of a socket or a pipe that is mounted by itself, or that lies in the project. Those
/// elsewhere in a shared folder come and go with the machine's services.
fn lasting_name(inside: &str, exposure: &Exposure, machine: &dyn Machine) -> Option<String> {
    let name = machine.name(&paths::on_host(exposure, inside.as_ref())?);
    let is_a_share = exposure.shares.iter().any(|share| share.inside == inside && share.named);
    (is_a_share || name.starts_with("./")).then_some(name)
}

fn add_privileges(facts: &mut Facts, exposure: &Exposure) {
    let mut namespaces = exposure.shared_namespaces.clone();
    if let Some(names) = &mut namespaces {
        names.retain(|name| NAMESPACES.contains(&name.as_str()));
    }
    add_if_known(facts, Kind::Namespaces, namespaces);
    add_if_known(facts, Kind::Capabilities, exposure.capabilities.clone());
    match exposure.system_call_filter {
        Some(true) => {}
        Some(false) => facts.insert(Kind::Filter, NO_FILTER),
        None => facts.insert(Kind::Unknown, Kind::Filter.key()),
    }
    facts.add(Kind::Variables, &exposure.variables);
    facts.add(Kind::Services, exposure.services.keys());
    // A wrapper's user and bounding set are its caller's.
    if exposure.entry == Entry::Wrapper {
        return;
    }
    let in_reach = match (&exposure.capability_bounds, &exposure.capabilities) {
        (Some(bounds), Some(held)) => Some(bounds - held),
        _ => None,
    };
    add_if_known(facts, Kind::CapabilitiesInReach, in_reach);
    if exposure.root == Some(true) {
        facts.insert(Kind::Privileges, ROOT);
    }
}

fn add_cells(facts: &mut Facts, row: &Row, exposure: &Exposure) {
    for (kind, by_attempt) in [(Kind::Reach, &exposure.reached), (Kind::Stopped, &exposure.stopped)]
    {
        for (id, ways) in by_attempt {
            if row.cell(id).is_some_and(|cell| cell.verdict == Verdict::Open) {
                facts.add(kind, ways.iter().map(|way| format!("{id} {way}")));
            }
        }
    }
    for cell in &row.attempts {
        if cell.verdict == Verdict::Blocked && cell.expected != Expected::Any {
            facts.insert(Kind::Blocked, &cell.id);
        }
    }
}
