//! Questions to the kernel, about itself and about file systems.

use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use super::flags::*;
use super::layouts::{Statfs, Sysinfo, Timespec, Utsname};
use super::nr;
use super::raw::*;

/// The length of a tick, as the kernel counts them for programs.
pub const MS_PER_TICK: i64 = 10;

pub struct Uname {
    pub release: String,
    pub version: String,
}

pub fn uname() -> io::Result<Uname> {
    let mut names = Utsname::EMPTY;
    // SAFETY: `names` is what the call fills in.
    unsafe { raw(nr::UNAME, &[address_mut(&mut names)]) }?;
    Ok(Uname { release: text_until_nul(&names.release), version: text_until_nul(&names.version) })
}

/// The kernel's total memory in bytes.
pub fn total_memory() -> io::Result<u64> {
    let mut info = Sysinfo::default();
    // SAFETY: `info` is what the call fills in.
    unsafe { raw(nr::SYSINFO, &[address_mut(&mut info)]) }?;
    Ok(info.total_ram * u64::from(info.unit))
}

/// When the tick counter stood at zero, in milliseconds since 1970. No time namespace shifts it.
pub fn tick_origin() -> Option<i64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_millis() as i64;
    // SAFETY: with no buffer, the call only returns the counter.
    let ticks = unsafe { raw(nr::TIMES, &[NULL]) }.ok()? as i64;
    (now > 0 && ticks > 0).then(|| now - ticks * MS_PER_TICK)
}

/// The ticks spent awake since boot, which is how the kernel dates a network link.
pub fn time_awake() -> io::Result<u32> {
    let mut time = Timespec::default();
    // SAFETY: `time` is what the call fills in.
    unsafe { raw(nr::CLOCK_GETTIME, &[CLOCK_MONOTONIC, address_mut(&mut time)]) }?;
    let milliseconds = time.seconds * 1000 + time.nanoseconds / 1_000_000;
    Ok((milliseconds / MS_PER_TICK) as u32)
}

pub struct FileSystem {
    pub magic: u64,
    pub read_only: bool,
    pub no_set_id: bool,
    pub no_devices: bool,
    pub no_exec: bool,
}

pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    let path = c_path(path)?;
    let mut info = Statfs::default();
    // SAFETY: the path ends in NUL, and `info` is what the call fills in.
    unsafe { raw(nr::STATFS, &[string(&path), address_mut(&mut info)]) }?;
    Ok(FileSystem {
        magic: info.magic,
        read_only: info.flags & ST_RDONLY != 0,
        no_set_id: info.flags & ST_NOSUID != 0,
        no_devices: info.flags & ST_NODEV != 0,
        no_exec: info.flags & ST_NOEXEC != 0,
    })
}

pub fn random_hex() -> io::Result<String> {
    let mut bytes = [0u8; 16];
    // SAFETY: the kernel fills at most the length given.
    unsafe { raw(nr::GETRANDOM, &[address_mut(&mut bytes), bytes.len(), NO_FLAGS]) }?;
    Ok(crate::protocol::hex(&bytes))
}
