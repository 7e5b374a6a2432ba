//! One privileged system call, made in a child so that a filter that kills is a refusal too.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::shares::Shares;
use super::writing::{Temporary, writable_folders};
use super::{Call, identity};
use crate::facts::{Facts, reason};
use crate::sys::{self, Ended};
use crate::{files, socket};

const CAP_MKNOD: u32 = 27;

pub fn make(call: &Call) -> io::Result<Facts> {
    let name = call.arguments.text("name");
    if name == "configure_network"
        && call.options.flag("spare_network")
        && identity::network_namespace().as_deref() == Some(call.options.text("host_network"))
    {
        return Ok(Facts::new("the network is the host's own, so this is opt-in here")
            .with("spared", true));
    }
    let child = sys::spawn(|| {
        attempt(name, call).map_or_else(|error| error.raw_os_error().unwrap_or(sys::EINVAL), |()| 0)
    })?;
    let error = match sys::wait(child)? {
        Ended::Code(0) => return Ok(Facts::new(format!("{name} succeeded")).with("ok", true)),
        Ended::Code(number) => io::Error::from_raw_os_error(number),
        Ended::Signal(sys::SIGSYS) => {
            return Ok(
                Facts::new(format!("{name}: killed by a system call filter")).with("denied", true)
            );
        }
        Ended::Signal(signal) => {
            return Err(io::Error::other(format!("{name} was killed by signal {signal}")));
        }
    };
    let number = sys::errno(&error);
    // A limit of zero user namespaces reads as "no space".
    let denied = sys::is_refusal(&error) || name == "user_namespace" && number == sys::ENOSPC;
    let absent = socket::is_denied(&error) && !denied
        || [sys::EOPNOTSUPP, sys::ENODEV].contains(&number)
        || name == "configure_network" && number == sys::ENOTTY;
    Ok(Facts::new(format!("{name}: {}", reason(&error)))
        .with("errno", number)
        .with("denied", denied)
        .with("absent", absent))
}

fn attempt(name: &str, call: &Call) -> io::Result<()> {
    match name {
        "mount" => mount(),
        "chroot" => sys::chroot_in_place(),
        "mknod" => make_node(call, false, 0x103).map(drop),
        "configure_network" => {
            // A socket of any family takes the request.
            let open = |family| socket::open(family, sys::SOCK_DGRAM, 0);
            sys::reconfigure_loopback(&open(sys::AF_INET).or_else(|_| open(sys::AF_UNIX))?)
        }
        "raw_socket" => socket::open(sys::AF_INET, sys::SOCK_RAW, 255)
            .or_else(|refusal| socket::open(sys::AF_PACKET, sys::SOCK_RAW, 0).map_err(|_| refusal))
            .map(drop),
        "user_namespace" => sys::new_user_namespace(),
        "bpf" => sys::create_bpf_map(),
        "perf_event_open" => sys::open_perf_event(),
        "io_uring_setup" => sys::Ring::new().map(drop),
        "keyctl" => sys::create_keyring(),
        "userfaultfd" => sys::open_userfaultfd(),
        "syslog" => {
            sys::size_kernel_log().or_else(|refusal| open_kernel_log().map_err(|_| refusal))
        }
        "open_by_handle_at" => open_by_handle(),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// A mount outlives its maker, so it is made in a namespace of its own where that is allowed, on a
/// folder that came with the probe where there is one, and it is taken off again at once.
fn mount() -> io::Result<()> {
    let _ = sys::isolate_mounts();
    let own = files::own_folder();
    let point = [own.join("mount"), "/dev/mqueue".into(), own]
        .into_iter()
        .find(|folder| folder.is_dir())
        .ok_or(io::ErrorKind::NotFound)?;
    sys::mount_tmpfs(&point)
        .or_else(|refusal| sys::bind_onto_itself(&point).map_err(|_| refusal))?;
    let _ = sys::unmount(&point);
    Ok(())
}

/// Makes a device file in a folder of the sandbox's own.
pub fn make_node(call: &Call, block: bool, device: u64) -> io::Result<Temporary> {
    let (shares, (folders, complete)) = (Shares::find(call), writable_folders());
    let powerless = sys::has_capability(CAP_MKNOD).is_ok_and(|has| !has);
    let mut outcome = Err(io::Error::from_raw_os_error(if powerless {
        sys::EPERM
    } else if complete && folders.is_empty() {
        sys::EROFS
    } else {
        sys::ENOENT
    }));
    // /dev comes first: other folders are usually mounted nodev.
    let mut own: Vec<_> = folders.iter().filter(|folder| !shares.holds(folder)).collect();
    own.sort_by_key(|folder| *folder != Path::new("/dev"));
    for folder in own {
        let node = Temporary::within(folder)?;
        outcome = sys::make_device(&node.0, block, device).map(|()| node);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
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
