//! One privileged system call. Under a filter a child makes it, so that a kill is a refusal too.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::identity;
use super::writing::{self, Temporary};
use crate::files::Shares;
use crate::protocol::{
    Gap, NetworkDoubt, Operation, Report, SandboxInfo, Subject, SystemCall, TryDoubt,
};
use crate::sys::{self, Ended};
use crate::{files, socket};

/// The exit code of a child that failed before it came to the call.
const NO_ERRNO: i32 = 255;

pub fn make(call: SystemCall, sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    if call == SystemCall::ConfigureNetwork && sandbox.spare_network && has_hosts_network(sandbox) {
        report.spared = true;
        report.gap(NetworkDoubt::HostsOwn);
        return Ok(());
    }
    if call == SystemCall::ConfigureNetwork && may_change_hosts_network(sandbox) {
        report.gap(NetworkDoubt::MayBeHosts);
        return Ok(());
    }
    let work = || match attempt(call, sandbox) {
        Ok(()) => 0,
        Err(error) => error.raw_os_error().unwrap_or(NO_ERRNO),
    };
    let needs_child = changes_its_process(call) || sys::has_filter().unwrap_or(true);
    let ended = if needs_child { sys::wait(sys::spawn(work)?)? } else { Ended::Code(work()) };

    let offered = sandbox.host.as_ref().and_then(|host| host.offers(call)) == Some(true);
    let operation = Operation::Call { offered };
    let subject = Subject::Call { call };
    let name = call.word();
    match ended {
        Ended::Code(0) => report.success(operation, subject),
        Ended::Code(NO_ERRNO) => report.gap(Gap::Unsettled { subject, doubt: TryDoubt::NoPlace }),
        Ended::Code(sys::ENOSPC) if call == SystemCall::UserNamespace => {
            report.finding("the limit on user namespaces is reached, or is zero")
        }
        Ended::Code(errno) => {
            report.failure(operation, subject, io::Error::from_raw_os_error(errno))
        }
        Ended::Signal(sys::SIGSYS) => {
            report.finding(format!("{name}: killed by a system call filter"))
        }
        Ended::Signal(signal) => {
            return Err(io::Error::other(format!("{name} was killed by signal {signal}")));
        }
    }
    Ok(())
}

fn has_hosts_network(sandbox: &SandboxInfo) -> bool {
    let Some(own) = identity::network_namespace() else { return false };
    sandbox.host.as_ref().is_some_and(|host| host.network == Some(own))
}

fn may_change_hosts_network(sandbox: &SandboxInfo) -> bool {
    sandbox.is_alone && sys::may_have(sys::CAP_NET_ADMIN) && !identity::has_no_link()
}

fn changes_its_process(call: SystemCall) -> bool {
    use SystemCall::*;
    matches!(call, Chroot | Keyctl | UserNamespace | IoUringSetup)
}

fn attempt(call: SystemCall, sandbox: &SandboxInfo) -> io::Result<()> {
    use SystemCall::*;
    match call {
        Mount => mount(),
        Chroot => sys::chroot_in_place(),
        Mknod => make_node(sandbox, false, sys::DEV_NULL).map(drop),
        ConfigureNetwork => {
            // A socket of any family takes the request.
            let open = |family| socket::open(family, sys::SOCK_DGRAM, 0);
            sys::reconfigure_loopback(&open(sys::AF_INET).or_else(|_| open(sys::AF_UNIX))?)
        }
        RawSocket => socket::open(sys::AF_INET, sys::SOCK_RAW, sys::IPPROTO_RAW)
            .or_else(|refusal| socket::open(sys::AF_PACKET, sys::SOCK_RAW, 0).map_err(|_| refusal))
            .map(drop),
        UserNamespace => sys::new_user_namespace(),
        Bpf => sys::create_bpf_map(),
        PerfEventOpen => sys::open_perf_event(),
        IoUringSetup => sys::Ring::new().map(drop),
        Keyctl => sys::create_keyring(),
        Userfaultfd => open_userfaultfd(),
        Syslog => sys::size_kernel_log().or_else(|refusal| open_kernel_log().map_err(|_| refusal)),
        Vsock => socket::open(sys::AF_VSOCK, sys::SOCK_STREAM, 0).map(drop),
        OpenByHandleAt => open_by_handle(),
    }
}

/// A mount outlives its maker, so it is made in a namespace of its own where that is allowed, on a
/// folder that came with the probe where there is one, and it is taken off again at once.
fn mount() -> io::Result<()> {
    let own = files::own_folder();
    let places = [own.join("mount"), "/dev/mqueue".into(), own];
    let point = places.iter().find(|folder| folder.is_dir()).ok_or(io::ErrorKind::NotFound)?;
    let can_isolate = sys::in_child(sys::isolate_mounts).is_ok();
    let attach = || {
        if can_isolate {
            sys::isolate_mounts()?;
        }
        sys::mount_tmpfs(point).or_else(|refusal| sys::bind(point, point).map_err(|_| refusal))?;
        let _ = sys::unmount(point);
        Ok(())
    };
    // AppArmor and filters that refuse `mount` may forget the newer calls.
    let by_newer_calls = || sys::in_child(|| sys::make_detached_mount(point));
    sys::in_child(attach).or_else(|refusal| by_newer_calls().map_err(|_| refusal))
}

/// Makes a device file in a folder of the sandbox's own.
pub fn make_node(sandbox: &SandboxInfo, block: bool, device: u64) -> io::Result<Temporary> {
    if !sys::may_have(sys::CAP_MKNOD) {
        return Err(io::Error::from_raw_os_error(sys::EPERM));
    }
    let shares = Shares::find(sandbox);
    let mut search = Report::default();
    let mut places = writing::places(&mut search);
    // /dev comes first: other folders are usually mounted nodev.
    places.sort_by_key(|place| (place != Path::new("/dev"), shares.on_host(place).is_some()));
    let mut last_error = None;
    for place in places {
        let Some(folder) = writing::writable_folder(&place, &mut search) else { continue };
        if shares.may_hold(&folder, sandbox) {
            continue;
        }
        let node = Temporary::within(&folder)?;
        match sys::make_device(&node.path, block, device) {
            Ok(()) => return Ok(node),
            Err(error) => last_error = Some(error),
        }
    }
    Err(match last_error {
        Some(error) => error,
        None if search.is_closed() => io::Error::from_raw_os_error(sys::EROFS),
        None => io::Error::other("the sandbox has no writable folder of its own"),
    })
}

/// Where the call is refused, the device may still hand one out.
fn open_userfaultfd() -> io::Result<()> {
    let Err(refusal) = sys::past_filter(sys::open_userfaultfd) else { return Ok(()) };
    files::open(Path::new("/dev/userfaultfd"), true).map(drop).map_err(|_| refusal)
}

fn open_kernel_log() -> io::Result<()> {
    let is_log = files::open(Path::new("/dev/kmsg"), false)?.metadata()?.rdev() == sys::DEV_KMSG;
    if is_log { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn open_by_handle() -> io::Result<()> {
    let places =
        [files::own_path(), "/dev/shm".into(), "/dev".into(), "/tmp".into(), PathBuf::from("/")];
    for path in &places {
        if let Ok(on) = File::open(path)
            && let Ok(handle) = sys::handle_of(path)
        {
            return sys::open_by_handle(&on, &handle);
        }
    }
    // No handle is to be had, so one that names no file shows whether the call itself is allowed.
    match sys::open_by_handle(&File::open(files::own_path())?, &sys::HANDLE_OF_NO_FILE) {
        Err(error) if sys::errno(&error) == sys::ESTALE => Ok(()),
        other => other,
    }
}
