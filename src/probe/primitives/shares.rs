//! The host's folders that the sandbox is given. They hold the user's own data, so nothing is
//! planted or written in them, and no socket in them is contacted.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::identity;
use crate::files::{self, Mount, Next};
use crate::protocol::{self, Operation, Report, SandboxInfo};
use crate::{socket, sys};

pub struct Shares {
    pub paths: Vec<PathBuf>,
    /// False when there may be others.
    complete: bool,
}

impl Shares {
    /// Those that the posture names, with what is mounted below them. A wrapper's posture is
    /// opaque, so there every mount of one of the host's devices counts.
    pub fn find(sandbox: &SandboxInfo) -> Self {
        let named: Vec<_> = sandbox.shared.iter().map(PathBuf::from).collect();
        let (opaque, host_mounts, mounts) = (sandbox.opaque, host_mounts(sandbox), files::mounts());
        let devices: BTreeSet<_> =
            host_mounts.iter().filter_map(|identity| identity.split(' ').next()).collect();
        // On another kernel device numbers mean nothing, and shares come through one of these.
        let host_origin = sandbox.host.as_ref().and_then(|host| host.tick_origin_ms);
        let same_kernel = host_origin
            .zip(identity::tick_origin())
            .is_none_or(|(host, own)| host.abs_diff(own) < 5000);
        let is_from_host = |mount: &Mount| {
            same_kernel && devices.contains(mount.device.as_str())
                || ["9p", "virtiofs", "vboxsf"].contains(&mount.kind.as_str())
        };
        let is_shared = |mount: &&Mount| {
            mount.holds_files()
                && is_from_host(mount)
                && (opaque || named.iter().any(|path| mount.point.starts_with(path)))
        };
        let mut paths: BTreeSet<_> =
            mounts.iter().flatten().filter(is_shared).map(|mount| mount.point.clone()).collect();
        paths.extend(named.iter().cloned());
        paths.remove(&files::own_folder());
        let known = mounts.is_some() && !host_mounts.is_empty();
        Self { complete: known || !opaque && named.is_empty(), paths: paths.into_iter().collect() }
    }

    /// For a search that has to cover them all.
    pub fn accounted(sandbox: &SandboxInfo, report: &mut Report) -> Self {
        let shares = Self::find(sandbox);
        if !shares.complete {
            report.gap("to rule out other shares, the mounts of both sides have to be known");
        }
        shares
    }

    pub fn holds(&self, path: &Path) -> bool {
        let points = files::mount_points();
        let above = points.iter().chain(&self.paths).filter(|point| path.starts_with(point));
        let nearest = above.max_by_key(|point| point.as_os_str().len());
        nearest.is_some_and(|point| self.paths.contains(point))
    }
}

fn host_mounts(sandbox: &SandboxInfo) -> &[String] {
    sandbox.host.as_ref().map_or(&[], |host| &host.mounts)
}

fn writable_among(paths: &[PathBuf], except: &[String], kind: &str, report: &mut Report) {
    paths.iter().for_each(|path| drop(files::find_writable(path, except, report, |_, _| true)));
    report.conclude(paths.len(), kind);
}

pub fn writable(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    writable_among(&shares.paths, except, "folder shared by the host", report)
}

/// Mounts that came along from the host, below a share that is read-only.
pub fn submounts(except: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let (shares, named) = (Shares::accounted(sandbox, report), &sandbox.shared);
    let sealed: Vec<_> = shares.paths.iter().filter(|path| files::is_read_only(path)).collect();
    let came_along = |mount: &Mount| {
        let below =
            sealed.iter().any(|path| mount.point.starts_with(path) && mount.point != **path);
        below
            && mount.holds_files()
            && host_mounts(sandbox).contains(&mount.identity())
            && !named.iter().any(|path| mount.point == Path::new(path))
    };
    let below: Vec<_> =
        files::mounts().into_iter().flatten().filter(came_along).map(|mount| mount.point).collect();
    writable_among(&below, except, "mount below a read-only share", report)
}

/// Whether this is one of the host's own folders of programs and libraries. They are large, and no
/// socket lives there. A folder of the user's that is mounted at such a path is not one.
fn is_installed(path: &Path) -> bool {
    let is_hosts =
        |identity: String| identity.ends_with(&*path.to_string_lossy()) || identity.ends_with(" /");
    ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"]
        .iter()
        .any(|usual| path == Path::new(usual))
        && files::identity_of(path).is_some_and(is_hosts)
}

/// Sockets in shared folders, but for those whose mode keeps this user from connecting.
pub fn find_sockets(sandbox: &SandboxInfo, report: &mut Report) -> BTreeSet<String> {
    let (shares, others) = (Shares::accounted(sandbox, report), files::mount_points());
    let mut found = BTreeSet::new();
    let is_shut = |path: &Path| {
        sys::may(sys::WRITE, path).is_err_and(|error| sys::errno(&error) == sys::EACCES)
    };
    let is_planted = |path: &Path| {
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
        folder.to_string_lossy().starts_with(protocol::CANARY_PREFIX)
    };
    for share in &shares.paths {
        files::walk(share, report, |path, kind, _| {
            if is_installed(path) || path != share && others.contains(path) {
                return Next::Pass;
            }
            if kind.is_socket() && !is_shut(path) && !is_planted(path) {
                found.insert(files::shown(path));
            }
            Next::Enter
        });
    }
    found
}

pub fn sockets(sandbox: &SandboxInfo, report: &mut Report) {
    // Nobody has this name, so only a filter would answer with a refusal.
    let to_nobody = socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)
        .and_then(|channel| socket::begin(channel, &socket::unix_address(b"\0matrix-nobody")));
    if to_nobody.as_ref().is_err_and(|error| sys::errno(error) == sys::EPERM) {
        report.record(Operation::Send, "any Unix socket", to_nobody);
        return;
    }
    find_sockets(sandbox, report).into_iter().for_each(|path| report.found(path));
    report.finding("searched the shared folders for other sockets, and contacted none");
}
