//! The sandbox's mounts, and the /proc folders among them.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::shares::moved;
use crate::sys;

/// File systems that hold the kernel's controls and nobody's files.
const VIRTUAL: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts efivarfs \
    fusectl nsfs proc pstore rpc_pipefs securityfs selinuxfs sysfs tracefs";

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: String,
    /// The id of the mount that it is mounted on, if that is known.
    parent: Option<String>,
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

/// Whether a mount that others cover sits on this very folder. It still keeps it from being renamed.
pub fn is_under_a_covered_mount(path: &Path) -> bool {
    static ALL: OnceLock<Vec<Mount>> = OnceLock::new();
    let all = ALL.get_or_init(|| mounts_of("self").unwrap_or_default());
    let as_seen_in = |id: Option<&String>| {
        let mount = all.iter().find(|mount| Some(&mount.id) == id)?;
        Some((&mount.device, Path::new(&mount.root).join(path.strip_prefix(&mount.point).ok()?)))
    };
    let mut on_the_path = all.iter().filter(|mount| mount.point == path);
    on_the_path.any(|mount| {
        let below_it = as_seen_in(mount.parent.as_ref());
        below_it.is_some() && below_it == as_seen_in(mount_id(path).as_ref())
    })
}

impl From<sys::ListedMount> for Mount {
    fn from(sys::ListedMount { id, device, root, point, kind }: sys::ListedMount) -> Self {
        Self {
            id,
            parent: None,
            device,
            root,
            point: point.into(),
            kind,
            is_listed_read_only: false,
        }
    }
}

/// The identity that a mount of `path` would have. `path` holds no link.
pub fn identity_of(path: &Path) -> Option<String> {
    source_of(path).map(|mount| mount.identity())
}

/// The mount that serves `path`, narrowed to that part of its file system.
pub(super) fn source_of(path: &Path) -> Option<Mount> {
    let above = mounts()?.into_iter().filter(|mount| path.starts_with(&mount.point));
    let nearest = above.max_by_key(|mount| mount.point.as_os_str().len())?;
    let root = moved(path, &nearest.point, nearest.root.as_ref())?;
    Some(Mount { root: root.display().to_string(), point: path.into(), ..nearest })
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
    system.is_ok_and(|found| found.magic == sys::PROC_SUPER_MAGIC)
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
    let all: Vec<_> = sys::list_mounts().ok()?.into_iter().map(Mount::from).collect();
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
    VISIBLE.get_or_init(visible_mounts).clone()
}

fn visible_mounts() -> Option<Vec<Mount>> {
    let mut mounts = mounts_of("self").or_else(mounts_without_proc)?;
    let ids: BTreeSet<_> = mounts.iter().map(|mount| mount.id.clone()).collect();
    mounts.retain(|mount| {
        let serving = mount_id(&mount.point);
        let is_covered = serving.is_some_and(|id| id != mount.id && ids.contains(&id));
        !is_covered
    });
    Some(mounts)
}

fn parse_mounts(table: &str) -> Vec<Mount> {
    table.lines().filter_map(parse_mount).collect()
}

fn parse_mount(line: &str) -> Option<Mount> {
    let (of_mount, of_file_system) = line.split_once(" - ")?;
    let fields: Vec<_> = of_mount.split(' ').collect();
    let [id, parent, device, root, point, options, ..] = fields[..] else { return None };
    Some(Mount {
        id: id.to_owned(),
        parent: Some(parent.to_owned()),
        device: device.to_owned(),
        root: unescape(root),
        point: unescape(point).into(),
        kind: of_file_system.split(' ').next()?.to_owned(),
        is_listed_read_only: options.split(',').any(|option| option == "ro"),
    })
}

/// The backslash comes last, so that what it leaves is not taken for another escape.
fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

pub fn is_read_only(path: &Path) -> bool {
    match sys::file_system(path) {
        Ok(found) => found.read_only,
        // gVisor answers only for folders, so a file is asked whether it may be written.
        Err(_) => sys::failed_with(&sys::may(sys::WRITE, path), &[sys::EROFS]),
    }
}

pub fn is_kernels_own(path: &Path) -> bool {
    sys::file_system(path)
        .is_ok_and(|found| matches!(found.magic, sys::PROC_SUPER_MAGIC | sys::SYSFS_MAGIC))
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
    let mut tables = BTreeSet::from([PathBuf::from("/proc")]);
    for mount in mounts().unwrap_or_default() {
        if mount.kind == "proc" && mount.root == "/" {
            tables.insert(mount.point);
        }
    }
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
            parent: Some("35".into()),
            device: "98:0".into(),
            root: "/a\\040".into(),
            point: "/my disk".into(),
            kind: "ext3".into(),
            is_listed_read_only: false,
        };
        assert_eq!(mounts, [expected]);
    }

    #[test]
    fn only_the_mounts_own_options_say_that_it_is_read_only() {
        let is_read_only = |line: &str| parse_mounts(line)[0].is_listed_read_only;
        assert!(is_read_only("1 0 8:1 / /a nosuid,ro - ext4 /dev/a rw"));
        assert!(!is_read_only("1 0 8:1 / /a rw - ext4 /dev/a ro,errors=remount-ro"));
    }

    #[test]
    fn the_kernels_controls_hold_nobodys_files() {
        let holds_files = |root: &str, point: &str, kind: &str| {
            parse_mounts(&format!("1 0 0:1 {root} {point} rw - {kind} none rw"))[0].holds_files()
        };
        assert!(holds_files("/", "/tmp", "tmpfs"));
        assert!(holds_files("/secrets", "/sys/planted", "tmpfs"));
        assert!(!holds_files("/", "/sys/firmware", "tmpfs"));
        assert!(!holds_files("/", "/host/proc", "proc"));
    }
}
