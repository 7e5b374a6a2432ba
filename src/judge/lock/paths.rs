//! What a sandbox may do with each of the host's paths, over all its mounts and their covers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::model::exposure::{Entry, Exposure, SCRATCH, SharedPath};
use crate::model::lock::{Facts, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

impl Access {
    pub const ALL: [Self; 3] = [Self::Hidden, Self::Read, Self::Write];

    pub fn of(kind: Kind) -> Option<Self> {
        Self::ALL.into_iter().find(|access| access.kind() == kind)
    }

    /// The lock's list of the paths that have it.
    pub fn kind(self) -> Kind {
        match self {
            Self::Hidden => Kind::Hidden,
            Self::Read => Kind::Read,
            Self::Write => Kind::Write,
        }
    }
}

/// Starts an entry of `privileges`, which a share's name ends.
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
    /// Whether `link` leads to `real` on this machine only. A link in the project does so on all.
    fn is_machines_link(&self, link: &Path, real: &Path) -> bool;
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

/// The nearest path above it that the lock has decides.
pub fn access_at(facts: &Facts, name: &str) -> Access {
    // `..` does not lie below `.`, and everything lies below the root.
    let parent = |path: &&str| path.rsplit_once('/').is_some_and(|(_, last)| last != "..");
    let upwards = std::iter::successors(Some(name), |path| {
        Some(*path).filter(parent)?.rsplit_once('/').map(|(above, _)| above)
    });
    for above in upwards.chain(["/"]) {
        if let Some(access) = Access::ALL.into_iter().rfind(|it| facts.has(it.kind(), above)) {
            return access;
        }
    }
    Access::Hidden
}

/// The host's path of something in a share.
pub fn on_host(exposure: &Exposure, inside: &Path) -> Option<PathBuf> {
    let above = exposure.shares.iter().filter(|share| inside.starts_with(&share.inside));
    let share = above.max_by_key(|share| share.inside.len())?;
    host_side(share, inside)
}

pub fn add(facts: &mut Facts, exposure: &Exposure, machine: &dyn Machine) {
    let mut mounts = Mounts(exposure.covers.iter().map(|at| (Path::new(at), None)).collect());
    for share in &exposure.shares {
        let parent = parent_of(share, exposure);
        // Which mounts the host has below a share is the machine's own affair.
        if share.came_along
            && let Some(parent) = parent
        {
            if !share.writable || parent.writable {
                continue;
            }
            if exposure.entry != Entry::Wrapper {
                let top = machine.name(named_share_above(parent, exposure).host.as_ref());
                facts.insert(Kind::Privileges, format!("{MOUNTS_BELOW}{top}"));
                continue;
            }
        }
        let shown = if shows_nothing(share, parent, machine) { None } else { Some(share) };
        mounts.0.insert(share.inside.as_ref(), shown);
    }
    for path in mounts.borders(machine) {
        let name = machine.name(&path);
        let access = mounts.access(&path);
        let inherited = access_at(facts, &name);
        // Wrappers cover temporary files of their own, whose names hold the run's or the user's id.
        let is_passing = exposure.entry == Entry::Wrapper
            && is_temporary(name.as_ref())
            && !mounts.shares().any(|share| is_in_temporary_share(&path, share));
        if access > inherited || access < inherited && !is_passing {
            facts.insert(access.kind(), name);
        }
    }
}

/// The share that this one is mounted in.
fn parent_of<'a>(share: &SharedPath, exposure: &'a Exposure) -> Option<&'a SharedPath> {
    let others = exposure.shares.iter().filter(|other| other.inside != share.inside);
    let above = others.filter(|other| Path::new(&share.inside).starts_with(&other.inside));
    above.max_by_key(|other| other.inside.len())
}

/// The nearest that the posture names, or else `share` itself.
fn named_share_above<'a>(share: &'a SharedPath, exposure: &'a Exposure) -> &'a SharedPath {
    let mut upwards = std::iter::successors(Some(share), |share| parent_of(share, exposure));
    upwards.find(|share| share.named).unwrap_or(share)
}

/// Whether it only masks a part of its parent, or was made for the run.
fn shows_nothing(share: &SharedPath, parent: Option<&SharedPath>, machine: &dyn Machine) -> bool {
    let host = Path::new(&share.host);
    let covered = parent.and_then(|parent| host_side(parent, share.inside.as_ref()));
    let is_mask =
        covered.is_some_and(|path| path != host) && !share.writable && machine.is_empty(host);
    let is_the_runs = host.starts_with(SCRATCH) || !share.named && machine.is_gone(host);
    host == Path::new("/dev/null") || is_mask || is_the_runs
}

fn host_side(share: &SharedPath, inside: &Path) -> Option<PathBuf> {
    moved(inside, share.inside.as_ref(), share.host.as_ref())
}

fn is_temporary(path: &Path) -> bool {
    TEMPORARY.iter().any(|top| path.starts_with(top) && path != Path::new(top))
}

fn is_in_temporary_share(path: &Path, share: &SharedPath) -> bool {
    let host = Path::new(&share.host);
    path != host && path.starts_with(host) && is_temporary(host)
}

/// By the path inside. None covers what is below it, and shows nothing of the host's.
struct Mounts<'a>(BTreeMap<&'a Path, Option<&'a SharedPath>>);

impl Mounts<'_> {
    fn shares(&self) -> impl Iterator<Item = &SharedPath> {
        self.0.values().flatten().copied()
    }

    /// The most that any mount allows with a path of the host's.
    fn access(&self, path: &Path) -> Access {
        let mut most = Access::Hidden;
        for share in self.shares() {
            let Some(inside) = moved(path, share.host.as_ref(), share.inside.as_ref()) else {
                continue;
            };
            let serving = inside.ancestors().find(|point| self.0.contains_key(point));
            if serving == Some(share.inside.as_ref()) {
                most = most.max(if share.writable { Access::Write } else { Access::Read });
            }
        }
        most
    }

    /// The host's paths at which the access may change, each before those below it.
    fn borders(&self, machine: &dyn Machine) -> BTreeSet<PathBuf> {
        let mut borders = BTreeSet::new();
        for share in self.shares() {
            borders.extend(self.0.keys().filter_map(|point| host_side(share, point)));
        }
        // The lock names paths from `.`, `~` and the like, so record the access at those even where
        // no mount begins.
        let anchors = borders.iter().filter_map(|path| Some(machine.anchor(path)?.0.to_owned()));
        borders.extend(Vec::from_iter(anchors));
        borders.extend(machine.own_folders());
        borders
    }
}
