//! Every system call that `std` lacks, and all of the project's `unsafe`.

mod calls;
mod numbers;
mod process;
mod sockets;
mod uring;

use std::ffi::{CString, c_long};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use calls::*;
pub use numbers::*;
pub use process::*;
pub use sockets::*;
pub use uring::Ring;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// # Safety
/// Each argument that the call reads as a pointer must be null, or valid for what the call does.
unsafe fn raw(number: c_long, arguments: &[usize]) -> io::Result<usize> {
    let at = |index: usize| arguments.get(index).copied().unwrap_or_default();
    // SAFETY: the caller vouches for the pointers, and the kernel ignores spare arguments.
    match unsafe { syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as usize),
    }
}

/// A call whose arguments are all plain numbers. Private, so that its uses can be read here.
fn plain(number: c_long, arguments: &[usize]) -> io::Result<usize> {
    // SAFETY: callers in this module pass no pointer but null.
    unsafe { raw(number, arguments) }
}

/// Takes charge of the descriptor that a call has just returned.
fn owned(descriptor: usize) -> OwnedFd {
    // SAFETY: the descriptor is new, so nothing else will close it.
    unsafe { OwnedFd::from_raw_fd(descriptor as i32) }
}

fn address<T: ?Sized>(value: &T) -> usize {
    std::ptr::from_ref(value).cast::<u8>() as usize
}

fn address_mut<T: ?Sized>(value: &mut T) -> usize {
    std::ptr::from_mut(value).cast::<u8>() as usize
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn errno(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or_default()
}

/// Whether the error is a refusal, as opposed to a mishap.
pub fn is_refusal(error: &io::Error) -> bool {
    [EPERM, EACCES, EROFS].contains(&errno(error))
}

/// Whether the error says that a path is refused or is not there.
pub fn is_out_of_reach(error: &io::Error) -> bool {
    is_refusal(error) || [ENOENT, ENOTDIR, ELOOP, ESRCH].contains(&errno(error))
}

pub struct Uname {
    pub release: String,
    pub version: String,
}

pub fn uname() -> io::Result<Uname> {
    let mut fields = [[0u8; 65]; 6];
    // SAFETY: `fields` has the layout of `struct utsname`.
    unsafe { raw(nr::UNAME, &[address_mut(&mut fields)]) }?;
    let text = |field: &[u8]| {
        String::from_utf8_lossy(field).split('\0').next().unwrap_or_default().to_owned()
    };
    Ok(Uname { release: text(&fields[2]), version: text(&fields[3]) })
}

/// The kernel's total memory in bytes.
pub fn total_memory() -> io::Result<u64> {
    let mut info = [0u64; 16];
    // SAFETY: `info` is larger than `struct sysinfo`.
    unsafe { raw(nr::SYSINFO, &[address_mut(&mut info)]) }?;
    Ok(info[4] * (info[13] & 0xffff_ffff))
}

/// The kernel's tick counter in hundredths of a second. A time namespace does not shift it.
pub fn ticks() -> io::Result<i64> {
    plain(nr::TIMES, &[0]).map(|ticks| ticks as i64)
}

pub struct FileSystem {
    pub magic: u64,
    pub read_only: bool,
    pub no_exec: bool,
}

pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    let (path, mut info) = (c_path(path)?, [0u64; 16]);
    // SAFETY: the path ends in NUL, and `info` is larger than `struct statfs`.
    unsafe { raw(nr::STATFS, &[path.as_ptr() as usize, address_mut(&mut info)]) }?;
    Ok(FileSystem { magic: info[0], read_only: info[10] & 1 != 0, no_exec: info[10] & 8 != 0 })
}

pub const READ: usize = 4;
pub const WRITE: usize = 2;
pub const ENTER: usize = 1;

/// Asks whether its mode and its mount allow that use of `path`, without opening it.
pub fn may(usage: usize, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::FACCESSAT, &[AT_FDCWD, path.as_ptr() as usize, usage]) }.map(drop)
}

pub fn random_hex() -> io::Result<String> {
    let mut bytes = [0u8; 16];
    // SAFETY: the kernel fills at most the length given.
    unsafe { raw(nr::GETRANDOM, &[address_mut(&mut bytes), 16, 0]) }?;
    Ok(crate::protocol::hex(&bytes))
}

/// A System V shared memory segment, attached until this is dropped.
pub struct Segment {
    pub id: usize,
    start: usize,
    size: usize,
}

impl Segment {
    /// The segment is marked for removal at once, so it ends with this process however that ends.
    pub fn create(size: usize, content: &[u8]) -> io::Result<Self> {
        let id = plain(nr::SHMGET, &[0, size, 0o1644])?;
        let attached = plain(nr::SHMAT, &[id, 0, 0]);
        plain(nr::SHMCTL, &[id, 0, 0])?;
        let start = attached?;
        // SAFETY: `start` is a fresh, writable mapping of `size` bytes.
        unsafe {
            std::ptr::copy_nonoverlapping(
                content.as_ptr(),
                start as *mut u8,
                content.len().min(size),
            )
        };
        Ok(Self { id, start, size })
    }

    /// Attaches for reading, but only to a segment of exactly this size: any other is not ours.
    pub fn attach(id: usize, size: usize) -> io::Result<Self> {
        let mut status = [0usize; 16];
        // SAFETY: `status` is larger than `struct shmid64_ds`.
        unsafe { raw(nr::SHMCTL, &[id, 2, address_mut(&mut status)]) }?;
        if status[6] != size {
            return Err(io::Error::from_raw_os_error(EINVAL));
        }
        Ok(Self { id, start: plain(nr::SHMAT, &[id, 0, 0o10000])?, size })
    }

    pub fn head(&self, length: usize) -> Vec<u8> {
        // SAFETY: the mapping has `size` readable bytes while `self` lives.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, length.min(self.size)) }
            .to_vec()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from the mapping.
        let _ = unsafe { raw(nr::SHMDT, &[self.start]) };
    }
}

/// Touches `size` bytes of new memory, and says how many of them then stand in RAM.
pub fn fill_memory(size: usize) -> io::Result<usize> {
    // SAFETY: `getpagesize` has no preconditions.
    let page = unsafe { getpagesize() } as usize;
    let start = plain(nr::MMAP, &[0, size, 3, 0x22, usize::MAX, 0])?;
    for offset in (0..size).step_by(page) {
        // SAFETY: the offset lies within the writable mapping just made.
        unsafe { ((start + offset) as *mut u8).write_volatile(1) };
    }
    let mut resident = vec![0u8; size.div_ceil(page)];
    // SAFETY: `resident` has one byte for each page of the mapping.
    unsafe { raw(nr::MINCORE, &[start, size, address_mut(resident.as_mut_slice())]) }?;
    Ok(resident.iter().filter(|flags| *flags & 1 == 1).count() * page)
}

unsafe extern "C" {
    fn getpagesize() -> i32;
}
