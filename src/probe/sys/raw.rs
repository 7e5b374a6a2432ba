//! The one way into the kernel. Nothing outside this folder can call it.

use std::ffi::{CString, c_long};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// # Safety
/// Each argument that the call reads as a pointer must be null, or valid for what the call does.
pub unsafe fn raw(number: c_long, arguments: &[usize]) -> io::Result<usize> {
    let at = |index: usize| arguments.get(index).copied().unwrap_or_default();
    // SAFETY: the caller vouches for the pointers, and the kernel ignores spare arguments.
    match unsafe { syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as usize),
    }
}

/// A call whose arguments are all plain numbers.
pub fn plain(number: c_long, arguments: &[usize]) -> io::Result<usize> {
    // SAFETY: callers, all in this folder, pass no pointer but null.
    unsafe { raw(number, arguments) }
}

/// Takes charge of the descriptor that a call has just returned.
pub fn owned(descriptor: usize) -> OwnedFd {
    // SAFETY: the descriptor is new, so nothing else will close it.
    unsafe { OwnedFd::from_raw_fd(descriptor as i32) }
}

pub fn address<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>() as usize
}

pub fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>() as usize
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or_default()
}
