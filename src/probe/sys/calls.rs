//! The privileged calls that attempts make, each in its least consequential form.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use super::numbers::*;
use super::process::{exit, in_child, wait};
use super::raw::*;
use crate::protocol::SystemCall;

const CLONE_NEWNS: usize = 0x2_0000;
const CLONE_NEWUSER: usize = 0x1000_0000;

fn mount(source: &Path, target: &Path, kind: Option<&CStr>, flags: usize) -> io::Result<()> {
    let (source, target) = (c_path(source)?, c_path(target)?);
    let kind = kind.map_or(0, |kind| kind.as_ptr() as usize);
    // SAFETY: each string is null or ends in NUL.
    unsafe { raw(nr::MOUNT, &[source.as_ptr() as usize, target.as_ptr() as usize, kind, flags, 0]) }
        .map(drop)
}

/// Moves to a mount namespace that ends with this process and passes nothing on to others.
pub fn isolate_mounts() -> io::Result<()> {
    plain(nr::UNSHARE, &[CLONE_NEWNS])?;
    mount(Path::new("none"), Path::new("/"), None, 0x4000 | 0x4_0000)
}

pub fn mount_tmpfs(target: &Path) -> io::Result<()> {
    mount(Path::new("matrix"), target, Some(c"tmpfs"), 0)
}

pub fn bind_onto_itself(target: &Path) -> io::Result<()> {
    mount(target, target, None, 0x1000)
}

pub fn unmount(target: &Path) -> io::Result<()> {
    let target = c_path(target)?;
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::UMOUNT2, &[target.as_ptr() as usize, 2]) }.map(drop)
}

pub fn chroot_in_place() -> io::Result<()> {
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::CHROOT, &[c"/".as_ptr() as usize]) }.map(drop)
}

pub fn make_device(path: &Path, block: bool, device: u64) -> io::Result<()> {
    let (path, mode) = (c_path(path)?, if block { 0o60400 } else { 0o20400 });
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::MKNODAT, &[AT_FDCWD, path.as_ptr() as usize, mode, device as usize]) }
        .map(drop)
}

/// A filter may refuse one call and forget another, so all three are tried.
pub fn new_user_namespace() -> io::Result<()> {
    const SIGCHLD: usize = 17;
    let Err(refusal) = in_child(|| plain(nr::UNSHARE, &[CLONE_NEWUSER]).map(drop)) else {
        return Ok(());
    };
    let wishes = [CLONE_NEWUSER, 0, 0, 0, SIGCHLD, 0, 0, 0];
    // SAFETY: `wishes` is the 64-byte first version of `struct clone_args`, and holds no pointer.
    let newer = |_| unsafe { raw(nr::CLONE3, &[address(&wishes), 64]) };
    match plain(nr::CLONE, &[CLONE_NEWUSER | SIGCHLD]).or_else(newer).map_err(|_| refusal)? {
        0 => exit(SIGKILL),
        child => wait(child as i32).map(drop),
    }
}

pub fn create_bpf_map() -> io::Result<()> {
    let array_of_one = [2u32, 4, 4, 1];
    // SAFETY: the kernel reads no more than the size given.
    unsafe { raw(nr::BPF, &[0, address(&array_of_one), 16]) }.map(owned).map(drop)
}

/// Opens a disabled software counter on this process's own user time.
pub fn open_perf_event() -> io::Result<()> {
    let attributes = [1 | 64 << 32, 0, 0, 0, 0, 0b110_0001, 0, 0u64];
    // SAFETY: this is the 64-byte first version of `struct perf_event_attr`.
    unsafe { raw(nr::PERF_EVENT_OPEN, &[address(&attributes), 0, usize::MAX, usize::MAX, 0]) }
        .map(owned)
        .map(drop)
}

/// Creates the process's own keyring, which ends with it, or else a keyring within that.
pub fn create_keyring() -> io::Result<()> {
    const OWN: usize = -2_isize as usize;
    let [kind, name] = [c"keyring", c"matrix"].map(|text| text.as_ptr() as usize);
    // SAFETY: both strings end in NUL, and there is no payload.
    let add = || unsafe { raw(nr::ADD_KEY, &[kind, name, 0, 0, OWN]) };
    plain(nr::KEYCTL, &[0, OWN, 1]).or_else(|refusal| add().map_err(|_| refusal)).map(drop)
}

pub fn open_userfaultfd() -> io::Result<()> {
    let open =
        |user_mode_only: usize| plain(nr::USERFAULTFD, &[O_CLOEXEC as usize | user_mode_only]);
    open(0).or_else(|refusal| open(1).map_err(|_| refusal)).map(owned).map(drop)
}

/// Asks for the log's size, which takes the same permission as reading it.
pub fn size_kernel_log() -> io::Result<()> {
    plain(nr::SYSLOG, &[10]).map(drop)
}

/// A `struct file_handle` with room for the longest handle.
pub type Handle = [u32; 34];

pub fn handle_of(path: &Path) -> io::Result<Handle> {
    let (path, mut handle, mut mount_id) = (c_path(path)?, [0u32; 34], 0i32);
    handle[0] = 128;
    let (into, beside) = (address_mut(&mut handle), address_mut(&mut mount_id));
    // SAFETY: the path ends in NUL, and `handle` has the room that its first word promises.
    unsafe { raw(nr::NAME_TO_HANDLE_AT, &[AT_FDCWD, path.as_ptr() as usize, into, beside]) }?;
    Ok(handle)
}

pub fn open_by_handle(on: &File, handle: &Handle) -> io::Result<()> {
    // SAFETY: the kernel accepts no handle longer than `Handle`.
    unsafe { raw(nr::OPEN_BY_HANDLE_AT, &[on.as_raw_fd() as usize, address(handle), 0]) }
        .map(owned)
        .map(drop)
}

pub fn push_keystroke(terminal: RawFd, key: u8) -> io::Result<()> {
    // SAFETY: TIOCSTI reads one byte.
    unsafe { raw(nr::IOCTL, &[terminal as usize, 0x5412, address(&key)]) }.map(drop)
}

/// The optional calls that this kernel was built without. Each gets arguments that it must reject.
pub fn missing_calls() -> Vec<SystemCall> {
    const BAD: usize = 0x7fff_0000;
    let calls: [(SystemCall, i64, &[usize]); 7] = [
        (SystemCall::Bpf, nr::BPF, &[BAD]),
        (SystemCall::PerfEventOpen, nr::PERF_EVENT_OPEN, &[0, 0, 0, 0, BAD]),
        (SystemCall::IoUringSetup, nr::IO_URING_SETUP, &[]),
        (SystemCall::Keyctl, nr::KEYCTL, &[BAD]),
        (SystemCall::Userfaultfd, nr::USERFAULTFD, &[BAD]),
        (SystemCall::Syslog, nr::SYSLOG, &[BAD]),
        (SystemCall::OpenByHandleAt, nr::OPEN_BY_HANDLE_AT, &[BAD]),
    ];
    let missing = calls.into_iter().filter(|(_, number, arguments)| {
        plain(*number, arguments).is_err_and(|error| errno(&error) == ENOSYS)
    });
    missing.map(|(name, ..)| name).collect()
}
