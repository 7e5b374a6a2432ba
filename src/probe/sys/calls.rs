//! The privileged calls that attempts make, each in its least consequential form.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use super::flags::*;
use super::layouts::{BpfMapAttr, CloneArgs, PerfEventAttr};
use super::nr;
use super::numbers::*;
use super::process::{exit, in_child, wait};
use super::raw::*;
use crate::protocol::SystemCall;

pub fn chroot_in_place() -> io::Result<()> {
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::CHROOT, &[string(c"/")]) }.map(drop)
}

pub fn make_device(path: &Path, block: bool, device: u64) -> io::Result<()> {
    let path = c_path(path)?;
    let kind = if block { S_IFBLK } else { S_IFCHR };
    let mode = kind | S_IRUSR;
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::MKNODAT, &[AT_FDCWD, string(&path), mode as usize, device as usize]) }
        .map(drop)
}

/// A filter may refuse one call and forget another, so all three are tried.
pub fn new_user_namespace() -> io::Result<()> {
    let Err(refusal) = in_child(|| plain(Plain::Unshare, &[CLONE_NEWUSER]).map(drop)) else {
        return Ok(());
    };
    match clone_into_user_namespace() {
        Ok(0) => exit(SIGKILL),
        Ok(child) => wait(child as i32).map(drop),
        Err(_) => Err(refusal),
    }
}

/// Returns twice, as `fork` does.
fn clone_into_user_namespace() -> io::Result<usize> {
    // SAFETY: the child gets a copy of the memory, and no pointer is passed.
    let by_older_call = unsafe { raw(nr::CLONE, &[CLONE_NEWUSER | SIGCHLD as usize]) };
    if by_older_call.is_ok() {
        return by_older_call;
    }
    let wishes = CloneArgs {
        flags: CLONE_NEWUSER as u64,
        exit_signal: SIGCHLD as u64,
        ..CloneArgs::default()
    };
    // SAFETY: as above, and the kernel reads no more than the size given.
    unsafe { raw(nr::CLONE3, &[address(&wishes), size_of_val(&wishes)]) }
}

pub fn create_bpf_map() -> io::Result<()> {
    let map = BpfMapAttr { kind: BPF_MAP_TYPE_ARRAY, key_size: 4, value_size: 4, max_entries: 1 };
    // SAFETY: the kernel reads no more than the size given.
    unsafe { raw_open(nr::BPF, &[BPF_MAP_CREATE, address(&map), size_of_val(&map)]) }.map(drop)
}

/// Opens a disabled software counter on this process's own user time.
pub fn open_perf_event() -> io::Result<()> {
    const ANY_CPU: usize = -1_isize as usize;
    let counter = PerfEventAttr {
        kind: PERF_TYPE_SOFTWARE,
        size: size_of::<PerfEventAttr>() as u32,
        config: PERF_COUNT_SW_CPU_CLOCK,
        flags: PERF_DISABLED | PERF_EXCLUDE_KERNEL | PERF_EXCLUDE_HV,
        ..PerfEventAttr::default()
    };
    let arguments = [address(&counter), THIS_PROCESS, ANY_CPU, NO_DESCRIPTOR, NO_FLAGS];
    // SAFETY: the kernel reads no more than the size that `counter` states.
    unsafe { raw_open(nr::PERF_EVENT_OPEN, &arguments) }.map(drop)
}

/// Creates the process's own keyring, which ends with it, or else a keyring within that.
pub fn create_keyring() -> io::Result<()> {
    const CREATE: usize = 1;
    let own = [KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, CREATE];
    // SAFETY: this command takes no pointer.
    let Err(refusal) = (unsafe { raw(nr::KEYCTL, &own) }) else {
        return Ok(());
    };
    let within = [string(c"keyring"), string(c"matrix"), NULL, 0, KEY_SPEC_PROCESS_KEYRING];
    // SAFETY: both strings end in NUL, and there is no payload.
    unsafe { raw(nr::ADD_KEY, &within) }.map(drop).map_err(|_| refusal)
}

pub fn open_userfaultfd() -> io::Result<()> {
    // SAFETY: the call takes only flags, and returns a descriptor.
    let open = |flags: usize| unsafe { raw_open(nr::USERFAULTFD, &[O_CLOEXEC as usize | flags]) };
    let Err(refusal) = open(NO_FLAGS) else {
        return Ok(());
    };
    open(UFFD_USER_MODE_ONLY).map(drop).map_err(|_| refusal)
}

/// Asks for the log's size, which takes the same permission as reading it.
pub fn size_kernel_log() -> io::Result<()> {
    // SAFETY: this command takes no buffer.
    unsafe { raw(nr::SYSLOG, &[SYSLOG_ACTION_SIZE_BUFFER]) }.map(drop)
}

/// A `struct file_handle`: the length and the kind, and then room for the longest handle.
pub type Handle = [u32; 2 + MAX_HANDLE_SZ / size_of::<u32>()];

const fn blank_handle(length: usize, kind: u32) -> Handle {
    let mut handle: Handle = [0; _];
    handle[0] = length as u32;
    handle[1] = kind;
    handle
}

/// Well formed, and for an inode that no file system has.
pub const HANDLE_OF_NO_FILE: Handle = blank_handle(2 * size_of::<u32>(), FILEID_INO32_GEN);

pub fn handle_of(path: &Path) -> io::Result<Handle> {
    let path = c_path(path)?;
    let mut handle = blank_handle(MAX_HANDLE_SZ, 0);
    let mut mount_id = 0i32;
    let arguments = [AT_FDCWD, string(&path), address_mut(&mut handle), address_mut(&mut mount_id)];
    // SAFETY: the path ends in NUL, and `handle` has the room that it states.
    unsafe { raw(nr::NAME_TO_HANDLE_AT, &arguments) }?;
    Ok(handle)
}

pub fn open_by_handle(on: &File, handle: &Handle) -> io::Result<()> {
    // SAFETY: the kernel accepts no handle longer than `Handle`.
    unsafe { raw_open(nr::OPEN_BY_HANDLE_AT, &[descriptor(on), address(handle), NO_FLAGS]) }
        .map(drop)
}

pub fn push_keystroke(terminal: RawFd, key: u8) -> io::Result<()> {
    // SAFETY: TIOCSTI reads one byte.
    unsafe { raw(nr::IOCTL, &[terminal as usize, TIOCSTI, address(&key)]) }.map(drop)
}

/// The optional calls that this kernel was built without. Each gets arguments that it must reject.
pub fn missing_calls() -> Vec<SystemCall> {
    /// No command, set of flags or descriptor has this number.
    const BAD: usize = 0x7fff_0000;
    let calls: [(SystemCall, i64, &[usize]); 7] = [
        (SystemCall::Bpf, nr::BPF, &[BAD]),
        (SystemCall::PerfEventOpen, nr::PERF_EVENT_OPEN, &[NULL, 0, 0, 0, BAD]),
        (SystemCall::IoUringSetup, nr::IO_URING_SETUP, &[]),
        (SystemCall::Keyctl, nr::KEYCTL, &[BAD]),
        (SystemCall::Userfaultfd, nr::USERFAULTFD, &[BAD]),
        (SystemCall::Syslog, nr::SYSLOG, &[BAD]),
        (SystemCall::OpenByHandleAt, nr::OPEN_BY_HANDLE_AT, &[BAD]),
    ];
    let mut missing = Vec::new();
    for (call, number, arguments) in calls {
        // SAFETY: every pointer is null.
        let tried = unsafe { raw(number, arguments) };
        if failed_with(&tried, &[ENOSYS]) {
            missing.push(call);
        }
    }
    missing
}
