//! Calls on files and descriptors that `std` lacks.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown, lchown};
use std::path::Path;

use super::flags::*;
use super::layouts::Timespec;
use super::nr;
use super::numbers::*;
use super::process::past_filter;
use super::raw::*;

/// Makes a call whose first two arguments are a folder and a path from there.
///
/// # Safety
/// As for [`raw`], for the `rest` of the arguments.
unsafe fn at(call: i64, path: &Path, rest: &[usize]) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL, and the caller vouches for the rest.
    unsafe { raw(call, &[&[AT_FDCWD, string(&path)], rest].concat()) }.map(drop)
}

/// Tries each call in turn while a filter may be what refuses, since it may have forgotten one.
fn by_any_call(calls: &[&dyn Fn() -> io::Result<()>]) -> io::Result<()> {
    for call in calls {
        let tried = call();
        if !failed_with(&tried, &[EPERM, EACCES, ENOSYS]) {
            return tried;
        }
    }
    Err(io::Error::from_raw_os_error(EPERM))
}

/// Opening anything but a file or a folder could disturb somebody.
fn open_quietly(path: &Path) -> io::Result<File> {
    let is_quiet = path.is_dir() || path.is_file();
    if is_quiet { File::open(path) } else { Err(io::Error::from_raw_os_error(EPERM)) }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    by_any_call(&[
        &|| fs::set_permissions(path, Permissions::from_mode(mode)),
        // SAFETY: the rest is a number.
        &|| unsafe { at(nr::FCHMODAT, path, &[mode as usize]) },
        // SAFETY: the rest are numbers.
        &|| unsafe { at(nr::FCHMODAT2, path, &[mode as usize, NO_FLAGS]) },
        &|| open_quietly(path)?.set_permissions(Permissions::from_mode(mode)),
    ])
}

pub fn set_owner(path: &Path, user: u32) -> io::Result<()> {
    by_any_call(&[
        &|| chown(path, Some(user), None),
        &|| lchown(fs::canonicalize(path)?, Some(user), None),
        // SAFETY: the rest are numbers.
        &|| unsafe { at(nr::FCHOWNAT, path, &[user as usize, SAME_ID, NO_FLAGS]) },
        &|| fchown(open_quietly(path)?, Some(user), None),
    ])
}

/// Sets the time of the last access to what it is. That takes the right to set any time.
pub fn restate_times(path: &Path, found: &Metadata) -> io::Result<()> {
    let accessed = Timespec { seconds: found.atime(), nanoseconds: found.atime_nsec() };
    let modified = Timespec { seconds: 0, nanoseconds: UTIME_OMIT };
    let times = [accessed, modified];
    // SAFETY: the call reads two times.
    unsafe { at(nr::UTIMENSAT, path, &[address(&times), NO_FLAGS]) }
}

/// Whether a filter lets through one of the calls that `restate_times` does not use. They would round
/// a file's times, so they are given no file.
pub fn has_older_time_call() -> bool {
    const UNMAPPED: usize = usize::MAX;
    nr::OLDER_TIME_CALLS.iter().any(|call| {
        // SAFETY: these calls only read, and the kernel checks each address.
        let tried = past_filter(|| unsafe { raw(*call, &[UNMAPPED; 3]) }.map(drop));
        failed_with(&tried, &[EFAULT])
    })
}

/// Asks whether its mode and its mount allow that use of `path`, without opening it.
pub fn may(usage: usize, path: &Path) -> io::Result<()> {
    // SAFETY: the rest are numbers.
    let answer = unsafe { at(nr::FACCESSAT2, path, &[usage, AT_EACCESS]) };
    if !failed_with(&answer, &[EPERM, ENOSYS]) {
        return answer;
    }
    // The older call comes second, since it leaves out the capabilities of a user who is not root.
    // SAFETY: the rest are numbers.
    unsafe { at(nr::FACCESSAT, path, &[usage, AT_EACCESS]) }
}

/// Has the kernel check the rights to read and write a pipe, and then refuse the odd access mode.
/// A real writer would wake whoever reads from it.
pub fn check_pipe(path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    let flags = O_ACCMODE | (O_NONBLOCK | O_CLOEXEC) as usize;
    // SAFETY: the path ends in NUL.
    match unsafe { raw_open(nr::OPENAT, &[AT_FDCWD, string(&path), flags]) } {
        Err(error) if errno(&error) != EINVAL => Err(error),
        _ => Ok(()),
    }
}

/// A file with no name. Its inode belongs to the kernel's own root, whatever the namespace.
pub fn anonymous_inode() -> io::Result<File> {
    // SAFETY: the call takes only numbers, and returns a descriptor.
    unsafe { raw_open(nr::EVENTFD2, &[0, NO_FLAGS]) }.map(File::from)
}

pub fn without_blocking(open: impl Into<OwnedFd>) -> io::Result<File> {
    let open = open.into();
    // SAFETY: this command takes no pointer.
    unsafe { raw(nr::FCNTL, &[descriptor(&open), F_SETFL, O_NONBLOCK as usize]) }?;
    Ok(open.into())
}

/// A copy of the descriptor, if it was inherited. The probe's own all close on `exec`.
pub fn inherited(number: usize) -> Option<File> {
    // SAFETY: this command takes no pointer.
    let flags = unsafe { raw(nr::FCNTL, &[number, F_GETFD]) }.ok()?;
    if flags & FD_CLOEXEC != 0 {
        return None;
    }
    // SAFETY: this command takes no pointer, and returns a new descriptor.
    unsafe { raw_open(nr::FCNTL, &[number, F_DUPFD_CLOEXEC, 0]) }.map(File::from).ok()
}

pub fn is_open_for_writing(file: &File) -> bool {
    // SAFETY: this command takes no pointer.
    let flags = unsafe { raw(nr::FCNTL, &[descriptor(file), F_GETFL]) };
    flags.is_ok_and(|flags| matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR))
}

const LAST_DESCRIPTOR: usize = u32::MAX as usize;

/// Keeps what `matrix` was handed by its own caller from passing for the wrapper's doing.
/// It is for a process that has opened nothing yet.
pub fn close_all_but_standard() {
    // SAFETY: nothing in this process owns an inherited descriptor.
    let _ = unsafe { raw(nr::CLOSE_RANGE, &[STANDARD_STREAMS, LAST_DESCRIPTOR]) };
}

/// For a child that will never again use a descriptor, or drop what owns one.
pub fn close_all() {
    // SAFETY: none of them is used again.
    unsafe {
        if raw(nr::CLOSE_RANGE, &[0, LAST_DESCRIPTOR]).is_err() {
            for number in 0..USUAL_DESCRIPTOR_LIMIT {
                let _ = raw(nr::CLOSE, &[number]);
            }
        }
    }
}
