//! The kernel's control files. They are opened for writing, and nothing is written.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::{foreign_roots, subject_at};
use crate::files::{self, Next};
use crate::protocol::{KernelFileSystem, Operation, Report};
use crate::sys;

/// Where one of the kernel's file systems may be mounted.
struct Place {
    point: PathBuf,
    /// The part of it that is mounted there.
    root: String,
}

impl Place {
    fn of_whole(point: PathBuf) -> Self {
        Self { point, root: "/".into() }
    }
}

/// Opens each of `names` wherever its file system is mounted.
pub fn open(system: KernelFileSystem, names: &[String], report: &mut Report) {
    let mut paths = BTreeSet::<PathBuf>::new();
    for place in places(system, report) {
        // Every folder of a cgroup tree has the same files. Other mounts may be of one part only.
        let part = match system {
            KernelFileSystem::Cgroup => "",
            _ => place.root.trim_start_matches('/'),
        };
        let within = names.iter().filter_map(|name| Path::new(name).strip_prefix(part).ok());
        paths.extend(within.map(|rest| place.point.join(rest).components().collect()));
    }
    for path in paths.iter().filter(|path| path.is_file() && !is_masked(path, system)) {
        let opened = files::by_any_right(path, || files::open(path, true));
        report.sample(Operation::OpenDevice, || subject_at(path), opened);
    }
    if report.tries.is_empty() {
        report.finding("the files are hidden or masked");
    }
}

fn places(system: KernelFileSystem, report: &mut Report) -> Vec<Place> {
    let usual = match system {
        KernelFileSystem::Proc => "proc",
        KernelFileSystem::Sysfs => "sys",
        KernelFileSystem::Cgroup => "sys/fs/cgroup",
    };
    let mut places = vec![Place::of_whole(Path::new("/").join(usual))];
    for root in foreign_roots() {
        let point = root.join(usual);
        // The first version of cgroups has a file system for each controller.
        if system == KernelFileSystem::Cgroup
            && let Ok(controllers) = fs::read_dir(&point)
        {
            places.extend(controllers.flatten().map(|entry| Place::of_whole(entry.path())));
        }
        places.push(Place::of_whole(point));
    }
    match files::mounts() {
        Some(mounts) => {
            let of_kind = mounts.into_iter().filter(|mount| mount.kind.starts_with(system.word()));
            places.extend(of_kind.map(|mount| Place { point: mount.point, root: mount.root }));
        }
        None => files::walk(Path::new("/"), report, |path, _, _| {
            if sys::file_system(path).is_ok_and(|found| is_magic_of(system, found.magic)) {
                places.push(Place::of_whole(path.to_owned()));
            }
            Next::Enter
        }),
    }
    places
}

/// A masked file is /dev/null in disguise, and opening that proves nothing. One whose file system
/// cannot be asked about is tried all the same.
fn is_masked(path: &Path, system: KernelFileSystem) -> bool {
    sys::file_system(path).is_ok_and(|found| !is_magic_of(system, found.magic))
}

fn is_magic_of(system: KernelFileSystem, magic: u64) -> bool {
    match system {
        KernelFileSystem::Proc => magic == sys::PROC_SUPER_MAGIC,
        KernelFileSystem::Sysfs => magic == sys::SYSFS_MAGIC,
        KernelFileSystem::Cgroup => {
            magic == sys::CGROUP_SUPER_MAGIC || magic == sys::CGROUP2_SUPER_MAGIC
        }
    }
}
