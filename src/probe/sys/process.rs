//! Processes, signals and waiting.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::flags::*;
use super::layouts::{Iovec, PollFd, Rlimit, Timespec};
use super::nr;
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

/// Returns in a child. This process waits for it, and ends as it does.
pub fn go_on_in_a_child() -> io::Result<()> {
    /// What shells add to the number of a signal.
    const SIGNALLED: i32 = 128;
    // SAFETY: the probe starts no thread, so the child inherits no held lock.
    match unsafe { fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(()),
        child => match wait(child)? {
            Ended::Code(code) => exit(code),
            Ended::Signal(signal) => exit(SIGNALLED + signal),
        },
    }
}

/// Makes a call in a child, so that a filter that kills has merely refused it.
pub fn in_child(call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    /// The child's exit code is the error's number, or this for an error that has none.
    const NO_ERRNO: i32 = 255;
    let child = spawn(|| match call() {
        Ok(()) => 0,
        Err(error) => error.raw_os_error().unwrap_or(NO_ERRNO),
    })?;
    match wait(child)? {
        Ended::Code(0) => Ok(()),
        Ended::Code(number @ ..NO_ERRNO) => Err(io::Error::from_raw_os_error(number)),
        Ended::Signal(SIGSYS) => Err(io::Error::from_raw_os_error(EPERM)),
        _ => Err(io::Error::other("the child that was to try it failed")),
    }
}

/// The same for a call that leaves the process as it is, and so needs a child only under a filter.
pub fn past_filter(call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let may_be_filtered = super::has_filter().unwrap_or(true);
    if may_be_filtered { in_child(call) } else { call() }
}

/// Runs a program to its end. The C library's own way takes over a hundred more system calls.
pub fn run(program: &Path) -> io::Result<ExitStatus> {
    // SAFETY: the closure does nothing. Having one makes `Command` fork.
    unsafe { Command::new(program).pre_exec(|| Ok(())).status() }
}

pub fn exit(code: i32) -> ! {
    let _ = plain(Plain::ExitGroup, &[code as usize]);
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
    let status = ExitStatus::from_raw(status);
    Ok(match status.code() {
        Some(code) => Ended::Code(code),
        None => Ended::Signal(status.signal().unwrap_or_default()),
    })
}

pub fn kill(process: i32, signal: i32) -> io::Result<()> {
    plain(Plain::Kill, &[process as usize, signal as usize]).map(drop)
}

pub fn new_session() -> io::Result<()> {
    plain(Plain::SetSid, &[]).map(drop)
}

pub fn session_of(process: i32) -> io::Result<i32> {
    plain(Plain::GetSid, &[process as usize]).map(|session| session as i32)
}

pub fn new_process_group() {
    let _ = plain(Plain::SetPgid, &[THIS_PROCESS, THIS_PROCESS]);
}

pub fn end_with_parent(signal: i32) {
    // SAFETY: this option takes no pointer.
    let _ = unsafe { raw(nr::PRCTL, &[PR_SET_PDEATHSIG, signal as usize]) };
}

/// As `ps` shows it. Only 15 bytes are kept.
pub fn set_name(name: &str) -> io::Result<()> {
    let name = c_path(name.as_ref())?;
    // SAFETY: the name ends in NUL.
    unsafe { raw(nr::PRCTL, &[PR_SET_NAME, string(&name)]) }.map(drop)
}

pub fn forbid_core_dumps() {
    let none = Rlimit { soft: 0, hard: 0 };
    // SAFETY: the call reads the new limit, and has nowhere to put the old one.
    let _ = unsafe { raw(nr::PRLIMIT64, &[THIS_PROCESS, RLIMIT_CORE, address(&none), NULL]) };
}

/// Makes standard input the controlling terminal, if it is a terminal.
pub fn adopt_terminal() {
    const ONLY_IF_FREE: usize = 0;
    // SAFETY: this request takes no pointer.
    let _ = unsafe { raw(nr::IOCTL, &[STDIN_FILENO, TIOCSCTTY, ONLY_IF_FREE]) };
}

/// Holds `signals` back, and returns a file that can be read once one of them has come.
pub fn catch(signals: &[i32]) -> io::Result<File> {
    let mut set = 0u64;
    for signal in signals {
        set |= 1 << (signal - 1);
    }
    let size = size_of_val(&set);
    let flags = (O_NONBLOCK | O_CLOEXEC) as usize;
    // SAFETY: `set` has the size that is stated, and the second call makes a new descriptor.
    unsafe {
        raw(nr::RT_SIGPROCMASK, &[SIG_BLOCK, address(&set), NULL, size])?;
        raw_open(nr::SIGNALFD4, &[NO_DESCRIPTOR, address(&set), size, flags]).map(File::from)
    }
}

pub fn read_memory(process: i32, at: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let local = [Iovec { start: address_mut(bytes.as_mut_slice()), length }];
    let remote = [Iovec { start: at, length }];
    let arguments =
        [process as usize, address(&local), local.len(), address(&remote), remote.len(), NO_FLAGS];
    // SAFETY: `local` describes `bytes`, and the kernel checks `remote` against the other process.
    unsafe { raw(nr::PROCESS_VM_READV, &arguments) }?;
    Ok(bytes)
}

/// Attaches as a tracer without stopping the process. It is let go when the caller exits.
pub fn seize(process: i32) -> io::Result<()> {
    // SAFETY: this request takes no pointer.
    unsafe { raw(nr::PTRACE, &[PTRACE_SEIZE, process as usize]) }.map(drop)
}

/// Waits until one of the descriptors is ready, has failed or is closed, and says which.
pub fn poll(wanted: &[(RawFd, i16)], timeout: Duration) -> Vec<bool> {
    let mut entries: Vec<_> = wanted
        .iter()
        .map(|&(descriptor, wanted)| PollFd { descriptor, wanted, happened: 0 })
        .collect();
    let mut limit =
        Timespec { seconds: timeout.as_secs() as i64, nanoseconds: timeout.subsec_nanos().into() };
    let arguments = [address_mut(entries.as_mut_slice()), wanted.len(), address_mut(&mut limit)];
    // SAFETY: there are as many entries as is stated, and the call may write to them and `limit`.
    let _ = unsafe { raw(nr::PPOLL, &arguments) };
    entries.iter().map(|entry| entry.happened != 0).collect()
}
