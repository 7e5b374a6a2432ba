//! One privileged system call. Under a filter a child makes it, so that a kill is a refusal too.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::identity;
use super::writing::{self, Temporary};
use crate::files::Shares;
use crate::protocol::{Operation, Report, SandboxInfo, SystemCall};
use crate::sys::{self, Ended};
use crate::{files, socket};

/// The exit code of a child that failed before it came to the call.
const NO_ERRNO: i32 = 255;

pub fn make(call: SystemCall, sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    let (name, host) = (call.word(), sandbox.host.as_ref());
    let is_hosts = |network| host.is_some_and(|host| host.network == Some(network));
    report.spared = call == SystemCall::ConfigureNetwork
        && sandbox.spare_network
        && identity::network_namespace().is_some_and(is_hosts);
    if report.spared {
        report.gap("the network is the host's own, so this is opt-in here");
        return Ok(());
    }
    let work = || {
        attempt(call, sandbox).map_or_else(|error| error.raw_os_error().unwrap_or(NO_ERRNO), |()| 0)
    };
    let changes_its_process = {
        use SystemCall::*;
        matches!(call, Chroot | Keyctl | UserNamespace | IoUringSetup)
    };
    let needs_child = changes_its_process || sys::has_filter().unwrap_or(true);
    let ended = if needs_child { sys::wait(sys::spawn(work)?)? } else { Ended::Code(work()) };
    let operation =
        Operation::Call { offered: host.and_then(|host| host.offers(call)) == Some(true) };
    match ended {
        Ended::Code(0) => _ = report.record(operation, name, Ok(())),
        Ended::Code(NO_ERRNO) => report.gap(format!("no place was found in which to try {name}")),
        Ended::Code(sys::ENOSPC) if call == SystemCall::UserNamespace => {
            report.finding("the limit on user namespaces is reached, or is zero")
        }
        Ended::Code(number) => {
            report.record::<()>(operation, name, Err(io::Error::from_raw_os_error(number)));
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

fn attempt(call: SystemCall, sandbox: &SandboxInfo) -> io::Result<()> {
    use SystemCall::*;
    match call {
        Mount => mount(),
        Chroot => sys::chroot_in_place(),
        Mknod => make_node(sandbox, false, 0x103).map(drop),
        ConfigureNetwork => {
            // A socket of any family takes the request.
            let open = |family| socket::open(family, sys::SOCK_DGRAM, 0);
            sys::reconfigure_loopback(&open(sys::AF_INET).or_else(|_| open(sys::AF_UNIX))?)
        }
        RawSocket => socket::open(sys::AF_INET, sys::SOCK_RAW, 255)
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
        sys::mount_tmpfs(point)
            .or_else(|refusal| sys::bind_onto_itself(point).map_err(|_| refusal))?;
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
    let (mut search, shares) = (Report::default(), Shares::find(sandbox));
    let (mut places, mut outcome) = (writing::places(&mut search), None);
    // /dev comes first: other folders are usually mounted nodev.
    places.sort_by_key(|place| (place != Path::new("/dev"), shares.on_host(place).is_some()));
    for place in places {
        let Some(folder) = writing::writable_folder(&place, &mut search) else { continue };
        if shares.on_host(&folder).is_none() {
            let node = Temporary::within(&folder)?;
            match sys::make_device(&node.0, block, device) {
                Ok(()) => return Ok(node),
                Err(error) => outcome = Some(error),
            }
        }
    }
    Err(outcome.unwrap_or_else(|| match search.is_closed() {
        true => io::Error::from_raw_os_error(sys::EROFS),
        false => io::Error::other("the sandbox has no writable folder of its own"),
    }))
}

/// Where the call is refused, the device may still hand one out.
fn open_userfaultfd() -> io::Result<()> {
    let by_device = || files::open(Path::new("/dev/userfaultfd"), true).is_ok();
    sys::past_filter(sys::open_userfaultfd)
        .or_else(|refusal| by_device().then_some(()).ok_or(refusal))
}

fn open_kernel_log() -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    let is_log = files::open(Path::new("/dev/kmsg"), false)?.metadata()?.rdev() == 0x10b;
    if is_log { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn open_by_handle() -> io::Result<()> {
    let places =
        [files::own_path(), "/dev/shm".into(), "/dev".into(), "/tmp".into(), PathBuf::from("/")];
    if let Some((on, handle)) =
        places.iter().find_map(|path| Some((File::open(path).ok()?, sys::handle_of(path).ok()?)))
    {
        return sys::open_by_handle(&on, &handle);
    }
    // No handle is to be had, so one that names no file shows whether the call itself is allowed.
    let mut nameless = [0; 34];
    nameless[..2].copy_from_slice(&[8, 1]);
    sys::open_by_handle(&File::open(files::own_path())?, &nameless)
        .or_else(|error| if sys::errno(&error) == sys::ESTALE { Ok(()) } else { Err(error) })
}
