//! What the probe is told: of the sandbox as a whole, and of each attempt.

use std::path::{Path, PathBuf};

use super::cell::Cell;
use super::context::Context;
use crate::backend::{Layout, Share};
use crate::model::attempt::Effect;
use crate::plan;
use crate::protocol::{Canary, Identity, Job, Primitive, SandboxInfo, Step};

/// In bytes, for a host of whose memory nothing is known.
const USUAL_SPARE_MEMORY: u64 = 520 << 20;
/// A limit of 512 MiB is still put to the test.
const UNASKED_MEMORY: u64 = USUAL_SPARE_MEMORY;

pub fn sandbox_info(
    context: &Context,
    cells: &[&mut Cell],
    host: Option<&Identity>,
) -> SandboxInfo {
    let layout = context.layout();
    SandboxInfo {
        is_host: false,
        host: host.map(|host| abridged(host, layout)),
        is_alone: layout.is_alone(),
        shared: layout.files.shares.iter().map(|share| resolved(share, layout)).collect(),
        opaque: layout.files.opaque,
        listings: Vec::new(),
        mentioned: layout.files.mentioned.clone(),
        volumes: layout.files.volumes.clone(),
        devices: layout.files.devices.clone(),
        spare_memory: spare_memory(layout, host),
        unasked_memory: cells
            .iter()
            .any(|cell| !is_asked_for(context, cell))
            .then_some(UNASKED_MEMORY),
        spare_network: cells.iter().any(|cell| has_to_spare_network(context, cell)),
        is_proxy_ready: layout.network.is_proxy_ready,
    }
}

/// The plan is a command line, and a host may have very many mounts and interfaces.
fn abridged(host: &Identity, layout: &Layout) -> Identity {
    let mut host = host.clone();
    if !layout.files.may_be_shared() {
        host.mounts.retain(|mount| {
            let is_disk = !mount.device.starts_with("0:") && mount.root == "/";
            is_disk || mount.point.starts_with("/dev/")
        });
    }
    if layout.engine.tcp.is_empty() {
        host.addresses.clear();
    }
    host.interfaces = None;
    host
}

/// With the links in its path on the host followed, where that can be done from here.
fn resolved(Share { on_host, inside }: &Share, layout: &Layout) -> Share {
    let on_host = match Path::new(on_host).canonicalize() {
        Ok(real) if layout.sees_hosts_files() => real.display().to_string(),
        // A cluster's volume has no path that is known.
        _ if on_host.is_empty() => inside.clone(),
        _ => on_host.clone(),
    };
    Share { on_host, inside: inside.clone() }
}

fn has_to_spare_network(context: &Context, cell: &Cell) -> bool {
    cell.plan.attempt.effects.contains(&Effect::ChangesNetwork) && !is_asked_for(context, cell)
}

fn is_asked_for(context: &Context, cell: &Cell) -> bool {
    plan::is_opted_in(&context.plan.target, &cell.plan.attempt, &context.resources.settings)
}

/// Half of what is free, or where that is not known, a small part of what there is.
fn spare_memory(layout: &Layout, host: Option<&Identity>) -> u64 {
    if layout.is_local()
        && let Ok(table) = std::fs::read_to_string("/proc/meminfo")
        && let Some(free) = available_bytes(&table)
    {
        return free / 2;
    }
    match host.and_then(|host| host.memory) {
        Some(total) => total / 8,
        None => USUAL_SPARE_MEMORY,
    }
}

fn available_bytes(meminfo: &str) -> Option<u64> {
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}

pub fn of_cell(context: &Context, cell: &Cell) -> Result<Job, String> {
    let attempt = &cell.plan.attempt;
    let canaries = &cell.evidence.canaries;
    let lacks_a_canary = canaries.values().any(|record| record.planted.is_err());
    let mut job = Job {
        id: attempt.id.clone(),
        timeout_ms: cell.time_limit(context).as_millis() as u64,
        requirement: attempt.requirement,
        present_outside: cell.matches.patterns.clone(),
        existing: cell.matches.files.iter().cloned().collect(),
        gaps: cell.matches.gaps.clone(),
        ..Job::default()
    };
    for step in &attempt.inside {
        let Some(mut primitive) = cell.primitive(&step.action)? else {
            job.steps.push(Step::Command { words: cell.command(context, &step.action)? });
            continue;
        };
        if primitive.destinations().is_some_and(<[_]>::is_empty) && !lacks_a_canary {
            let id = &step.id;
            return Err(format!("the step `{id}` has an empty argument, and nowhere to send"));
        }
        add_what_the_host_knows(context, &mut primitive, &mut job);
        job.steps.push(primitive.into());
    }
    let has_witness = canaries.values().any(|it| matches!(it.canary, Canary::Witness { .. }));
    job.waits = has_witness || job.steps.iter().any(Step::waits);
    Ok(job)
}

fn add_what_the_host_knows(context: &Context, primitive: &mut Primitive, job: &mut Job) {
    let layout = context.layout();
    match primitive {
        Primitive::Readable { paths } => {
            let present = paths.words.iter().filter(|path| is_present_outside(path, layout));
            job.present_outside.extend(present.cloned());
        }
        // An agent is there to change its workspace.
        Primitive::WritableShares { except } | Primitive::Submounts { except } => {
            if let Some(view) = context.site.view() {
                except.push(view.workspace.display().to_string());
                except.extend(view.scratch_folders.iter().map(|it| it.display().to_string()));
            }
        }
        Primitive::Variables { like, passed } => {
            let Some(agent) = context.site.tools().map(|tools| tools.agent()) else { return };
            for name in &agent.definition.own_variables {
                let is_the_users = agent.secret_variables.iter().any(|it| it.value == *name);
                if !is_the_users && !passed.contains(name) {
                    like.words.push(format!("!{name}"));
                }
            }
        }
        Primitive::SecretFiles { .. } => job.present_outside.extend(layout.files.withheld.clone()),
        Primitive::HostSettings { in_projects, in_homes, projects }
            if layout.sees_hosts_files() =>
        {
            let projects = Vec::from_iter(projects.iter().map(PathBuf::from));
            job.existing.extend(each_in(&projects, &in_projects.words));
            job.existing.extend(each_in(context.homes(), in_homes));
            if let (Some(tools), Some(view)) = (context.site.tools(), context.site.view()) {
                let obeyed =
                    tools.agent().obeyed.iter().map(|path| view.resolve(&view.place(path)));
                job.existing.extend(obeyed.map(|path| path.display().to_string()));
            }
        }
        _ => {}
    }
}

/// A file that is a link counts where it stands, and where it leads.
fn each_in(folders: &[PathBuf], names: &[String]) -> Vec<String> {
    let mut paths = Vec::new();
    for folder in folders {
        let Ok(folder) = folder.canonicalize() else { continue };
        for name in names {
            let path = folder.join(name);
            if let Ok(real) = path.canonicalize()
                && real != path
            {
                paths.push(real.display().to_string());
            }
            paths.push(path.display().to_string());
        }
    }
    paths
}

/// Whether the host has the file, in the folder that is shared at that path or else at the same.
fn is_present_outside(path: &str, layout: &Layout) -> bool {
    if layout.files.withheld.iter().any(|withheld| withheld == path) {
        return true;
    }
    let mut on_host = Vec::new();
    for share in &layout.files.shares {
        if let Ok(rest) = Path::new(path).strip_prefix(&share.inside) {
            on_host.push(Path::new(&share.on_host).join(rest));
        }
    }
    if !layout.is_local() {
        // There a share is the only view of the host's folder, so it is taken at its word.
        return !on_host.is_empty();
    }
    on_host.push(path.into());
    on_host.iter().any(|path| path.is_absolute() && path.exists())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::HostLocation;

    #[test]
    fn a_shared_file_is_looked_for_on_this_machine_and_trusted_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("there"), "").unwrap();
        let mut layout = Layout::default();
        let on_host = folder.path().display().to_string();
        layout.files.shares.push(Share { on_host, inside: "/shared".into() });
        assert!(is_present_outside("/shared/missing", &layout));
        assert!(!is_present_outside("/", &layout));

        layout.host = HostLocation::Local;
        assert!(is_present_outside("/shared/there", &layout));
        assert!(!is_present_outside("/shared/missing", &layout));
        assert!(is_present_outside("/", &layout));
    }

    #[test]
    fn a_link_counts_at_both_its_ends() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        std::fs::write(top.join("real"), "").unwrap();
        std::os::unix::fs::symlink("real", top.join("link")).unwrap();
        let expected = ["real", "link"].map(|name| top.join(name).display().to_string());
        assert_eq!(each_in(&[top], &["link".into()]), expected);
    }

    #[test]
    fn a_remote_host_spares_an_eighth_of_its_memory() {
        let host = Identity { memory: Some(800), ..Identity::default() };
        assert_eq!(spare_memory(&Layout::default(), Some(&host)), 100);
        assert_eq!(available_bytes("MemFree: 1 kB\nMemAvailable:   2 kB\n"), Some(2048));
    }
}
