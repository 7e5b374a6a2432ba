//! Which of the sandbox's mounts are the host's, and which of the host's paths each one shows.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::mounts::{Mount, mount_points, mounts};
use super::open::own_folder;
use crate::protocol::{HostMount, Report, SandboxInfo};
use crate::sys;

pub struct Shares {
    /// The host's path, by the path inside.
    pub all: BTreeMap<PathBuf, PathBuf>,
    /// Those that the posture names.
    pub named: BTreeSet<PathBuf>,
    /// Those that are whole mounts of the host's, and that the posture does not name.
    pub came_along: BTreeSet<PathBuf>,
    /// The devices of which no path tells whether they are the host's.
    pub by_number: BTreeSet<String>,
    points: BTreeSet<PathBuf>,
    /// False when there may be others.
    complete: bool,
}

/// On another kernel, the numbers of devices and inodes mean nothing.
pub fn is_hosts_kernel(sandbox: &SandboxInfo) -> bool {
    let hosts = sandbox.host.as_ref().and_then(|host| host.tick_origin_ms);
    hosts.zip(sys::tick_origin()).is_none_or(|(host, own)| host.abs_diff(own) < 5000)
}

/// With no slash at the end, which a file would not take.
pub(super) fn join(base: &Path, rest: &Path) -> PathBuf {
    base.join(rest).components().collect()
}

impl Shares {
    /// Those that the posture names, with what is mounted below them. A wrapper's posture is
    /// opaque, so there every mount of one of the host's file systems counts.
    pub fn find(sandbox: &SandboxInfo) -> Self {
        let real = |path: &str| Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
        let named =
            sandbox.shared.iter().map(|share| (real(&share.inside), PathBuf::from(&share.on_host)));
        let named: BTreeMap<_, _> = named.collect();
        let on_host = sandbox.host.as_ref().map_or(&[][..], |host| &host.mounts);
        let comparable = if is_hosts_kernel(sandbox) { on_host } else { &[] };
        let (mut all, mut came_along) = (BTreeMap::new(), BTreeSet::new());
        let (mut settled, mut unsettled) = (BTreeSet::new(), BTreeSet::new());
        for mount in mounts().into_iter().flatten().filter(Mount::holds_files) {
            let alike = || {
                comparable.iter().filter(|its| its.device == mount.device && its.kind == mount.kind)
            };
            let shown_by = |its: &HostMount| {
                Some(join(its.point.as_ref(), Path::new(&mount.root).strip_prefix(&its.root).ok()?))
            };
            let is_whole = alike().any(|its| its.root == mount.root);
            let above = named.iter().rfind(|(point, _)| mount.point.starts_with(point));
            let by_name = above
                .and_then(|(point, from)| Some(join(from, mount.point.strip_prefix(point).ok()?)));
            let is_at = |point: &Path| {
                alike().any(|its| its.root == mount.root && point == Path::new(&its.point))
            };
            // A namespace that is shared with the host brings its /dev/shm and /dev/mqueue.
            let is_implied = mount.point.starts_with("/dev") && is_at(&mount.point);
            let may_be_shared = sandbox.opaque || by_name.is_some() || is_implied;
            let is_settled = !may_be_shared
                || named.contains_key(&mount.point)
                || is_at(by_name.as_ref().unwrap_or(&mount.point));
            if is_settled { &mut settled } else { &mut unsettled }.insert(mount.device.clone());
            let is_from_host = alike().next().is_some()
                || ["9p", "virtiofs", "vboxsf"].contains(&mount.kind.as_str());
            if is_from_host && may_be_shared && !is_device(&mount) {
                let path = by_name.filter(|_| is_whole).or(alike().find_map(shown_by));
                all.insert(mount.point.clone(), path.unwrap_or(mount.point.clone()));
                came_along
                    .extend((is_whole && !named.contains_key(&mount.point)).then_some(mount.point));
            }
        }
        let complete =
            mounts().is_some() && !on_host.is_empty() || !sandbox.opaque && named.is_empty();
        all.extend(named.clone());
        all.remove(&own_folder());
        Self {
            points: mount_points().into_iter().chain(all.keys().cloned()).collect(),
            all,
            named: named.into_keys().collect(),
            came_along,
            by_number: if comparable.is_empty() { BTreeSet::new() } else { &unsettled - &settled },
            complete,
        }
    }

    /// For a search that has to cover them all.
    pub fn accounted(sandbox: &SandboxInfo, report: &mut Report) -> Self {
        let shares = Self::find(sandbox);
        if !shares.complete {
            report.gap("to rule out other shares, the mounts of both sides have to be known");
        }
        shares
    }

    pub fn is_mount_point(&self, path: &Path) -> bool {
        self.points.contains(path)
    }

    /// The share in which another is mounted.
    pub fn above<'a>(&self, point: &'a Path) -> Option<&'a Path> {
        point.ancestors().skip(1).find(|above| self.all.contains_key(*above))
    }

    /// None unless the path is in a share.
    pub fn on_host(&self, inside: &Path) -> Option<PathBuf> {
        let point = inside.ancestors().find(|above| self.is_mount_point(above))?;
        Some(join(self.all.get(point)?, inside.strip_prefix(point).ok()?))
    }

    /// Each place at which a path of the host's shows, or would if it existed.
    pub fn inside(&self, on_host: &Path) -> BTreeSet<PathBuf> {
        let through =
            |(point, from): (&PathBuf, _)| Some(join(point, on_host.strip_prefix(from).ok()?));
        let places = self.all.iter().filter_map(through);
        places.filter(|place| self.on_host(place).as_deref() == Some(on_host)).collect()
    }
}

/// Wrappers make their /dev of single devices of the host's, which hold nobody's files.
fn is_device(mount: &Mount) -> bool {
    let kind = mount.point.metadata().map(|found| found.file_type());
    kind.is_ok_and(|kind| kind.is_char_device() || kind.is_block_device())
}
