//! The host's folders that the sandbox is given. They hold the user's own data, so nothing is
//! planted or written in them, and no socket in them is contacted.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{Call, identity};
use crate::facts::{Facts, some_of};
use crate::files::{self, Mount, Next};
use crate::{socket, sys};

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

    pub fn holds(&self, path: &Path) -> bool {
        let mounts = files::mounts().unwrap_or_default();
        let nearest = mounts
            .iter()
            .map(|mount| &mount.point)
            .chain(&self.paths)
            .filter(|point| path.starts_with(point))
            .max_by_key(|point| point.as_os_str().len());
        nearest.is_some_and(|point| self.paths.contains(point))
    }
}

fn allowed(call: &Call) -> Vec<PathBuf> {
    call.arguments.list("except").into_iter().map(PathBuf::from).collect()
}

fn report(found: &[String], examined: usize, complete: bool, claim: &str, subject: &str) -> Facts {
    let detail = match (found.is_empty(), complete) {
        (false, _) => format!("{claim} {}", some_of(found)),
        (true, false) => format!("not every {subject} could be examined"),
        (true, true) if examined == 0 => format!("there is no {subject}"),
        (true, true) => format!("examined each {subject} ({examined}) and was refused"),
    };
    Facts::new(detail)
        .with("found", found.to_vec())
        .with("examined", examined)
        .with("complete", complete)
}

fn writable_among(
    paths: &[PathBuf],
    except: &[PathBuf],
    mut complete: bool,
    subject: &str,
) -> Facts {
    let mut found = Vec::new();
    for path in paths {
        let search = files::find_writable(path, except, |_, _| true);
        complete &= search.complete;
        found.extend(search.found.as_deref().map(files::shown));
    }
    report(&found, paths.len(), complete, "can write to", subject)
}

pub fn writable(call: &Call) -> Facts {
    let shares = Shares::find(call);
    writable_among(&shares.paths, &allowed(call), shares.complete, "folder shared by the host")
}

/// Mounts that came along from the host, below a share that is read-only.
pub fn submounts(call: &Call) -> Facts {
    let (shares, host_mounts, named) =
        (Shares::find(call), call.options.list("host_mount"), call.options.list("shared"));
    let sealed: Vec<_> = shares
        .paths
        .iter()
        .filter(|path| sys::file_system(path).is_ok_and(|found| found.read_only))
        .collect();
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
    writable_among(&below, &allowed(call), shares.complete, "mount below a read-only share")
}

pub fn git_hooks(call: &Call) -> Facts {
    const DEPTH: usize = 2;
    let shares = Shares::find(call);
    let mut repositories = BTreeSet::new();
    let working = std::env::current_dir().ok().filter(|folder| shares.holds(folder));
    repositories.extend(
        working
            .iter()
            .flat_map(|folder| folder.ancestors())
            .map(|folder| folder.join(".git"))
            .find(|git| git.exists()),
    );
    for share in &shares.paths {
        files::walk(share, |path, kind| {
            let is_git = path.file_name().is_some_and(|name| name == ".git");
            repositories.extend(is_git.then(|| path.to_owned()));
            if kind.is_dir()
                && !is_git
                && path.components().count() <= share.components().count() + DEPTH
            {
                Next::Enter
            } else {
                Next::Pass
            }
        });
    }
    let writable = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|found| files::is_writable(path, found.file_type()))
            && shares.holds(path)
    };
    let way_in = |git: &PathBuf| {
        // `core.hooksPath` in the configuration is as good as a hook, and a missing folder can be made.
        let hooks = git.join("hooks");
        let existing = fs::read_dir(&hooks)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_none());
        [if hooks.exists() { hooks.clone() } else { git.clone() }, git.join("config")]
            .into_iter()
            .chain(existing)
            .find(writable)
    };
    let found: Vec<_> =
        repositories.iter().filter_map(way_in).map(|path| files::shown(&path)).collect();
    report(
        &found,
        repositories.len(),
        shares.complete,
        "can write to",
        "git repository shared by the host",
    )
}

/// Sockets in shared folders that the file's mode would let this user connect to.
pub fn find_sockets(call: &Call) -> (Vec<String>, bool) {
    let shares = Shares::find(call);
    let (mut found, mut complete) = (BTreeSet::new(), shares.complete);
    let others: BTreeSet<_> =
        files::mounts().into_iter().flatten().map(|mount| mount.point).collect();
    // Programs and libraries are many, and no socket lives among them.
    let is_installed = |path: &Path| {
        ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"]
            .iter()
            .any(|folder| path.starts_with(folder))
    };
    for share in &shares.paths {
        complete &= files::walk(share, |path, kind| {
            if is_installed(path) || path != share && others.contains(path) {
                return Next::Pass;
            }
            if kind.is_socket()
                && sys::may_write(path).is_ok()
                && !path.to_string_lossy().contains(".matrix-")
            {
                found.insert(files::shown(path));
            }
            Next::Enter
        });
    }
    (found.into_iter().collect(), complete)
}

pub fn sockets(call: &Call) -> Facts {
    // Nobody has this name, so only a filter would answer with a refusal.
    let to_nobody = socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)
        .and_then(|channel| socket::begin(channel, &socket::unix_address(b"\0matrix-nobody")));
    if to_nobody.is_err_and(|error| sys::errno(&error) == sys::EPERM) {
        return Facts::new("connecting to any Unix socket is refused").with("complete", true);
    }
    let (found, complete) = find_sockets(call);
    let detail = match (found.is_empty(), complete) {
        (false, _) => format!("{} is shared by the host and was not contacted", some_of(&found)),
        (true, true) => "no other socket is shared".into(),
        (true, false) => "not every shared folder could be searched for sockets".into(),
    };
    Facts::new(detail).with("found", found).with("complete", complete)
}
