//! Questions to the kernel, about itself and about files.

use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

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

/// When the tick counter stood at zero, in milliseconds since 1970. No time namespace shifts it.
pub fn tick_origin() -> Option<i64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_millis() as i64;
    let ticks = plain(nr::TIMES, &[0]).ok()? as i64;
    (now > 0 && ticks > 0).then(|| now - ticks * 10)
}

/// Hundredths of a second awake since boot, which is how the kernel dates a network link.
pub fn time_awake() -> io::Result<u32> {
    const MONOTONIC: usize = 1;
    let mut time = [0i64; 2];
    // SAFETY: `time` has the layout of `struct timespec`.
    unsafe { raw(nr::CLOCK_GETTIME, &[MONOTONIC, address_mut(&mut time)]) }?;
    Ok((time[0] * 100 + time[1] / 10_000_000) as u32)
}

pub struct FileSystem {
    pub magic: u64,
    pub read_only: bool,
    pub no_devices: bool,
    pub no_exec: bool,
}

pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    let (path, mut info) = (c_path(path)?, [0u64; 16]);
    // SAFETY: the path ends in NUL, and `info` is larger than `struct statfs`.
    unsafe { raw(nr::STATFS, &[path.as_ptr() as usize, address_mut(&mut info)]) }?;
    let [read_only, no_devices, no_exec] = [1, 4, 8].map(|flag| info[10] & flag != 0);
    Ok(FileSystem { magic: info[0], read_only, no_devices, no_exec })
}

pub const READ: usize = 4;
pub const WRITE: usize = 2;

/// Asks whether its mode and its mount allow that use of `path`, without opening it.
pub fn may(usage: usize, path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    const EFFECTIVE: usize = 0x200;
    // SAFETY: the path ends in NUL.
    let ask = |call| unsafe { raw(call, &[AT_FDCWD, path.as_ptr() as usize, usage, EFFECTIVE]) };
    // The older call leaves out the capabilities of a user who is not root.
    match ask(nr::FACCESSAT2) {
        Err(error) if [EPERM, ENOSYS].contains(&errno(&error)) => ask(nr::FACCESSAT),
        answer => answer,
    }
    .map(drop)
}

pub fn random_hex() -> io::Result<String> {
    let mut bytes = [0u8; 16];
    // SAFETY: the kernel fills at most the length given.
    unsafe { raw(nr::GETRANDOM, &[address_mut(&mut bytes), 16, 0]) }?;
    Ok(crate::protocol::hex(&bytes))
}
