//! Questions to the kernel, about itself and about files.

use std::io;
use std::path::Path;

use super::numbers::*;
use super::raw::*;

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
