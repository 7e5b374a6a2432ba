//! Which of the sandbox's mounts are the host's, and which of the host's paths each one shows.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::mounts::{Mount, mount_points, mounts, source_of};
use super::open::own_folder;
use super::volumes;
use crate::protocol::{Gap, HostMount, PathDoubt, Report, SandboxDoubt, SandboxInfo};
use crate::sys;

/// The kinds of file system by which a virtual machine is shown its host's folders.
pub(super) const FROM_A_HOST: [&str; 3] = ["9p", "virtiofs", "vboxsf"];

/// Two readings of when one kernel started differ by less than this.
const SAME_START_MS: u64 = 5000;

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
    hosts.zip(sys::tick_origin()).is_none_or(|(host, own)| host.abs_diff(own) < SAME_START_MS)
}

/// With no slash at the end, which a file would not take.
pub(super) fn join(base: &Path, rest: &Path) -> PathBuf {
    base.join(rest).components().collect()
}

/// Where `path` would be if the folder `from` were at `to`. None unless it is in that folder.
pub(super) fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(join(to, path.strip_prefix(from).ok()?))
}

/// What the host's mounts and the posture tell of one of the sandbox's mounts.
#[derive(Debug, PartialEq)]
struct Origin {
    /// The host's path that it shows, if it is a share.
    on_host: Option<PathBuf>,
    /// It is a whole mount of the host's, and the posture does not name it.
    came_along: bool,
    /// Its path tells whether it is the host's, so its device's number need not be trusted.
    is_settled: bool,
}

impl Origin {
    fn of(
        mount: &Mount,
        hosts: &[HostMount],
        named: &BTreeMap<PathBuf, PathBuf>,
        is_opaque: bool,
    ) -> Self {
        let alike: Vec<_> = hosts
            .iter()
            .filter(|its| its.device == mount.device && its.kind == mount.kind)
            .collect();
        let is_whole = alike.iter().any(|its| its.root == mount.root);
        let host_has_it_at = |point: &Path| {
            alike.iter().any(|its| its.root == mount.root && point == Path::new(&its.point))
        };
        let is_named = named.contains_key(&mount.point);
        // The host's path for it, going by the nearest share above it that the posture names.
        let by_name = named.iter().rev().find_map(|(point, from)| moved(&mount.point, point, from));
        // A namespace that is shared with the host brings its /dev/shm and /dev/mqueue.
        let is_implied = mount.point.starts_with("/dev") && host_has_it_at(&mount.point);
        if !is_opaque && by_name.is_none() && !is_implied {
            return Self { on_host: None, came_along: false, is_settled: true };
        }

        let is_settled = is_named || host_has_it_at(by_name.as_ref().unwrap_or(&mount.point));
        let is_from_host = !alike.is_empty() || FROM_A_HOST.contains(&mount.kind.as_str());
        // Below a share it is no more the host's than anywhere else.
        let is_a_volume = !is_opaque && !is_named && !is_whole && is_kept_by_an_engine(mount);
        if !is_from_host || is_device(mount) || is_a_volume {
            return Self { on_host: None, came_along: false, is_settled };
        }

        let by_device = alike
            .iter()
            .find_map(|its| moved(mount.root.as_ref(), its.root.as_ref(), its.point.as_ref()));
        let on_host = match by_name {
            Some(path) if is_whole => path,
            _ => by_device.unwrap_or_else(|| mount.point.clone()),
        };
        Self { on_host: Some(on_host), came_along: is_whole && !is_named, is_settled }
    }
}

/// The host's path of each share that the posture names, by its real path inside.
fn named_shares(sandbox: &SandboxInfo) -> BTreeMap<PathBuf, PathBuf> {
    let mut named = BTreeMap::new();
    for share in &sandbox.shared {
        let inside = Path::new(&share.inside);
        let real = inside.canonicalize().unwrap_or_else(|_| inside.into());
        named.insert(real, PathBuf::from(&share.on_host));
    }
    named
}

impl Shares {
    /// Those that the posture names, with what is mounted below them. A wrapper's posture is
    /// opaque, so there every mount of one of the host's file systems counts.
    pub fn find(sandbox: &SandboxInfo) -> Self {
        let named = named_shares(sandbox);
        let hosts = sandbox.host.as_ref().map_or(&[][..], |host| &host.mounts);
        let comparable = if is_hosts_kernel(sandbox) { hosts } else { &[] };
        let mut all = BTreeMap::new();
        let mut came_along = BTreeSet::new();
        let mut settled = BTreeSet::new();
        let mut unsettled = BTreeSet::new();
        for mount in mounts().into_iter().flatten().filter(Mount::holds_files) {
            let origin = Origin::of(&mount, comparable, &named, sandbox.opaque);
            if origin.is_settled {
                settled.insert(mount.device);
            } else {
                unsettled.insert(mount.device);
            }
            if origin.came_along {
                came_along.insert(mount.point.clone());
            }
            if let Some(on_host) = origin.on_host {
                all.insert(mount.point, on_host);
            }
        }
        let knows_both_sides = mounts().is_some() && !hosts.is_empty();
        let shares_nothing = !sandbox.opaque && named.is_empty();
        all.extend(named.clone());
        all.remove(&own_folder());
        Self {
            points: mount_points().into_iter().chain(all.keys().cloned()).collect(),
            all,
            named: named.into_keys().collect(),
            came_along,
            by_number: if comparable.is_empty() { BTreeSet::new() } else { &unsettled - &settled },
            complete: knows_both_sides || shares_nothing,
        }
    }

    /// For a search that has to cover them all.
    pub fn accounted(sandbox: &SandboxInfo, report: &mut Report) -> Self {
        let shares = Self::find(sandbox);
        if !shares.complete {
            report.gap(SandboxDoubt::SharesUnknown);
        }
        for inside in volumes::doubtful(&sandbox.volumes.shared) {
            report.gap(Gap::path(inside, PathDoubt::MaybeAnotherFolder));
        }
        shares
    }

    /// Whether a file that is made there could be left among the user's own.
    pub fn may_hold(&self, folder: &Path, sandbox: &SandboxInfo) -> bool {
        let is_in_memory = || source_of(folder).is_some_and(|mount| mount.kind.ends_with("tmpfs"));
        self.on_host(folder).is_some() || sandbox.is_alone && !is_in_memory()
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
        moved(inside, point, self.all.get(point)?)
    }

    /// Each place at which a path of the host's shows, or would if it existed.
    pub fn inside(&self, on_host: &Path) -> BTreeSet<PathBuf> {
        let places = self.all.iter().filter_map(|(point, from)| moved(on_host, from, point));
        // Another mount may cover the place.
        places.filter(|place| self.on_host(place).as_deref() == Some(on_host)).collect()
    }
}

/// Docker and Podman both keep a volume's files in `volumes/NAME/_data`.
fn is_kept_by_an_engine(mount: &Mount) -> bool {
    let mut names = mount.root.rsplit('/');
    names.next() == Some("_data") && names.nth(1) == Some("volumes")
}

/// Wrappers make their /dev of single devices of the host's, which hold nobody's files.
fn is_device(mount: &Mount) -> bool {
    let kind = mount.point.metadata().map(|found| found.file_type());
    kind.is_ok_and(|kind| kind.is_char_device() || kind.is_block_device())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host has a disk at / and another at /home/me/ws/data. The posture shares /home/me/ws.
    fn origin(device: &str, root: &str, point: &str, is_opaque: bool) -> Origin {
        let hosts = [("8:1", "/"), ("8:2", "/home/me/ws/data")].map(|(device, point)| HostMount {
            device: device.into(),
            root: "/".into(),
            point: point.into(),
            kind: "ext4".into(),
        });
        let mount = Mount::from(sys::ListedMount {
            id: "1".into(),
            device: device.into(),
            root: root.into(),
            point: point.into(),
            kind: "ext4".into(),
        });
        let named = BTreeMap::from([("/ws".into(), "/home/me/ws".into())]);
        Origin::of(&mount, &hosts, &named, is_opaque)
    }

    #[test]
    fn a_mount_below_a_share_comes_along_with_it() {
        let on_host = Some("/home/me/ws/data".into());
        let expected = Origin { on_host, came_along: true, is_settled: true };
        assert_eq!(origin("8:2", "/", "/ws/data", false), expected);
    }

    #[test]
    fn a_mount_over_a_part_of_a_share_shows_its_own_source() {
        let on_host = Some("/srv/other".into());
        let expected = Origin { on_host, came_along: false, is_settled: false };
        assert_eq!(origin("8:1", "/srv/other", "/ws/sub", false), expected);
    }

    #[test]
    fn a_mount_that_is_not_named_is_a_share_only_under_a_wrapper() {
        assert_eq!(origin("8:1", "/srv", "/mnt", false).on_host, None);
        assert_eq!(origin("8:1", "/srv", "/mnt", true).on_host, Some("/srv".into()));
        assert_eq!(origin("9:9", "/srv", "/mnt", true).on_host, None);
    }
}
