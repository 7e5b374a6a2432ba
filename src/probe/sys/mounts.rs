//! Making mounts, and asking about them where there is no /proc.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use super::flags::*;
use super::layouts::{MntIdReq, MountAttr, Statmount, Statx};
use super::nr;
use super::numbers::*;
use super::raw::*;

fn mount(source: &Path, target: &Path, kind: Option<&CStr>, flags: usize) -> io::Result<()> {
    mount_with(source, target, kind, flags, None)
}

fn mount_with(
    source: &Path,
    target: &Path,
    kind: Option<&CStr>,
    flags: usize,
    options: Option<&CStr>,
) -> io::Result<()> {
    let source = c_path(source)?;
    let target = c_path(target)?;
    let kind = kind.map_or(NULL, string);
    let options = options.map_or(NULL, string);
    // SAFETY: each string is null or ends in NUL.
    unsafe { raw(nr::MOUNT, &[string(&source), string(&target), kind, flags, options]) }.map(drop)
}

/// Moves to a user namespace in which no id is mapped yet.
pub fn isolate_user() -> io::Result<()> {
    plain(Plain::Unshare, &[CLONE_NEWUSER]).map(drop)
}

/// `namespace` is one of the files in /proc/PID/ns.
pub fn join_namespace(namespace: &File) -> io::Result<()> {
    plain(Plain::SetNs, &[descriptor(namespace), NO_FLAGS]).map(drop)
}

/// Moves to a mount namespace that ends with this process and passes nothing on to others.
pub fn isolate_mounts() -> io::Result<()> {
    plain(Plain::Unshare, &[CLONE_NEWNS])?;
    mount(Path::new("none"), Path::new("/"), None, MS_REC | MS_PRIVATE)
}

/// Leaves all namespaces but those of users and mounts. Only children get the one for processes.
pub fn isolate_the_rest() -> io::Result<()> {
    let kinds = CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET;
    plain(Plain::Unshare, &[kinds]).map(drop)
}

pub fn mount_proc(target: &Path) -> io::Result<()> {
    mount(Path::new("proc"), target, Some(c"proc"), NO_FLAGS)
}

pub fn keep_out_of_binds(target: &Path) -> io::Result<()> {
    mount(Path::new("none"), target, None, MS_UNBINDABLE)
}

/// With every mount below it. It takes Linux 5.12.
pub fn make_all_read_only(target: &Path) -> io::Result<()> {
    let path = c_path(target)?;
    let wish = MountAttr { set: MOUNT_ATTR_RDONLY, ..MountAttr::default() };
    let arguments = [AT_FDCWD, string(&path), AT_RECURSIVE, address(&wish), size_of_val(&wish)];
    // SAFETY: the path ends in NUL, and the size goes with `wish`.
    unsafe { raw(nr::MOUNT_SETATTR, &arguments) }.map(drop)
}

/// The current one. The old root is detached.
pub fn make_this_folder_the_root() -> io::Result<()> {
    // SAFETY: both paths end in NUL.
    unsafe { raw(nr::PIVOT_ROOT, &[string(c"."), string(c".")]) }?;
    unmount(Path::new("."))
}

pub fn mount_tmpfs(target: &Path) -> io::Result<()> {
    mount(Path::new("matrix"), target, Some(c"tmpfs"), NO_FLAGS)
}

pub fn mount_overlay(target: &Path, options: &str) -> io::Result<()> {
    let options = CString::new(options)?;
    mount_with(Path::new("matrix"), target, Some(c"overlay"), NO_FLAGS, Some(&options))
}

pub fn bind(source: &Path, target: &Path) -> io::Result<()> {
    mount(source, target, None, MS_BIND)
}

/// For a mount that may run programs. A user namespace may not drop the flags that it has.
pub fn make_read_only(target: &Path) -> io::Result<()> {
    let now = super::file_system(target)?;
    let mut flags = MS_REMOUNT | MS_BIND | MS_RDONLY;
    flags |= if now.no_set_id { MS_NOSUID } else { NO_FLAGS };
    flags |= if now.no_devices { MS_NODEV } else { NO_FLAGS };
    mount(Path::new("none"), target, None, flags)
}

pub fn bind_with_submounts(source: &Path, target: &Path) -> io::Result<()> {
    mount(source, target, None, MS_BIND | MS_REC)
}

pub fn unmount(target: &Path) -> io::Result<()> {
    let target = c_path(target)?;
    // SAFETY: the path ends in NUL.
    unsafe { raw(nr::UMOUNT2, &[string(&target), MNT_DETACH]) }.map(drop)
}

/// Makes a mount that is attached nowhere, and ends with its descriptor.
pub fn make_detached_mount(of: &Path) -> io::Result<()> {
    detached_tmpfs().or_else(|_| detached_copy(of)).map(drop)
}

fn detached_tmpfs() -> io::Result<OwnedFd> {
    // SAFETY: the name ends in NUL, and there is no other pointer.
    unsafe {
        let context = raw_open(nr::FSOPEN, &[string(c"tmpfs"), FSOPEN_CLOEXEC])?;
        raw(nr::FSCONFIG, &[descriptor(&context), FSCONFIG_CMD_CREATE])?;
        raw_open(nr::FSMOUNT, &[descriptor(&context), FSMOUNT_CLOEXEC])
    }
}

fn detached_copy(of: &Path) -> io::Result<OwnedFd> {
    let path = c_path(of)?;
    let flags = OPEN_TREE_CLONE | O_CLOEXEC as usize;
    // SAFETY: the path ends in NUL.
    unsafe { raw_open(nr::OPEN_TREE, &[AT_FDCWD, string(&path), flags]) }
}

/// The id that the mount table has for the mount that serves `path`.
pub fn mount_id(path: &Path) -> Option<u64> {
    let path = c_path(path).ok()?;
    let mut found = Statx::default();
    let arguments =
        [AT_FDCWD, string(&path), AT_NO_AUTOMOUNT, STATX_MNT_ID as usize, address_mut(&mut found)];
    // SAFETY: the path ends in NUL, and `found` is what the call fills in.
    unsafe { raw(nr::STATX, &arguments) }.ok()?;
    (found.mask & STATX_MNT_ID != 0).then_some(found.mount_id)
}

/// A mount, in the words of the mount table.
pub struct ListedMount {
    pub id: String,
    pub device: String,
    pub root: String,
    pub point: String,
    pub kind: String,
}

/// It takes no /proc, but Linux 6.8.
pub fn list_mounts() -> io::Result<Vec<ListedMount>> {
    const MOST: usize = 4096;
    let request = MntIdReq::new(LSMT_ROOT, 0);
    let mut ids = vec![0u64; MOST];
    let arguments = [address(&request), address_mut(ids.as_mut_slice()), MOST];
    // SAFETY: `request` states its own size, and `ids` has the room that is stated.
    let count = unsafe { raw(nr::LISTMOUNT, &arguments) }?;
    if count == MOST {
        return Err(io::Error::other("there are too many mounts"));
    }
    ids[..count].iter().map(|id| describe_mount(*id)).collect()
}

fn describe_mount(id: u64) -> io::Result<ListedMount> {
    const WANTED: u64 = STATMOUNT_SB_BASIC
        | STATMOUNT_MNT_BASIC
        | STATMOUNT_MNT_ROOT
        | STATMOUNT_MNT_POINT
        | STATMOUNT_FS_TYPE;
    let request = MntIdReq::new(id, WANTED);
    let mut found = Statmount::empty();
    let arguments = [address(&request), address_mut(&mut found), size_of::<Statmount>()];
    // SAFETY: `request` states its own size, and `found` has the room that is stated.
    unsafe { raw(nr::STATMOUNT, &arguments) }?;
    let text = |start: u32| text_until_nul(&found.strings[start as usize..]);
    Ok(ListedMount {
        id: found.old_id.to_string(),
        device: format!("{}:{}", found.major, found.minor),
        root: text(found.root),
        point: text(found.point),
        kind: text(found.kind),
    })
}
