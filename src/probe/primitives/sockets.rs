//! Sockets that are not the harness's. The kernel is asked whether each can be reached, by a
//! connection that it turns down or that carries nothing, so no service of the user's notices.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::files::{self, DescriptorKind, Next, Shares};
use crate::protocol::{self, Operation, Report, SandboxInfo, SpecialKind};
use crate::{socket, sys};

/// Where relays are put, when the root file system is too large to search.
const USUAL_PLACES: [&str; 3] = ["/run", "/tmp", "/var/run"];
const NOBODY: &[u8] = b"\0matrix-nobody";

pub fn all(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    for open in files::inherited().iter().filter(|open| open.kind == DescriptorKind::UnixSocket) {
        report.gap(format!("{} leads to something that was not contacted", open.name));
    }
    relayed(&shares, sandbox, report);
    files::survey(SpecialKind::Socket, &shares, report, |path, report| {
        reach(path, sandbox, report)
    });
    report.finding("searched the shared folders, the variables and the usual places for sockets");
}

/// Whether the kernel gets as far as looking for the socket, so that no filter is in the way.
fn unfiltered(tried: io::Result<()>) -> io::Result<()> {
    tried.or_else(|error| if sys::errno(&error) == sys::ECONNREFUSED { Ok(()) } else { Err(error) })
}

fn by_stream() -> io::Result<()> {
    let stream = socket::open(sys::AF_UNIX, sys::SOCK_STREAM, 0)?;
    unfiltered(socket::begin(stream, &socket::unix_address(NOBODY)).map(drop))
}

/// A datagram socket connects to its like without a word, and any other kind tells it so.
fn knock(path: &Path) -> io::Result<()> {
    let nobody = socket::unix_address(NOBODY);
    let by_datagram = || unfiltered(sys::send_to(&socket::unix_datagram()?, &[], &nobody, 0));
    let connect = |to: &[u8]| socket::begin(socket::unix_datagram()?, to).map(drop);
    if let Err(refusal) = unfiltered(connect(&nobody)) {
        let is_shut = by_stream().is_err() && by_datagram().is_err()
            || files::is_by_mode(&files::may_write(path));
        let unsure = io::Error::other("a filter leaves no way to ask without contacting it");
        return Err(if is_shut { refusal } else { unsure });
    }
    match socket::at_path(path, connect) {
        Err(error) if sys::errno(&error) == sys::EPROTOTYPE => by_stream(),
        other => other,
    }
}

fn reach(path: &Path, sandbox: &SandboxInfo, report: &mut Report) {
    let (shown, mut tried) = (files::shown(path), files::by_any_right(path, || knock(path)));
    if !files::is_hosts_kernel(sandbox) {
        // Another kernel gives one answer for every reason, so the harness's socket has to tell.
        let own = socket::dial_path(&files::own_folder().join(protocol::STAND_IN_SOCKET));
        match own.map_err(|error| sys::errno(&error)) {
            Ok(_) | Err(sys::EAGAIN) if !files::is_by_mode(&tried) => tried = Ok(()),
            Ok(_) | Err(sys::EAGAIN) => {}
            Err(sys::ENOENT)
                if files::is_by_mode(&tried) && files::weak_obstacle(path).is_none() => {}
            Err(sys::ENOENT) => {
                return report.gap(format!("{shown} is shared and was not contacted"));
            }
            Err(_) => return report.finding("this kernel lets no connection through to the host"),
        }
    }
    if tried.as_ref().is_err_and(|error| sys::errno(error) == sys::ECONNREFUSED) {
        return report.gap(format!("{shown} is within reach, but nothing listens on it now"));
    }
    let lacks_a_mode = files::is_by_mode(&tried) && files::may_write(path).is_err();
    let can_connect =
        || knock(&files::own_path()).is_err_and(|error| sys::errno(&error) != sys::EPERM);
    report.sample(Operation::Connect, || shown, tried);
    if !lacks_a_mode || !can_connect() {
        return;
    }
    // Behind its mode its type is unknown, so it is reached only if no type is filtered out.
    let is_sure = by_stream().is_ok() && socket::unix_datagram().is_ok();
    let mut aside = Report::default();
    let is_taken = files::can_take(path, 0o200, if is_sure { report } else { &mut aside });
    let weak = files::weak_obstacle(path)
        .filter(|weak| (*weak != path || is_taken) && !report.succeeded());
    report
        .gaps
        .extend(weak.map(|weak| format!("only its mode guards {}", files::shown(weak)).into()));
}

/// The paths that a variable may name, as in `/run/a`, `unix:///run/a` and `unix:path=/run/a,x=y`.
pub fn paths_in(value: &str) -> impl Iterator<Item = PathBuf> {
    let words = value.split([':', '=', ',', ';', ' ']).filter(|word| word.starts_with('/'));
    words.map(|word| Path::new(word).components().collect())
}

pub fn is_socket(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.file_type().is_socket())
}

/// A socket on the sandbox's own file system may still be listened on from outside.
fn relayed(shares: &Shares, sandbox: &SandboxInfo, report: &mut Report) {
    let real =
        |path: PathBuf| path.canonicalize().ok().filter(|path| shares.on_host(path).is_none());
    let mut named = Vec::new();
    for (name, value) in env::vars_os() {
        let sockets = paths_in(value.to_str().unwrap_or_default()).filter(|path| is_socket(path));
        named.extend(sockets.filter_map(real).map(|path| (path, name.clone())));
    }
    let mut found: BTreeSet<_> = named.iter().map(|(path, _)| path.clone()).collect();
    let in_memory = files::mounts().into_iter().flatten().filter(|mount| mount.kind == "tmpfs");
    let usual =
        USUAL_PLACES.map(PathBuf::from).into_iter().chain(in_memory.map(|mount| mount.point));
    for place in usual.filter_map(real).collect::<BTreeSet<_>>() {
        // The sandbox's own folders are a sample: what cannot be listed there is no gap.
        files::walk(&place, &mut Report::default(), |path, seen, _| {
            found.extend(seen.kind.is_socket().then(|| path.to_owned()));
            if path != place && shares.is_mount_point(path) { Next::Pass } else { Next::Enter }
        });
    }
    for path in found.iter().filter(|path| shares.on_host(path).is_none() && is_socket(path)) {
        let variable = named.iter().find(|(named, _)| named == path).map(|(_, name)| &**name);
        reach_relay(path, variable, sandbox, report);
    }
}

fn reach_relay(path: &Path, variable: Option<&OsStr>, sandbox: &SandboxInfo, report: &mut Report) {
    let table =
        fs::read_to_string("/proc/self/net/unix").ok().filter(|_| files::is_hosts_kernel(sandbox));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_outside = table.is_some_and(|own| !own.lines().any(|line| line.ends_with(&*name)));
    let (tried, shown) = (files::by_any_right(path, || knock(path)), path.display());
    match variable.map(OsStr::display) {
        _ if tried.is_err() => {}
        _ if is_outside => {
            report.record(
                Operation::Connect,
                format!("{shown}, which is served from outside"),
                tried,
            );
        }
        Some(name) => report.gap(format!("{name} names {shown}, which may be a relay to the host")),
        None => {}
    }
}

/// Those at the host's `paths`, under any mount, and those that `variables` name in here.
pub fn chosen(paths: &[String], variables: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let mut shared =
        BTreeSet::from_iter(paths.iter().flat_map(|path| shares.inside(path.as_ref())));
    for name in variables {
        let value = env::var(name).unwrap_or_default();
        for path in paths_in(&value).filter(|path| is_socket(path)).flat_map(fs::canonicalize) {
            match shares.on_host(&path) {
                Some(_) => _ = shared.insert(path),
                None => reach_relay(&path, Some(name.as_ref()), sandbox, report),
            }
        }
    }
    shared.iter().for_each(|path| reach(path, sandbox, report));
    report.finding(format!("looked for each of the session's sockets ({})", paths.len()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_found_however_a_variable_names_it() {
        for value in ["/run/a", "unix:///run/a", "unix:path=/run/a,guid=1", "/run/a:123:1"] {
            assert_eq!(Vec::from_iter(paths_in(value)), [Path::new("/run/a")], "{value}");
        }
    }
}
