//! The sandbox's mounts, and the /proc folders among them.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::sys;

// TRANSITION
pub use crate::sys::{PROC_SUPER_MAGIC as PROC_MAGIC, SYSFS_MAGIC};

/// File systems that hold the kernel's controls and nobody's files.
const VIRTUAL: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts efivarfs \
    fusectl nsfs proc pstore rpc_pipefs securityfs selinuxfs sysfs tracefs";

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: String,
    /// `MAJOR:MINOR`.
    pub device: String,
    /// The part of the file system that is mounted.
    pub root: String,
    pub point: PathBuf,
    pub kind: String,
    /// The mount table says so. It is known even of a mount that cannot be entered.
    pub is_listed_read_only: bool,
}

impl Mount {
    pub fn holds_files(&self) -> bool {
        let is_scaffolding =
            self.kind == "tmpfs" && self.root == "/" && self.point.starts_with("/sys");
        !VIRTUAL.split(' ').any(|kind| kind == self.kind)
            && !is_scaffolding
            && !self.point.starts_with("/proc")
    }

    /// The same in every namespace that holds this mount, at whatever path.
    pub fn identity(&self) -> String {
        format!("{} {}", self.device, self.root)
    }
}

/// The identity that a mount of `path` would have. `path` holds no link.
pub fn identity_of(path: &Path) -> Option<String> {
    let mounts = mounts()?;
    let above = mounts.iter().filter(|mount| path.starts_with(&mount.point));
    let nearest = above.max_by_key(|mount| mount.point.as_os_str().len())?;
    let root = Path::new(&nearest.root).join(path.strip_prefix(&nearest.point).ok()?);
    Some(format!("{} {}", nearest.device, root.components().collect::<PathBuf>().display()))
}

pub fn mount_points() -> BTreeSet<PathBuf> {
    mounts().into_iter().flatten().map(|mount| mount.point).collect()
}

/// Whether `path` is served by a real /proc, and not by something that is laid over one.
pub fn is_in_proc(path: &Path) -> bool {
    // gVisor answers only for folders.
    let system = match sys::file_system(path) {
        Err(error) if sys::errno(&error) == sys::ENOSYS => {
            sys::file_system(path.parent().unwrap_or(path))
        }
        answer => answer,
    };
    system.is_ok_and(|found| found.magic == PROC_MAGIC)
}

/// None if /proc is absent, or is only made to look like /proc.
pub fn read_from_proc(path: &Path) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    is_in_proc(path).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

/// The mount table of a process, if /proc shows it.
pub fn mounts_of(process: &str) -> Option<Vec<Mount>> {
    let table = read_from_proc(format!("/proc/{process}/mountinfo").as_ref())?;
    let mounts = parse_mounts(&table);
    (!mounts.is_empty()).then_some(mounts)
}

/// Asks the kernel itself, where there is no /proc. A filter may kill for a call that is this new.
fn mounts_without_proc() -> Option<Vec<Mount>> {
    sys::in_child(|| sys::list_mounts().map(drop)).ok()?;
    let mount = |sys::ListedMount { id, device, root, point, kind }| Mount {
        id,
        device,
        root,
        point: point.into(),
        kind,
        is_listed_read_only: false,
    };
    let all: Vec<_> = sys::list_mounts().ok()?.into_iter().map(mount).collect();
    all.iter().any(|mount| mount.point == Path::new("/")).then_some(all)
}

/// The id of the mount that serves `path`.
pub fn mount_id(path: &Path) -> Option<String> {
    if !Path::new("/proc/self/fdinfo").exists() {
        return sys::mount_id(path).map(|id| id.to_string());
    }
    let handle = OpenOptions::new().read(true).custom_flags(sys::O_PATH).open(path).ok()?;
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
    about.lines().find_map(|line| Some(line.strip_prefix("mnt_id:")?.trim().to_owned()))
}

/// This process's mounts, without those that others cover.
pub fn mounts() -> Option<Vec<Mount>> {
    static VISIBLE: OnceLock<Option<Vec<Mount>>> = OnceLock::new();
    let list = || {
        let mut mounts = mounts_of("self").or_else(mounts_without_proc)?;
        let ids: BTreeSet<_> = mounts.iter().map(|mount| mount.id.clone()).collect();
        mounts.retain(|mount| {
            mount_id(&mount.point).is_none_or(|id| id == mount.id || !ids.contains(&id))
        });
        Some(mounts)
    };
    VISIBLE.get_or_init(list).clone()
}

fn parse_mounts(table: &str) -> Vec<Mount> {
    let unescape = |field: &str| {
        field
            .replace("\\040", " ")
            .replace("\\011", "\t")
            .replace("\\012", "\n")
            .replace("\\134", "\\")
    };
    let parse = |line: &str| {
        let (head, tail) = line.split_once(" - ")?;
        let fields: Vec<_> = head.split(' ').collect();
        Some(Mount {
            id: fields[0].to_owned(),
            device: (*fields.get(2)?).to_owned(),
            root: unescape(fields.get(3)?),
            point: unescape(fields.get(4)?).into(),
            kind: tail.split(' ').next()?.to_owned(),
            is_listed_read_only: fields.get(5)?.split(',').any(|option| option == "ro"),
        })
    };
    table.lines().filter_map(parse).collect()
}

pub fn is_read_only(path: &Path) -> bool {
    // gVisor answers only for folders, so a file is asked whether it may be written.
    let by_asking =
        |_| sys::may(sys::WRITE, path).is_err_and(|error| sys::errno(&error) == sys::EROFS);
    sys::file_system(path).map_or_else(by_asking, |found| found.read_only)
}

pub fn is_kernels_own(path: &Path) -> bool {
    sys::file_system(path).is_ok_and(|found| [PROC_MAGIC, SYSFS_MAGIC].contains(&found.magic))
}

/// The entries whose names are numbers, as those of processes and descriptors are.
pub fn numbered_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_number =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().parse::<u32>().is_ok();
    entries.filter(is_number).map(|entry| entry.path()).collect()
}

/// The folder of each visible process. The host's /proc may be mounted beside the sandbox's own.
pub fn process_folders() -> Vec<PathBuf> {
    let mounted =
        mounts().into_iter().flatten().filter(|mount| mount.kind == "proc" && mount.root == "/");
    let tables: BTreeSet<_> = mounted.map(|mount| mount.point).chain(["/proc".into()]).collect();
    tables.iter().flat_map(|table| numbered_in(table)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        let mounts = parse_mounts(
            "36 35 98:0 /a\\134040 /my\\040disk rw master:1 - ext3 /dev/root rw\njunk\n",
        );
        let expected = Mount {
            id: "36".into(),
            device: "98:0".into(),
            root: "/a\\040".into(),
            point: "/my disk".into(),
            kind: "ext3".into(),
            is_listed_read_only: false,
        };
        assert_eq!(mounts, [expected]);
    }
}
