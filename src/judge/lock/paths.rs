//! What a sandbox may do with each of the host's paths, over all its mounts and their covers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::model::exposure::{Entry, Exposure, SCRATCH, SharedPath};
use crate::model::lock::{Facts, Kind};

/// In rising order of access.
pub const LEVELS: [Kind; 3] = [Kind::Hidden, Kind::Read, Kind::Write];

pub const MOUNTS_BELOW: &str = "volumes = writable mounts below ";
const TEMPORARY: [&str; 3] = ["/run", "/tmp", "/var/tmp"];

/// What has to be asked of the machine, once the run is over.
pub trait Machine {
    /// The nearest folder above `path` that has a name on every machine, and that name.
    fn anchor<'a>(&'a self, path: &Path) -> Option<(&'a Path, &'a str)>;
    /// The project's folder and the home folder, which every machine has.
    fn own_folders(&self) -> Vec<PathBuf>;
    fn is_gone(&self, path: &Path) -> bool;
    fn is_empty(&self, path: &Path) -> bool;
    /// Of a JSON file, however it is laid out.
    fn checksum(&self, path: &Path) -> Option<String>;

    fn name(&self, path: &Path) -> String {
        let named = self.anchor(path).and_then(|(folder, name)| moved(path, folder, name.as_ref()));
        named.as_deref().unwrap_or(path).display().to_string()
    }
}

/// Where `path` would be if the folder `from` were at `to`.
fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.join(path.strip_prefix(from).ok()?).components().collect())
}

/// An index into `LEVELS`.
pub fn level(facts: &Facts, name: &str) -> usize {
    let is_above = |above: &&str| {
        *above == "/"
            || Path::new(name).strip_prefix(above).is_ok_and(|rest| !rest.starts_with(".."))
    };
    let nearest = |(level, kind)| {
        Some((
            facts.list(kind).filter(is_above).map(|it| it.trim_end_matches('/').len()).max()?,
            level,
        ))
    };
    LEVELS.into_iter().enumerate().filter_map(nearest).max().map_or(0, |(_, level)| level)
}

/// The host's path of something in a share.
pub fn on_host(exposure: &Exposure, inside: &Path) -> Option<PathBuf> {
    let above = exposure.shares.iter().filter(|share| inside.starts_with(&share.inside));
    let share = above.max_by_key(|share| share.inside.len())?;
    moved(inside, share.inside.as_ref(), share.host.as_ref())
}

pub fn add(facts: &mut Facts, exposure: &Exposure, machine: &dyn Machine) {
    let above = |share: &SharedPath| {
        let is_above = |other: &&SharedPath| {
            other.inside != share.inside && Path::new(&share.inside).starts_with(&other.inside)
        };
        exposure.shares.iter().filter(is_above).max_by_key(|other| other.inside.len())
    };
    // By the path inside. None covers what is below it, and shows nothing of the host's.
    let mut mounts = BTreeMap::from_iter(exposure.covers.iter().map(|at| (Path::new(at), None)));
    for share in &exposure.shares {
        let (host, parent) = (Path::new(&share.host), above(share));
        // Which mounts the host has below a share is the machine's own affair.
        if share.came_along
            && let Some(parent) = parent
        {
            if !share.writable || parent.writable {
                continue;
            } else if exposure.entry != Entry::Wrapper {
                let top = std::iter::successors(Some(parent), |it| above(it)).find(|it| it.named);
                let name = machine.name(top.unwrap_or(parent).host.as_ref());
                facts.add(Kind::Privileges, [format!("{MOUNTS_BELOW}{name}")]);
                continue;
            }
        }
        let covered = parent
            .and_then(|it| moved(share.inside.as_ref(), it.inside.as_ref(), it.host.as_ref()));
        let is_mask =
            covered.is_some_and(|it| it != host) && !share.writable && machine.is_empty(host);
        let is_the_runs = host.starts_with(SCRATCH) || !share.named && machine.is_gone(host);
        let is_nothing = host == Path::new("/dev/null") || is_mask || is_the_runs;
        mounts.insert(share.inside.as_ref(), (!is_nothing).then_some(share));
    }
    let shares = || mounts.values().flatten();
    let access = |path: &Path| {
        let through = |share: &&SharedPath| {
            let inside = moved(path, share.host.as_ref(), share.inside.as_ref())?;
            let serving = inside.ancestors().find(|point| mounts.contains_key(point))?;
            (serving == Path::new(&share.inside)).then_some(1 + usize::from(share.writable))
        };
        shares().filter_map(through).max().unwrap_or_default()
    };
    let mut borders = BTreeSet::new();
    for share in shares() {
        let below = |point: &&Path| moved(point, share.inside.as_ref(), share.host.as_ref());
        borders.extend(mounts.keys().filter_map(below));
    }
    // What lies in these is named from them, so they have to say what holds around them.
    let anchors = borders.iter().filter_map(|path| Some(machine.anchor(path)?.0.to_owned()));
    borders.extend(Vec::from_iter(anchors.chain(machine.own_folders())));
    for path in borders {
        let (name, access) = (machine.name(&path), access(&path));
        // Wrappers cover temporary files of their own, whose names hold the run's or the user's id.
        let is_temporary =
            |it: &Path| TEMPORARY.iter().any(|top| it.starts_with(top) && it != Path::new(top));
        let in_own_share = |share: &&SharedPath| {
            let host = Path::new(&share.host);
            path != host && path.starts_with(host) && is_temporary(host)
        };
        let is_passing = exposure.entry == Entry::Wrapper
            && is_temporary(name.as_ref())
            && !shares().any(in_own_share);
        if access > level(facts, &name) || access < level(facts, &name) && !is_passing {
            facts.add(LEVELS[access], [name]);
        }
    }
}
