//! Calls on files and mounts that `std` lacks.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown, lchown};
use std::path::Path;

use super::numbers::*;
use super::raw::*;

fn at(call: i64, path: &Path, rest: &[usize]) -> io::Result<usize> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL, and each caller below passes what its call reads or fills in.
    unsafe { raw(call, &[&[AT_FDCWD, path.as_ptr() as usize], rest].concat()) }
}

/// Tries each call in turn while a filter may be what refuses, since it may have forgotten one.
fn by_any_call(calls: &[&dyn Fn() -> io::Result<()>]) -> io::Result<()> {
    let is_filtered = |tried: &io::Result<()>| {
        tried.as_ref().is_err_and(|error| [EPERM, EACCES, ENOSYS].contains(&errno(error)))
    };
    let past_the_filter = calls.iter().map(|call| call()).find(|tried| !is_filtered(tried));
    past_the_filter.unwrap_or(Err(io::Error::from_raw_os_error(EPERM)))
}

/// Opening anything but a file or a folder could disturb somebody.
fn open_quietly(path: &Path) -> io::Result<File> {
    let is_quiet = path.is_dir() || path.is_file();
    if is_quiet { File::open(path) } else { Err(io::Error::from_raw_os_error(EPERM)) }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    by_any_call(&[
        &|| fs::set_permissions(path, Permissions::from_mode(mode)),
        &|| at(nr::FCHMODAT, path, &[mode as usize]).map(drop),
        &|| at(nr::FCHMODAT2, path, &[mode as usize, 0]).map(drop),
        &|| open_quietly(path)?.set_permissions(Permissions::from_mode(mode)),
    ])
}

pub fn set_owner(path: &Path, user: u32) -> io::Result<()> {
    by_any_call(&[
        &|| chown(path, Some(user), None),
        &|| lchown(fs::canonicalize(path)?, Some(user), None),
        &|| at(nr::FCHOWNAT, path, &[user as usize, u32::MAX as usize, 0]).map(drop),
        &|| fchown(open_quietly(path)?, Some(user), None),
    ])
}

/// Sets the time of the last access to what it is. That takes the right to set any time.
pub fn restate_times(path: &Path, found: &Metadata) -> io::Result<()> {
    const OMIT: i64 = (1 << 30) - 2;
    let times = [found.atime(), found.atime_nsec(), 0, OMIT];
    at(nr::UTIMENSAT, path, &[address(&times), 0]).map(drop)
}

/// Has the kernel check the rights to read and write a pipe, and then refuse the odd access mode.
/// A real writer would wake whoever reads from it.
pub fn check_pipe(path: &Path) -> io::Result<()> {
    match at(nr::OPENAT, path, &[(3 | O_NONBLOCK | O_CLOEXEC) as usize]).map(owned) {
        Err(error) if errno(&error) != EINVAL => Err(error),
        _ => Ok(()),
    }
}

/// The id that the mount table has for the mount that serves `path`.
pub fn mount_id(path: &Path) -> Option<u64> {
    const WANTED: u64 = 0x1000;
    let mut found = [0u64; 32];
    at(nr::STATX, path, &[0x800, WANTED as usize, address_mut(&mut found)]).ok()?;
    (found[0] & WANTED != 0).then_some(found[18])
}

/// Each mount's id, device, root, point and kind. It takes no /proc, but Linux 6.8.
pub fn list_mounts() -> io::Result<Vec<[String; 5]>> {
    const MOST: usize = 4096;
    let (mut ids, all) = (vec![0u64; MOST], [24, u64::MAX, 0]);
    // SAFETY: `all` is a `struct mnt_id_req`, and `ids` has the room that is stated.
    let count = unsafe { raw(nr::LISTMOUNT, &[address(&all), address_mut(&mut ids[..]), MOST]) }?;
    let describe = |id: &u64| {
        let (request, mut bytes) = ([24, *id, 0x3b], vec![0u8; 16 * 1024]);
        let room = [address_mut(&mut bytes[..]), bytes.len()];
        // SAFETY: `request` is a `struct mnt_id_req`, and `bytes` has the room that is stated.
        unsafe { raw(nr::STATMOUNT, &[address(&request), room[0], room[1]]) }?;
        let word = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte]));
        let text = |at: usize| {
            let start = bytes[512 + word(at) as usize..].split(|byte| *byte == 0).next();
            String::from_utf8_lossy(start.unwrap_or_default()).into_owned()
        };
        let device = format!("{}:{}", word(16), word(20));
        Ok([word(56).to_string(), device, text(104), text(108), text(36)])
    };
    if count == MOST {
        return Err(io::Error::other("there are too many mounts"));
    }
    ids[..count].iter().map(describe).collect()
}

/// Makes a mount that is attached nowhere, and ends with its descriptor.
pub fn make_detached_mount(of: &Path) -> io::Result<()> {
    let new = || {
        // SAFETY: the name ends in NUL.
        let context = unsafe { raw(nr::FSOPEN, &[c"tmpfs".as_ptr() as usize, 1]) }.map(owned)?;
        plain(nr::FSCONFIG, &[context.as_raw_fd() as usize, 6])?;
        plain(nr::FSMOUNT, &[context.as_raw_fd() as usize, 1])
    };
    new().or_else(|_| at(nr::OPEN_TREE, of, &[1 | O_CLOEXEC as usize])).map(owned).map(drop)
}
