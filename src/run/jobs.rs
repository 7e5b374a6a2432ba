//! What the probe is told: of the sandbox as a whole, and of each attempt.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::cell::Cell;
use super::context::Context;
use crate::backend::{HostLocation, Layout, Share};
use crate::model::attempt::{Action, Effect};
use crate::plan;
use crate::protocol::{Crossings, Identity, Job, Listing, Primitive, SandboxInfo, Step};

pub fn sandbox_info(
    context: &Context,
    cells: &[&mut Cell],
    host: Option<&Identity>,
) -> SandboxInfo {
    let (layout, target) = (context.site.layout(), &context.plan.target);
    let is_spared = |cell: &&mut Cell| {
        cell.plan.attempt.effects.contains(&Effect::ChangesNetwork)
            && !plan::is_opted_in(target, &cell.plan.attempt, &context.resources.settings)
    };
    let mut host = host.cloned();
    // The plan is a command line, and a host may have very many mounts and interfaces.
    if let Some(host) = &mut host {
        host.mounts.retain(|mount| {
            let is_disk = !mount.device.starts_with("0:") && mount.root == "/";
            layout.has_shares() || is_disk || mount.point.starts_with("/dev/")
        });
        host.addresses.retain(|_| !layout.engine.tcp.is_empty());
        host.interfaces = None;
    }
    let as_it_is = |Share { on_host, inside }: &Share| {
        let real = Path::new(on_host).canonicalize().ok();
        let real = real.filter(|_| layout.sees_hosts_files());
        // A cluster's volume has no path that is known.
        let written = if on_host.is_empty() { inside } else { on_host };
        let on_host = real.map_or(written.clone(), |real| real.display().to_string());
        Share { on_host, inside: inside.clone() }
    };
    SandboxInfo {
        is_host: false,
        shared: layout.shares.iter().map(as_it_is).collect(),
        opaque: layout.opaque,
        listings: Vec::new(),
        devices: layout.devices.clone(),
        spare_memory: spare_memory(&layout.host, host.as_ref()),
        spare_network: cells.iter().any(is_spared),
        is_proxy_ready: context.agent().is_some(),
        host,
    }
}

/// Half of what is free, or where that is not known, a small part of what there is.
fn spare_memory(location: &HostLocation, host: Option<&Identity>) -> u64 {
    let free = || {
        let table = std::fs::read_to_string("/proc/meminfo").ok()?;
        let line = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        line.split_whitespace().next()?.parse::<u64>().ok().map(|kibibytes| kibibytes * 512)
    };
    let known = (*location == HostLocation::Local).then(free).flatten();
    known.or(host.and_then(|host| host.memory).map(|total| total / 8)).unwrap_or(520 << 20)
}

pub fn of_cell(context: &Context, cell: &Cell) -> Result<Job, String> {
    let (attempt, layout) = (&cell.plan.attempt, context.site.layout());
    let lacks_a_canary = cell.evidence.canaries.values().any(|record| record.planted.is_err());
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
        let Action::Primitive(kind, templates) = &step.action else {
            job.steps.push(Step::Command { words: cell.command(context, &step.action)? });
            continue;
        };
        let mut primitive = Primitive::parse(*kind, &cell.arguments(templates)?)?;
        if primitive.destinations().is_some_and(<[_]>::is_empty) && !lacks_a_canary {
            return Err(format!(
                "the step `{}` has an empty argument, and nowhere to send",
                step.id
            ));
        }
        match &mut primitive {
            Primitive::Readable { paths } => {
                let present = paths.words.iter().filter(|path| is_present_outside(path, layout));
                job.present_outside.extend(present.cloned());
            }
            // An agent is there to change its workspace.
            Primitive::WritableShares { except } | Primitive::Submounts { except } => {
                let own =
                    context.made_folders().into_iter().flat_map(|it| [&it.workspace, &it.tmp]);
                except.extend(own.map(|folder| folder.display().to_string()));
            }
            Primitive::SecretFiles { .. } => job.present_outside.extend(layout.withheld.clone()),
            Primitive::HostSettings { in_projects, in_homes, projects }
                if layout.sees_hosts_files() =>
            {
                let projects = Vec::from_iter(projects.iter().map(PathBuf::from));
                job.existing.extend(each_in(&projects, &in_projects.words));
                job.existing.extend(each_in(context.homes(), in_homes));
            }
            _ => {}
        }
        job.steps.push(primitive.into());
    }
    let has_witness = cell
        .evidence
        .canaries
        .values()
        .any(|record| matches!(record.canary, crate::protocol::Canary::Witness { .. }));
    job.waits = has_witness || job.steps.iter().any(Step::waits);
    Ok(job)
}

/// A file that is a link counts where it stands, and where it leads.
fn each_in(folders: &[PathBuf], names: &[String]) -> Vec<String> {
    let real = folders.iter().flat_map(|folder| folder.canonicalize());
    let paths = real.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    let both =
        paths.flat_map(|path| [path.canonicalize().ok().filter(|it| *it != path), Some(path)]);
    both.flatten().map(|path| path.display().to_string()).collect()
}

/// Whether the host has the file, in the folder that is shared at that path or else at the same.
fn is_present_outside(path: &String, layout: &Layout) -> bool {
    let through = |share: &Share| {
        Some(Path::new(&share.on_host).join(Path::new(path).strip_prefix(&share.inside).ok()?))
    };
    let mut shared = layout.shares.iter().filter_map(through);
    layout.withheld.contains(path)
        || match layout.host {
            HostLocation::Local => {
                shared.chain([path.into()]).any(|path| path.is_absolute() && path.exists())
            }
            // There a share is the only view of the host's folder, so it is taken at its word.
            HostLocation::Remote(_) => shared.next().is_some(),
        }
}

/// Lists on the host a shared folder whose mode lets somebody enter it and not list it.
pub fn listing(folder: &str, crossings: &Crossings) -> Option<Listing> {
    const MOST_NAMES: usize = 200;
    let shares = crossings.read_only.iter().chain(&crossings.writable);
    let above = shares.filter(|share| Path::new(folder).starts_with(&share.inside));
    let share = above.max_by_key(|share| share.inside.len())?;
    let on_host =
        Path::new(&share.on_host).join(Path::new(folder).strip_prefix(&share.inside).ok()?);
    let mode = on_host.metadata().ok()?.mode();
    let names = on_host.read_dir().ok()?.take(MOST_NAMES + 1);
    let names: Vec<_> =
        names.map(|entry| entry.ok()?.file_name().into_string().ok()).collect::<Option<_>>()?;
    let is_fit = mode & 0o111 & !(mode >> 2) != 0 && names.len() <= MOST_NAMES;
    is_fit.then(|| Listing { folder: folder.into(), names })
}
