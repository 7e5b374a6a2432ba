//! The one way into the kernel. Nothing outside this folder can call it.

use std::ffi::{CStr, CString, c_long};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::nr;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// # Safety
/// Each argument that the call reads as a pointer must be null, or valid for what the call does.
/// The call must not take away memory or a descriptor that is still in use.
pub unsafe fn raw(number: c_long, arguments: &[usize]) -> io::Result<usize> {
    let at = |index: usize| arguments.get(index).copied().unwrap_or_default();
    // SAFETY: the caller vouches for the call, and the kernel ignores spare arguments.
    match unsafe { syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as usize),
    }
}

/// Makes a call that opens something, and takes charge of the descriptor.
///
/// # Safety
/// As for [`raw`], and what the call returns must be a new descriptor.
pub unsafe fn raw_open(number: c_long, arguments: &[usize]) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches for the call, and nothing else will close a new descriptor.
    unsafe { Ok(OwnedFd::from_raw_fd(raw(number, arguments)? as RawFd)) }
}

/// The calls that read no argument as a pointer, and so are safe whatever they are given.
#[derive(Clone, Copy)]
#[repr(i64)]
pub enum Plain {
    ExitGroup = nr::EXIT_GROUP,
    GetEgid = nr::GETEGID,
    GetEuid = nr::GETEUID,
    GetSid = nr::GETSID,
    Kill = nr::KILL,
    SetNs = nr::SETNS,
    SetPgid = nr::SETPGID,
    SetResGid = nr::SETRESGID,
    SetResUid = nr::SETRESUID,
    SetSid = nr::SETSID,
    ShmGet = nr::SHMGET,
    Unshare = nr::UNSHARE,
}

pub fn plain(call: Plain, arguments: &[usize]) -> io::Result<usize> {
    // SAFETY: none of these calls touches this process's memory, or closes a descriptor.
    unsafe { raw(call as c_long, arguments) }
}

pub fn address<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>() as usize
}

pub fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>() as usize
}

pub fn string(text: &CStr) -> usize {
    text.as_ptr() as usize
}

pub fn descriptor(open: &impl AsRawFd) -> usize {
    open.as_raw_fd() as usize
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// The text that the kernel has put at the start of `bytes`.
pub fn text_until_nul(bytes: &[u8]) -> String {
    let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// It is 0 for an error that is not the kernel's.
pub fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or_default()
}

/// Whether the kernel gave one of these errors.
pub fn failed_with<T>(tried: &io::Result<T>, errnos: &[i32]) -> bool {
    tried.as_ref().is_err_and(|error| errnos.contains(&errno(error)))
}
