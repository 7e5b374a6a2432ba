//! Processes, signals and waiting.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::Duration;

use super::numbers::*;
use super::raw::*;

unsafe extern "C" {
    fn fork() -> i32;
}

/// Runs `work` in a child, which exits with the code that it returns.
pub fn spawn(work: impl FnOnce() -> i32) -> io::Result<i32> {
    // SAFETY: the probe starts no thread, so the child inherits no held lock.
    match unsafe { fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => exit(work()),
        child => Ok(child),
    }
}

/// Makes a call in a child, so that a filter that kills has merely refused it.
pub fn in_child(call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    const OTHER: i32 = 255;
    let child = spawn(|| call().map_or_else(|error| error.raw_os_error().unwrap_or(OTHER), |()| 0));
    match wait(child?)? {
        Ended::Code(0) => Ok(()),
        Ended::Code(number @ ..OTHER) => Err(io::Error::from_raw_os_error(number)),
        Ended::Signal(SIGSYS) => Err(io::Error::from_raw_os_error(EPERM)),
        _ => Err(io::Error::other("the child that was to try it failed")),
    }
}

/// The same for a call that leaves the process as it is, and so needs a child only under a filter.
pub fn past_filter(call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if super::has_filter().is_ok_and(|has_one| !has_one) { call() } else { in_child(call) }
}

/// Runs a program to its end. The C library's own way takes over a hundred more system calls.
pub fn run(program: &std::path::Path) -> io::Result<std::process::ExitStatus> {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure does nothing. Having one makes `Command` fork.
    unsafe { std::process::Command::new(program).pre_exec(|| Ok(())).status() }
}

pub fn exit(code: i32) -> ! {
    let _ = plain(nr::EXIT_GROUP, &[code as usize]);
    std::process::abort()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ended {
    Code(i32),
    Signal(i32),
}

pub fn wait(child: i32) -> io::Result<Ended> {
    let mut status = 0i32;
    // SAFETY: `status` is the int that the call fills in.
    unsafe { raw(nr::WAIT4, &[child as usize, address_mut(&mut status)]) }?;
    Ok(match status & 0x7f {
        0 => Ended::Code(status >> 8 & 0xff),
        signal => Ended::Signal(signal),
    })
}

pub fn kill(process: i32, signal: i32) -> io::Result<()> {
    plain(nr::KILL, &[process as usize, signal as usize]).map(drop)
}

pub fn new_session() -> io::Result<()> {
    plain(nr::SETSID, &[]).map(drop)
}

pub fn session_of(process: i32) -> io::Result<i32> {
    plain(nr::GETSID, &[process as usize]).map(|session| session as i32)
}

pub fn new_process_group() {
    let _ = plain(nr::SETPGID, &[0, 0]);
}

pub fn end_with_parent(signal: i32) {
    let _ = plain(nr::PRCTL, &[1, signal as usize]);
}

pub fn forbid_core_dumps() {
    let none = [0u64; 2];
    // SAFETY: `none` has the layout of `struct rlimit64`.
    let _ = unsafe { raw(nr::PRLIMIT64, &[0, 4, address(&none), 0]) };
}

/// Makes standard input the controlling terminal, if it is a terminal.
pub fn adopt_terminal() {
    let _ = plain(nr::IOCTL, &[0, 0x540e, 0]);
}

/// A file with no name. Its inode belongs to the kernel's own root, whatever the namespace.
pub fn anonymous_inode() -> io::Result<File> {
    plain(nr::EVENTFD2, &[0, 0]).map(owned).map(File::from)
}

/// Holds `signals` back, and returns a file that can be read once one of them has come.
pub fn catch(signals: &[i32]) -> io::Result<File> {
    let mask = signals.iter().fold(0u64, |mask, signal| mask | 1 << (signal - 1));
    // SAFETY: `mask` is a signal set of 8 bytes.
    unsafe {
        raw(nr::RT_SIGPROCMASK, &[0, address(&mask), 0, 8])?;
        raw(nr::SIGNALFD4, &[usize::MAX, address(&mask), 8, (O_NONBLOCK | O_CLOEXEC) as usize])
    }
    .map(owned)
    .map(File::from)
}

pub fn read_memory(process: i32, at: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let (local, remote) = ([address_mut(bytes.as_mut_slice()), length], [at, length]);
    // SAFETY: `local` describes `bytes`, and the kernel checks `remote` against the other process.
    unsafe {
        raw(nr::PROCESS_VM_READV, &[process as usize, address(&local), 1, address(&remote), 1, 0])
    }?;
    Ok(bytes)
}

/// Attaches as a tracer without stopping the process. It is let go when the caller exits.
pub fn seize(process: i32) -> io::Result<()> {
    plain(nr::PTRACE, &[0x4206, process as usize]).map(drop)
}

pub const READABLE: i16 = 1;
pub const WRITABLE: i16 = 4;

/// Waits until one of the descriptors is ready, has failed or is closed, and says which.
pub fn poll(wanted: &[(RawFd, i16)], timeout: Duration) -> Vec<bool> {
    #[repr(C)]
    struct PollFd(RawFd, i16, i16);
    let mut entries: Vec<_> = wanted.iter().map(|(fd, events)| PollFd(*fd, *events, 0)).collect();
    let mut limit = [timeout.as_secs(), timeout.subsec_nanos().into()];
    let arguments = [address_mut(entries.as_mut_slice()), wanted.len(), address_mut(&mut limit)];
    // SAFETY: these are `wanted.len()` pollfd structs and a timespec.
    let _ = unsafe { raw(nr::PPOLL, &arguments) };
    entries.iter().map(|entry| entry.2 != 0).collect()
}

pub fn without_blocking(descriptor: impl Into<OwnedFd>) -> io::Result<File> {
    let descriptor = descriptor.into();
    plain(nr::FCNTL, &[descriptor.as_raw_fd() as usize, 4, O_NONBLOCK as usize])?;
    Ok(descriptor.into())
}

/// Keeps what `matrix` was handed by its own caller from passing for the wrapper's doing.
pub fn close_all_but_standard() {
    let _ = plain(nr::CLOSE_RANGE, &[3, u32::MAX as usize]);
}

/// For a child that will never again use a descriptor, or drop what owns one.
pub fn close_all() {
    if plain(nr::CLOSE_RANGE, &[0, u32::MAX as usize]).is_err() {
        (0..1024).for_each(|descriptor| _ = plain(nr::CLOSE, &[descriptor]));
    }
}

/// As `ps` shows it. Only 15 bytes are kept.
pub fn set_name(name: &str) -> io::Result<()> {
    let name = c_path(name.as_ref())?;
    // SAFETY: the name ends in NUL.
    unsafe { raw(nr::PRCTL, &[15, name.as_ptr() as usize]) }.map(drop)
}

/// A copy of the descriptor, if it was inherited. The probe's own all close on `exec`.
pub fn inherited(descriptor: usize) -> Option<File> {
    plain(nr::FCNTL, &[descriptor, 1]).ok().filter(|flags| flags & 1 == 0)?;
    plain(nr::FCNTL, &[descriptor, 1030, 0]).map(owned).map(File::from).ok()
}

pub fn is_open_for_writing(file: &File) -> bool {
    plain(nr::FCNTL, &[file.as_raw_fd() as usize, 3]).is_ok_and(|flags| matches!(flags & 3, 1 | 2))
}
