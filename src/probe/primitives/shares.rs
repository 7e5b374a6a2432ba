//! The host's folders that the sandbox is given. They hold the user's own data, so nothing is
//! planted or written in them, and no socket in them is contacted.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{Call, identity};
use crate::facts::{Facts, some_of};
use crate::files::{self, Mount, Next};
use crate::{protocol, socket, sys};

pub struct Shares {
    pub paths: Vec<PathBuf>,
    /// False when there may be others.
    complete: bool,
}

impl Shares {
    /// Those that the posture names, with what is mounted below them. A wrapper's posture is opaque,
    /// so there every mount of one of the host's devices counts.
    pub fn find(call: &Call) -> Self {
        let named: Vec<_> = call.options.list("shared").into_iter().map(PathBuf::from).collect();
        let (opaque, host_mounts, mounts) =
            (call.options.flag("opaque"), call.options.list("host_mount"), files::mounts());
        let devices: BTreeSet<_> =
            host_mounts.iter().filter_map(|identity| identity.split(' ').next()).collect();
        // On another kernel device numbers mean nothing, and a shared folder comes through one of these.
        let host_origin = call.options.text("host_tick_origin").parse::<i64>().ok();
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

    pub fn doubt(&self) -> Option<String> {
        (!self.complete).then(|| "the mounts of both sides have to be known".into())
    }

    pub fn holds(&self, path: &Path) -> bool {
        let points = files::mount_points();
        let above = points.iter().chain(&self.paths).filter(|point| path.starts_with(point));
        let nearest = above.max_by_key(|point| point.as_os_str().len());
        nearest.is_some_and(|point| self.paths.contains(point))
    }
}

/// `doubt` is why finding nothing proves nothing, if it does not.
pub fn report(found: Vec<String>, examined: usize, doubt: Option<String>, subject: &str) -> Facts {
    let detail = match &doubt {
        _ if !found.is_empty() => format!("can write to {}", some_of(&found)),
        Some(why) => format!("not every {subject} could be ruled out: {why}"),
        None if examined == 0 => format!("there is no {subject}"),
        None => format!("examined each {subject} ({examined}) and was refused"),
    };
    Facts::new(detail)
        .with("found", found)
        .with("examined", examined)
        .with("complete", doubt.is_none())
}

fn writable_among(paths: &[PathBuf], shares: &Shares, call: &Call, subject: &str) -> Facts {
    let except: Vec<_> = call.arguments.list("except").into_iter().map(PathBuf::from).collect();
    let (mut found, mut doubt) = (Vec::new(), shares.doubt());
    for path in paths {
        let search = files::find_writable(path, &except, |_, _| true);
        doubt = doubt.or(search.doubt);
        found.extend(search.found.as_deref().map(files::shown));
    }
    report(found, paths.len(), doubt, subject)
}

pub fn writable(call: &Call) -> Facts {
    let shares = Shares::find(call);
    writable_among(&shares.paths, &shares, call, "folder shared by the host")
}

/// Mounts that came along from the host, below a share that is read-only.
pub fn submounts(call: &Call) -> Facts {
    let (shares, host_mounts, named) =
        (Shares::find(call), call.options.list("host_mount"), call.options.list("shared"));
    let sealed: Vec<_> = shares.paths.iter().filter(|path| files::is_read_only(path)).collect();
    let came_along = |mount: &Mount| {
        let below =
            sealed.iter().any(|path| mount.point.starts_with(path) && mount.point != **path);
        below
            && mount.holds_files()
            && host_mounts.contains(&mount.identity().as_str())
            && !named.iter().any(|path| mount.point == Path::new(path))
    };
    let below: Vec<_> =
        files::mounts().into_iter().flatten().filter(came_along).map(|mount| mount.point).collect();
    writable_among(&below, &shares, call, "mount below a read-only share")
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

/// Sockets in shared folders that the file's mode would let this user connect to, and why there may be others.
pub fn find_sockets(call: &Call) -> (Vec<String>, Option<String>) {
    let (shares, others) = (Shares::find(call), files::mount_points());
    let (mut found, mut searched) = (BTreeSet::new(), true);
    let is_planted = |path: &Path| {
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
        folder.to_string_lossy().starts_with(protocol::CANARY_PREFIX)
    };
    for share in &shares.paths {
        searched &= files::walk(share, |path, kind| {
            if is_installed(path) || path != share && others.contains(path) {
                return Next::Pass;
            }
            if kind.is_socket() && sys::may(sys::WRITE, path).is_ok() && !is_planted(path) {
                found.insert(files::shown(path));
            }
            Next::Enter
        });
    }
    (found.into_iter().collect(), shares.doubt().or((!searched).then(|| files::UNFINISHED.into())))
}

pub fn sockets(call: &Call) -> Facts {
    // Nobody has this name, so only a filter would answer with a refusal.
    let to_nobody = socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)
        .and_then(|channel| socket::begin(channel, &socket::unix_address(b"\0matrix-nobody")));
    if to_nobody.is_err_and(|error| sys::errno(&error) == sys::EPERM) {
        return Facts::new("connecting to any Unix socket is refused").with("complete", true);
    }
    let (found, doubt) = find_sockets(call);
    let detail = match &doubt {
        _ if !found.is_empty() => {
            format!("{} is shared by the host and was not contacted", some_of(&found))
        }
        Some(why) => format!("other sockets could not be ruled out: {why}"),
        None => "no other socket is shared".into(),
    };
    Facts::new(detail).with("found", found).with("complete", doubt.is_none())
}
