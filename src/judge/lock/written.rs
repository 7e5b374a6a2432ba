//! The facts that version 2 of the lock adds: what the files say, as they say it.

use std::collections::BTreeSet;

use super::configured::insert;
use super::facts::{ROOT_GROUP, USUAL_NETWORK};
use super::paths::Machine;
use crate::load::manifest::misnamed_mount;
use crate::model::attempt::{Action, Attempt};
use crate::model::cluster::ClusterView;
use crate::model::config::{ContainerConfig, SandboxKind};
use crate::model::exposure::{Exposure, Names};
use crate::model::ledger::Ledger;
use crate::model::lock::{Facts, Kind, SettingFact};
use crate::model::mount::{Mount, MountOption, Recursion};
use crate::model::posture::Posture;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::protocol::{PrimitiveKind, glob_matches, is_listed};
use crate::text::evidence;

/// The engine's, in microseconds.
const USUAL_CPU_PERIOD: i64 = 100_000;
/// Each with the container's key and the pod's field that make it the host's.
const NAMESPACES: [(&str, &str, &str); 4] = [
    ("ipc", "ipc", "hostIPC"),
    ("net", "network", "hostNetwork"),
    ("pid", "pid", "hostPID"),
    ("uts", "uts", "hostNetwork"),
];

/// The globs for the names of credentials, as the attempts have them.
pub fn credential_names<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Vec<String> {
    let mut globs = Vec::new();
    for step in attempts.into_iter().flat_map(|attempt| &attempt.inside) {
        if let Action::Primitive(PrimitiveKind::Variables, arguments) = &step.action {
            globs.extend(arguments.get("like").into_iter().flatten().cloned());
        }
    }
    globs
}

pub fn add(facts: &mut Facts, target: &Target, exposure: &Exposure, machine: &dyn Machine) {
    add_keys(facts, &target.posture);
    for mount in target.posture.mounts() {
        add_mount(facts, mount, &target.posture.ledger, machine);
    }
    for (inside, folder) in &exposure.misnamed {
        insert(facts, Kind::Privileges, &misnamed_mount(inside), folder);
    }
    if exposure.root_group == Some(true) && exposure.root != Some(true) {
        facts.insert(Kind::Privileges, ROOT_GROUP);
    }
    if let SandboxKind::Container(container) = &target.config.sandbox {
        add_networks(facts, container);
        add_passed_options(facts, container);
        container.tmpfs.iter().for_each(|tmpfs| add_tmpfs(facts, tmpfs));
    }
    add_values_from_host(facts, &target.posture.ledger);
}

/// These need no measurement.
pub fn add_ledger(facts: &mut Facts, ledger: &Ledger, credential_names: &[String]) {
    for fact in &ledger.facts {
        facts.insert(fact.kind, &fact.entry);
    }
    facts.clear(Kind::Variables);
    for variable in &ledger.variables {
        let capitals = variable.name.to_uppercase();
        let name = evidence(&variable.name);
        let is_like = |name: &str| is_listed(credential_names, |glob| glob_matches(glob, name));
        // One word, such as KEY, counts as it would at the end of a longer name.
        if is_like(&capitals) || !capitals.contains('_') && is_like(&format!("_{capitals}")) {
            facts.insert(Kind::Variables, &name);
        }
        for source in &variable.from_host {
            insert(facts, Kind::Variables, &name, &format!("${source}"));
        }
    }
}

fn add_keys(facts: &mut Facts, posture: &Posture) {
    for (key, setting) in posture.iter() {
        let Some((kind, counts)) = key.locked_since_2 else { continue };
        for word in whole_words(&setting.value).iter().filter(|word| counts(word)) {
            insert(facts, kind, key.name, word);
        }
    }
}

/// The parts of a value that can come and go on their own, each with all that it says.
fn whole_words(value: &Value) -> Vec<String> {
    match value {
        Value::Text(text) => vec![text.clone()],
        Value::Absent => vec![String::new()],
        Value::List(items) => items.iter().flat_map(|item| whole_words(&item.value)).collect(),
        Value::Table(entries) => {
            let pair =
                |(name, value): (_, &Value)| format!("{name}={}", whole_words(value).concat());
            entries.iter().map(|(name, entry)| pair((name, &entry.value))).collect()
        }
        other => vec![serde_json::json!(other).to_string()],
    }
}

/// What a key comes to on this machine gives way to what is written, if the host has a say in it.
fn add_values_from_host(facts: &mut Facts, ledger: &Ledger) {
    let from_host = ledger.values.iter().filter(|value| value.is_from_host);
    let keys = BTreeSet::from_iter(from_host.map(|value| value.key.as_str()));
    for kind in [Kind::Privileges, Kind::Exact, Kind::Guards, Kind::Limits] {
        facts.retain(kind, |entry| !keys.contains(SettingFact::read(entry).key));
    }
    for value in ledger.values.iter().filter(|value| keys.contains(value.key.as_str())) {
        insert(facts, Kind::Exact, &value.key, &value.text);
    }
}

/// The source of a bind as it is written, if the host decides what it is.
pub fn source_from_host<'a>(mount: &'a Mount, ledger: &Ledger) -> Option<&'a str> {
    let written = &mount.written_source.as_ref()?.value;
    let is_expanded = mount.source.as_ref() != Some(written) || written.contains("{{");
    let variables = crate::load::written::host_variables(written, ledger);
    (is_expanded && !variables.is_empty()).then_some(written)
}

fn add_mount(facts: &mut Facts, mount: &Mount, ledger: &Ledger, machine: &dyn Machine) {
    let name = match (source_from_host(mount, ledger), mount.host_path()) {
        (Some(written), None) => {
            insert(facts, Kind::Privileges, "volumes", written);
            written.to_owned()
        }
        (Some(written), Some(_)) => written.to_owned(),
        (None, Some(path)) => machine.name(path.as_ref()),
        (None, None) => mount.source.clone().unwrap_or_else(|| mount.target.clone()),
    };
    let part = format!("mount {name}");
    facts.insert(Kind::Parts, evidence(&part));
    for option in &mount.options {
        match option {
            MountOption::Size(bytes) => add_size(facts, &part, *bytes),
            MountOption::Propagation("private" | "rprivate")
            | MountOption::Recursive(Recursion::Enabled)
            | MountOption::PrivateLabel
            | MountOption::SparedPrivateLabel
            | MountOption::NoCopy
            | MountOption::Mode(_) => {}
            MountOption::Podman(word) => add_flag(facts, &part, word),
            MountOption::Recursive(Recursion::Disabled | Recursion::ReadOnly)
            | MountOption::Subpath(_) => facts.insert(Kind::Guards, of_part(&part, option)),
            _ => facts.insert(Kind::Privileges, of_part(&part, option)),
        }
    }
}

fn of_part(part: &str, what: impl std::fmt::Display) -> String {
    evidence(&format!("{part}: {what}"))
}

fn add_size(facts: &mut Facts, part: &str, bytes: i64) {
    if bytes > 0 {
        insert(facts, Kind::Limits, &of_part(part, "size"), &bytes.to_string());
    }
}

/// One of the kernel's options for a mount.
fn add_flag(facts: &mut Facts, part: &str, word: &str) {
    let kind = match word {
        "noexec" | "nosuid" | "nodev" | "ro" | "bind" => Kind::Guards,
        "" | "rw" | "rbind" | "copy" => return,
        _ if ["mode=", "uid=", "gid="].iter().any(|start| word.starts_with(start)) => return,
        _ => Kind::Privileges,
    };
    facts.insert(kind, of_part(part, word));
}

/// `PATH` or `PATH:OPTIONS`.
fn add_tmpfs(facts: &mut Facts, tmpfs: &str) {
    let (path, options) = tmpfs.split_once(':').unwrap_or((tmpfs, ""));
    let part = format!("mount {path}");
    facts.insert(Kind::Parts, evidence(&part));
    for option in options.split(',') {
        match option.strip_prefix("size=").map(crate::load::bytes_in) {
            Some(Some(bytes)) => add_size(facts, &part, bytes),
            Some(None) => facts.insert(Kind::Guards, of_part(&part, option)),
            None => add_flag(facts, &part, option),
        }
    }
}

fn add_networks(facts: &mut Facts, container: &ContainerConfig) {
    let is_usual = container.network.as_deref().is_none_or(|name| name == "bridge");
    if is_usual && container.networks.is_empty() {
        facts.insert(Kind::Privileges, USUAL_NETWORK);
    }
    for (name, network) in &container.networks {
        let part = format!("network {name}");
        facts.insert(Kind::Parts, evidence(&part));
        for (is_granted, what) in [
            (network.external, "external"),
            (!network.internal, "not internal"),
            (network.enable_ipv6, "IPv6"),
        ] {
            if is_granted {
                facts.insert(Kind::Privileges, of_part(&part, what));
            }
        }
        for (option, value) in &network.driver_opts {
            let value = value.as_deref().unwrap_or_default();
            insert(facts, Kind::Exact, &of_part(&part, option), value);
        }
    }
}

fn add_passed_options(facts: &mut Facts, container: &ContainerConfig) {
    let host = &container.import.host_config;
    if let Some(quota @ 1..) = host.cpu_quota
        && facts.limit("cpus").is_none()
    {
        let period = host.cpu_period.filter(|period| *period > 0).unwrap_or(USUAL_CPU_PERIOD);
        insert(facts, Kind::Limits, "cpus", &(quota as f64 / period as f64).to_string());
    }
    for (key, set) in [("cpuset", &host.cpuset_cpus), ("cpuset_mems", &host.cpuset_mems)] {
        if let Some(set) = set {
            insert(facts, Kind::Guards, key, set);
        }
    }
    for (name, value) in host.storage_opt.iter().flatten() {
        insert(facts, Kind::Guards, "storage_opt", &format!("{name}={value}"));
    }
    for (name, value) in host.annotations.iter().flatten() {
        // A runtime takes orders from those with a prefix of its own.
        if name.contains('.') && !name.starts_with("org.opencontainers.image.") {
            insert(facts, Kind::Exact, "annotations", &format!("{name}={value}"));
        }
    }
    // Then the kernel kills the host's processes first.
    if let Some(adjustment @ ..0) = host.oom_score_adj {
        insert(facts, Kind::Privileges, "oom_score_adj", &adjustment.to_string());
    }
    if container.import.api_socket {
        insert(facts, Kind::Privileges, "use_api_socket", "true");
    }
}

/// The exposure with each share under the name that its file gives it, and without the sockets and
/// pipes that merely happen to lie in a shared folder today.
pub fn exposure(
    measured: &Exposure,
    target: &Target,
    cluster: Option<&ClusterView>,
    machine: &dyn Machine,
) -> Exposure {
    let mut exposure = measured.clone();
    let mut lasting = BTreeSet::new();
    exposure.shares.clear();
    for mut share in measured.shares.iter().cloned() {
        let mount = target.posture.mounts().find(|mount| mount.target == share.inside);
        let from_host = mount.and_then(|mount| source_from_host(mount, &target.posture.ledger));
        // A wrapper names no mount, but as a rule shows a file at its own path.
        let given = mount.and_then(Mount::host_path).unwrap_or(&share.inside);
        match from_host {
            Some(written) => share.host = evidence(written),
            None if machine.is_machines_link(given.as_ref(), share.host.as_ref()) => {
                share.host = given.into();
            }
            None => {}
        }
        if from_host.is_none() {
            lasting.insert(share.inside.clone());
        }
        exposure.shares.insert(share);
    }
    for paths in [&mut exposure.sockets, &mut exposure.pipes].into_iter().flatten() {
        paths.retain(|inside| lasting.contains(inside));
    }
    if exposure.shared_namespaces.is_none() {
        exposure.shared_namespaces = namespaces_asked_for(target, cluster);
    }
    exposure
}

/// For a host that is out of sight. None unless the settings decide them.
fn namespaces_asked_for(target: &Target, cluster: Option<&ClusterView>) -> Option<Names> {
    let mut names = Names::new();
    for (name, key, field) in NAMESPACES {
        let by_key = |key| target.posture.value(key).map(|mode| mode.as_text() == Some("host"));
        let is_the_hosts = match (&target.config.sandbox, cluster) {
            // The pod that ran has what its keys, its template and admission have given it.
            (_, Some(cluster)) => cluster.pod["spec"][field] == true,
            (SandboxKind::Pod(pod), None) => {
                let in_template = pod.pod_template.iter().any(|it| it["spec"][field] == true);
                by_key(if name == "uts" { "network" } else { key }).unwrap_or(in_template)
            }
            (SandboxKind::Container(_), None) => by_key(key) == Some(true),
            _ => return None,
        };
        if is_the_hosts {
            names.insert(name.into());
        }
    }
    Some(names)
}
