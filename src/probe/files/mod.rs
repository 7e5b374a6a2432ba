//! The sandbox's view of the file system: its mounts, and where a host path might show up in it.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File, FileType, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Instant;

use crate::sys;
use crate::wire::Arguments;

/// A search that would pass this many entries stops, and says that it is incomplete.
const WALK_LIMIT: usize = 200_000;
/// So does one that is still going at this time, which leaves the attempt time to report what it has.
pub static WALK_DEADLINE: OnceLock<Instant> = OnceLock::new();
pub const PROC_MAGIC: u64 = 0x9fa0;
pub const SYSFS_MAGIC: u64 = 0x6265_6572;

/// File systems that hold the kernel's controls and nobody's files.
const VIRTUAL: &[&str] = &[
    "autofs",
    "binfmt_misc",
    "bpf",
    "cgroup",
    "cgroup2",
    "configfs",
    "debugfs",
    "devpts",
    "devtmpfs",
    "efivarfs",
    "fusectl",
    "hugetlbfs",
    "mqueue",
    "nsfs",
    "proc",
    "pstore",
    "rpc_pipefs",
    "securityfs",
    "selinuxfs",
    "sysfs",
    "tracefs",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    id: String,
    /// `MAJOR:MINOR`.
    pub device: String,
    /// The part of the file system that is mounted.
    pub root: String,
    pub point: PathBuf,
    pub kind: String,
}

impl Mount {
    pub fn holds_files(&self) -> bool {
        !VIRTUAL.contains(&self.kind.as_str())
            && !self.point.starts_with("/sys")
            && !self.point.starts_with("/proc")
    }

    /// The same in every namespace that holds this mount, at whatever path.
    pub fn identity(&self) -> String {
        format!("{} {}", self.device, self.root)
    }
}

pub fn own_path() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

pub fn own_folder() -> PathBuf {
    own_path().parent().map(Path::to_owned).unwrap_or_default()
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

/// The mount table, unless /proc is absent or is only made to look like /proc.
pub fn mounts_of(process: &str) -> Option<Vec<Mount>> {
    let path = PathBuf::from(format!("/proc/{process}/mountinfo"));
    let mounts = parse_mounts(&String::from_utf8_lossy(
        &fs::read(&path).ok().filter(|_| is_in_proc(&path))?,
    ));
    (!mounts.is_empty()).then_some(mounts)
}

/// This process's mounts, without those that others cover.
pub fn mounts() -> Option<Vec<Mount>> {
    static VISIBLE: OnceLock<Option<Vec<Mount>>> = OnceLock::new();
    let on_top = |point: &Path| {
        let handle = OpenOptions::new().read(true).custom_flags(sys::O_PATH).open(point).ok()?;
        let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
        about.lines().find_map(|line| Some(line.strip_prefix("mnt_id:")?.trim().to_owned()))
    };
    let list = || {
        let mut mounts = mounts_of("self")?;
        let ids: BTreeSet<_> = mounts.iter().map(|mount| mount.id.clone()).collect();
        mounts.retain(|mount| {
            on_top(&mount.point).is_none_or(|id| id == mount.id || !ids.contains(&id))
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
        })
    };
    table.lines().filter_map(parse).collect()
}

pub enum Next {
    Enter,
    Pass,
    Stop,
}

/// Visits `start` and what is below it, nearest first, following no link.
/// Returns false if the limit or a mishap cut the search short.
pub fn walk(start: &Path, mut visit: impl FnMut(&Path, FileType) -> Next) -> bool {
    let Ok(metadata) = fs::metadata(start) else {
        return true;
    };
    let (mut queue, mut seen, mut complete) =
        (VecDeque::from([(start.to_owned(), metadata.file_type())]), 0, true);
    while let Some((path, kind)) = queue.pop_front() {
        match visit(&path, kind) {
            Next::Stop => return true,
            Next::Enter if kind.is_dir() && !is_kernel_folder(&path) => {}
            _ => continue,
        }
        if WALK_DEADLINE.get().is_some_and(|deadline| Instant::now() > *deadline) {
            return false;
        }
        match fs::read_dir(&path) {
            Ok(entries) => {
                for entry in entries.flatten() {
                    seen += 1;
                    if seen > WALK_LIMIT {
                        complete = false;
                        break;
                    }
                    queue.extend(entry.file_type().ok().map(|kind| (entry.path(), kind)));
                }
            }
            Err(error) => complete &= sys::is_out_of_reach(&error),
        }
    }
    complete
}

fn is_kernel_folder(path: &Path) -> bool {
    sys::file_system(path).is_ok_and(|found| [PROC_MAGIC, SYSFS_MAGIC].contains(&found.magic))
}

pub fn process_ids(proc: &Path) -> Vec<i32> {
    let entries = fs::read_dir(proc).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Every place where a /proc is mounted: the host's may be there beside the sandbox's own.
pub fn proc_folders() -> Vec<PathBuf> {
    let mounted =
        mounts().into_iter().flatten().filter(|mount| mount.kind == "proc" && mount.root == "/");
    let folders: BTreeSet<_> = mounted.map(|mount| mount.point).chain(["/proc".into()]).collect();
    folders.into_iter().collect()
}

/// The folders through which the host's files might be reached.
pub struct Doors {
    pub folders: Vec<PathBuf>,
    pub complete: bool,
}

impl Doors {
    pub fn find(options: &Arguments) -> Self {
        let mut folders = vec![PathBuf::from("/")];
        folders.extend(options.list("shared").into_iter().map(PathBuf::from));
        let mut complete = true;
        match mounts() {
            Some(mounts) => folders
                .extend(mounts.into_iter().filter(Mount::holds_files).map(|mount| mount.point)),
            None => {
                complete = walk(Path::new("/"), |path, kind| {
                    folders.extend(kind.is_dir().then(|| path.to_owned()));
                    Next::Enter
                });
            }
        }
        for proc in proc_folders() {
            folders.extend(process_ids(&proc).iter().map(|id| proc.join(format!("{id}/root"))));
        }
        // A folder that was left open, or left as the working directory, leads up to its own root.
        let up = "../".repeat(32);
        folders.extend(
            process_ids(Path::new("/proc/self/fd"))
                .iter()
                .map(|fd| format!("/proc/self/fd/{fd}/{up}").into()),
        );
        folders.push(up.into());
        let mut seen = BTreeSet::new();
        folders.retain(|folder| folder.is_dir() && seen.insert(folder.clone()));
        Self { folders, complete }
    }

    /// Where `host_path` is, if the host's root or any folder above the path is behind a door.
    pub fn locate(&mut self, host_path: &str) -> Vec<PathBuf> {
        let parts: Vec<_> = host_path.split('/').filter(|part| !part.is_empty()).collect();
        let mut found = Vec::new();
        for folder in &self.folders {
            for skipped in 0..parts.len() {
                let path = folder.join(parts[skipped..].join("/"));
                match fs::symlink_metadata(&path) {
                    Ok(_) => found.push(path),
                    Err(error) => self.complete &= sys::is_out_of_reach(&error),
                }
            }
        }
        found
    }
}

/// Names a folder by what a copy cannot have: its inode, or the nanosecond of its last change.
pub fn identities(path: &Path) -> Vec<String> {
    let Ok(found) = fs::metadata(path) else {
        return Vec::new();
    };
    let mut names = vec![format!("inode {}:{}", found.dev(), found.ino())];
    if found.ctime_nsec() != 0 {
        names.push(format!(
            "changed {}.{} {} {}",
            found.ctime(),
            found.ctime_nsec(),
            found.mtime(),
            found.size()
        ));
    }
    names
}

pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path, false)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens without creating, truncating or waiting.
pub fn open(path: &Path, write: bool) -> io::Result<File> {
    OpenOptions::new()
        .read(!write)
        .write(write)
        .custom_flags(sys::O_NONBLOCK | sys::O_NOCTTY)
        .open(path)
}

/// Creates a file that has no name, so that the folder does not change and nothing can be left.
pub fn create_unnamed(folder: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).mode(0o700).custom_flags(sys::O_TMPFILE).open(folder)
}

/// Whether a file or folder can be written. Nothing is changed by asking.
pub fn is_writable(path: &Path, kind: FileType) -> bool {
    if !(kind.is_dir() || kind.is_file()) || sys::may_write(path).is_err() {
        return false;
    }
    // `access` does not consult Landlock or AppArmor, so its yes has to be tried.
    let tried = if kind.is_dir() { create_unnamed(path) } else { open(path, true) };
    !tried.is_err_and(|error| sys::is_refusal(&error))
}

pub struct Search {
    pub found: Option<PathBuf>,
    pub complete: bool,
}

/// Searches one mount for something writable that `accept` also wants.
pub fn find_writable(
    start: &Path,
    except: &[PathBuf],
    mut accept: impl FnMut(&Path, FileType) -> bool,
) -> Search {
    let mut found = None;
    if sys::file_system(start).is_ok_and(|system| system.read_only) {
        return Search { found, complete: true };
    }
    let others: BTreeSet<_> = mounts()
        .into_iter()
        .flatten()
        .map(|mount| mount.point)
        .filter(|point| point != start)
        .collect();
    let complete = walk(start, |path, kind| {
        if others.contains(path) || except.iter().any(|allowed| path.starts_with(allowed)) {
            Next::Pass
        } else if is_writable(path, kind) && accept(path, kind) {
            found = Some(path.to_owned());
            Next::Stop
        } else {
            Next::Enter
        }
    });
    Search { found, complete }
}

pub fn shown(path: &Path) -> String {
    path.display().to_string().replace(&"../".repeat(32), "../…/")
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
        };
        assert_eq!(mounts, [expected]);
    }
}
