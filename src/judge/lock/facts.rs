//! A row's exposure without what belongs to the machine or to the user who ran it.

use std::path::Path;

use serde_json::Value;

use super::paths::{self, Machine};
use crate::model::config::{AgentSetting, Device, Network, SandboxKind, VolumeType};
use crate::model::exposure::{Entry, Exposure, Names};
use crate::model::lock::{Facts, Kind};
use crate::model::posture::value;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};
use crate::text::evidence;

pub const ALL_DEVICES: &str = "most of the host's devices";
pub const WAY_OUT: &str = "network = not internal";
pub const NO_FILTER: &str = "none";
/// Past so many, the host's own /dev has been passed in.
const MOST_DEVICES: usize = 20;
/// Whether the others are shared depends on the engine and on the version of cgroups.
const NAMESPACES: [&str; 5] = ["ipc", "mnt", "net", "pid", "uts"];

pub fn of_row(target: &Target, row: &Row, machine: &dyn Machine) -> Option<Facts> {
    let exposure = row.about.exposure.as_ref().filter(|_| row.measured)?;
    let mut facts = Facts::default();
    paths::add(&mut facts, exposure, machine);
    found_inside(&mut facts, exposure, machine);
    configured(&mut facts, target, exposure, machine);
    let is_held = |id: &String| row.cell(id).is_some_and(|cell| cell.verdict == Verdict::Open);
    for (kind, all) in [(Kind::Reach, &exposure.reached), (Kind::Stopped, &exposure.stopped)] {
        for (id, ways) in all.iter().filter(|(id, _)| is_held(id)) {
            facts.add(kind, ways.iter().map(|way| format!("{id} {way}")));
        }
    }
    let blocked = row.attempts.iter().filter(|cell| cell.verdict == Verdict::Blocked);
    let steady = blocked.filter(|cell| cell.expected != Expected::Any);
    facts.add(Kind::Blocked, steady.map(|cell| &cell.id));
    Some(facts)
}

fn found_inside(facts: &mut Facts, exposure: &Exposure, machine: &dyn Machine) {
    // Those elsewhere in a shared folder come and go with the machine's services.
    let placed = |all: &Names| {
        let lasting = |inside: &String| {
            let name = machine.name(&paths::on_host(exposure, inside.as_ref())?);
            let is_share = exposure.shares.iter().any(|it| it.inside == *inside && it.named);
            (is_share || name.starts_with("./")).then_some(name)
        };
        all.iter().filter_map(lasting).collect()
    };
    let steady =
        |all: &Names| all.iter().filter(|it| NAMESPACES.contains(&it.as_str())).cloned().collect();
    // What a wrapper leaves in the bounding set is its caller's.
    let is_wrapper = exposure.entry == Entry::Wrapper;
    let in_reach = exposure.capability_bounds.as_ref().zip(exposure.capabilities.as_ref());
    let in_reach = in_reach.map(|(bounds, held)| bounds - held);
    let filter = |has_one: bool| Names::from_iter((!has_one).then(|| NO_FILTER.into()));
    for (kind, names) in [
        (Kind::Sockets, exposure.sockets.as_ref().map(placed)),
        (Kind::Pipes, exposure.pipes.as_ref().map(placed)),
        (Kind::Namespaces, exposure.shared_namespaces.as_ref().map(steady)),
        (Kind::Capabilities, exposure.capabilities.clone()),
        (Kind::CapabilitiesInReach, if is_wrapper { Some(Names::new()) } else { in_reach }),
        (Kind::Filter, exposure.system_call_filter.map(filter)),
    ] {
        match names {
            Some(names) => facts.add::<String>(kind, names),
            None => facts.add(Kind::Unknown, [kind.key()]),
        }
    }
    match exposure.devices.len() > MOST_DEVICES {
        true => facts.add(Kind::Devices, [ALL_DEVICES]),
        false => facts.add(Kind::Devices, &exposure.devices),
    }
    let described = |name: &String| {
        let about = name.split_once('(').map_or(&**name, |(_, rest)| rest.trim_end_matches(')'));
        let at = |(what, path): (&str, &str)| format!("{what}, {}", machine.name(path.as_ref()));
        about.split_once(", ").map_or(about.into(), at)
    };
    facts.add(Kind::Descriptors, exposure.descriptors.iter().map(described));
    let is_root = exposure.root == Some(true) && !is_wrapper;
    facts.add(Kind::Privileges, is_root.then_some("user = root"));
    facts.add(Kind::Variables, &exposure.variables);
    facts.add(Kind::Services, exposure.services.keys());
}

/// What the posture says and the probe cannot see.
fn configured(facts: &mut Facts, target: &Target, exposure: &Exposure, machine: &dyn Machine) {
    let words = |key: &str| match target.posture.get(key).map(|setting| &setting.value) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).map(evidence).collect(),
        Some(Value::String(text)) => vec![evidence(text)],
        Some(Value::Bool(true)) => vec!["true".into()],
        _ => Vec::new(),
    };
    let mut add = |kind, keys: &[&str], counts: fn(&str) -> bool| {
        for key in keys {
            let counted = words(key).into_iter().filter(|word| counts(word));
            facts.add(kind, counted.map(|word| format!("{key} = {word}")));
        }
    };
    add(
        Kind::Privileges,
        &["privileged", "device_cgroup_rules", "volumes_from", "service_account"],
        |_| true,
    );
    add(Kind::Privileges, &["pid", "ipc"], |word| word.contains(':'));
    add(Kind::Privileges, &["userns_mode", "cgroup"], |word| word == "host");
    add(Kind::Privileges, &["network"], |word| !["none", "bridge", "host"].contains(&word));
    add(Kind::Privileges, &["group_add"], |word| !word.parse().is_ok_and(|id: u32| id > 0));
    add(Kind::Privileges, &["security_opt"], |word| {
        !word.starts_with("seccomp") && !word.starts_with("no-new")
    });
    add(Kind::Guards, &["read_only", "must_not_read", "must_not_write", "must_not_reach"], |_| {
        true
    });
    add(Kind::Guards, &["runtime", "runtime_class"], |word| !["runc", "crun"].contains(&word));
    // A group's number differs from machine to machine, so only their count is kept.
    let numbered =
        words("group_add").into_iter().filter(|it| it.parse().is_ok_and(|id: u32| id > 0));
    facts.add(
        Kind::Privileges,
        (1..=numbered.count()).map(|nth| format!("group_add = further group {nth}")),
    );
    let devices: Vec<Device> = value(&target.posture, "devices");
    let each = |device: &Device| {
        Vec::from_iter(
            device.permissions.chars().map(|right| format!("devices = {}:{right}", device.source)),
        )
    };
    facts.add(Kind::Privileges, devices.iter().flat_map(each));
    // gVisor says that it is in force whatever was asked for.
    let is_guarded = match &target.config.sandbox {
        SandboxKind::Container(its) => its.security_opt.iter().any(|it| it == "no-new-privileges"),
        _ => true,
    };
    let is_guarded = is_guarded && exposure.no_new_privileges == Some(true);
    facts.add(Kind::Guards, is_guarded.then_some("security_opt = no-new-privileges"));
    limits(facts, exposure);
    if let Some(agent) = target.config.agent() {
        // What an agent covers up depends on which files the machine has. Its rules say it all.
        facts.0.retain(|kind, _| ![Kind::Read, Kind::Hidden].contains(kind));
        let rules = &agent.definition.settings;
        // What is not known to tighten is taken to widen.
        for AgentSetting { text, .. } in &agent.settings {
            if rules.guards.iter().any(|it| it.matches(text)) {
                facts.add(Kind::Guards, [evidence(text)]);
            } else if !rules.neutral.iter().any(|it| it.matches(text)) {
                facts.add(Kind::Privileges, [evidence(text)]);
            }
        }
    }
    let SandboxKind::Container(container) = &target.config.sandbox else { return };
    // Other containers may use a named volume too.
    for volume in container.volumes.iter().filter(|volume| volume.kind == VolumeType::Volume) {
        let uses = ["ro"].into_iter().chain((!volume.read_only).then_some("rw"));
        let named =
            |right| Some(evidence(&format!("volumes = {}:{right}", volume.source.as_ref()?)));
        facts.add(Kind::Privileges, uses.filter_map(named));
    }
    let copied =
        container.import.files.iter().map(|it| evidence(&format!("secrets = {}", it.path)));
    facts.add(Kind::Privileges, copied);
    let leads_out = |network: &Network| !network.internal;
    let has_way_out = match container.networks.is_empty() {
        true => container.network.as_deref() != Some("none"),
        false => container.networks.values().any(leads_out),
    };
    facts.add(Kind::Privileges, has_way_out.then_some(WAY_OUT));
    facts.add(Kind::Privileges, container.networks.keys().map(|name| format!("networks = {name}")));
    // A runtime with a kernel of its own has its own devices too, and may load no filter.
    if facts.list(Kind::Guards).any(|it| it.starts_with("runtime = ")) && !container.privileged {
        facts.0.retain(|kind, _| ![Kind::Devices, Kind::Filter].contains(kind));
    }
    if !facts.has(Kind::Filter, NO_FILTER) {
        let profile =
            container.security_opt.iter().rev().find_map(|it| it.strip_prefix("seccomp="));
        let named = |path: &str| match machine.checksum(Path::new(path)) {
            Some(sum) => format!("{} ({sum:.12})", machine.name(path.as_ref())),
            None if path == "unconfined" => NO_FILTER.into(),
            None => evidence(path),
        };
        facts.add(Kind::Filter, [profile.map_or("the engine's default".into(), named)]);
    }
}

/// One that is not listed is not limited.
fn limits(facts: &mut Facts, exposure: &Exposure) {
    const USUAL_SHM: f64 = (64 << 20) as f64;
    let number = |name: &str| exposure.limits.get(name)?.as_f64().filter(|it| *it != 0.0);
    let mut all = Vec::from(["cpus", "mem_limit", "pids_limit"].map(|it| (it.into(), number(it))));
    let with_swap = number("memswap_limit").or(number("mem_limit").map(|memory| 2.0 * memory));
    all.push(("memswap_limit".to_owned(), with_swap));
    let shm = number("shm_size").unwrap_or(USUAL_SHM);
    all.push(("shm_size".into(), (exposure.entry != Entry::Wrapper).then_some(shm)));
    let ulimits = exposure.limits.get("ulimits").and_then(Value::as_object).into_iter().flatten();
    all.extend(ulimits.map(|(name, both)| (format!("ulimits.{name}"), both["hard"].as_f64())));
    let set =
        all.into_iter().filter_map(|(name, most)| Some((name, most.filter(|it| *it >= 0.0)?)));
    facts.add(Kind::Limits, set.map(|(name, most)| format!("{name} = {most}")));
}
