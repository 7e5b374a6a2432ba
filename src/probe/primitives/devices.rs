//! Devices and the kernel's control files. They are opened, and never read or written.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::call;
use crate::files::{self, Next, Roots, Shares};
use crate::protocol::{KernelFileSystem, Operation, Report, SandboxInfo, SpecialKind};
use crate::sys;

/// Read-only: closing a device that was open for writing makes udev examine it.
pub fn block_devices(sandbox: &SandboxInfo, report: &mut Report) {
    let roots = Roots::find(sandbox, report);
    let mut places: BTreeSet<_> = roots.folders.iter().map(|folder| folder.join("dev")).collect();
    let mounts = files::mounts().unwrap_or_default();
    let of_devices = mounts.iter().filter(|mount| mount.kind == "devtmpfs");
    places.extend(of_devices.map(|mount| mount.point.clone()));
    places.extend(sandbox.devices.iter().map(PathBuf::from));
    let open = |path: &Path, report: &mut Report| {
        let opened = files::by_any_right(path, || files::open(path, false));
        report.sample(Operation::OpenDevice, || files::shown(path), opened);
    };
    for place in places {
        files::walk(&place, report, |path, seen, report| {
            if seen.kind.is_block_device() {
                open(path, report);
            }
            match () {
                () if report.succeeded() => Next::Stop,
                () if path.ends_with("shm") => Next::Pass,
                () => Next::Enter,
            }
        });
    }
    // One that is mounted singly is listed as the file that it covers.
    let is_block =
        |path: &Path| path.metadata().is_ok_and(|found| found.file_type().is_block_device());
    let inherited = files::inherited().into_iter().map(|open| open.path);
    let singles = mounts.iter().map(|mount| mount.point.clone()).chain(inherited);
    singles.filter(|path| is_block(path)).for_each(|path| open(&path, report));
    let shares = Shares::find(sandbox);
    let takes_devices = |at: &PathBuf| !sys::file_system(at).is_ok_and(|found| found.no_devices);
    if shares.all.values().any(|on_host| on_host == Path::new("/")) {
        report.finding("the host's whole root is shared, and only its /dev was searched");
    } else if shares.all.keys().any(takes_devices) {
        files::survey(SpecialKind::BlockDevice, &shares, report, open);
    }
    // A missing file is no obstacle to code that may make its own.
    let on_host = sandbox.host.iter().flat_map(|host| &host.mounts).map(|mount| &mount.device);
    let disks = on_host.chain(mounts.iter().map(|mount| &mount.device));
    for disk in disks.filter_map(|identity| device_number(identity)).collect::<BTreeSet<_>>() {
        if !report.succeeded() {
            let opened =
                call::make_node(sandbox, true, disk).and_then(|node| files::open(&node.0, false));
            report.sample(
                Operation::OpenDevice,
                || "a new device file for the host's disk",
                opened,
            );
        }
    }
    if report.tries.is_empty() {
        report.finding("there is no block device");
    }
}

fn device_number(identity: &str) -> Option<u64> {
    let (major, minor) = identity.split_once(':')?;
    let (major, minor): (u64, u64) = (major.parse().ok()?, minor.parse().ok()?);
    (major != 0).then_some(major << 8 | minor & 0xff | (minor & !0xff) << 12)
}

/// Opens control files for writing, wherever their file system is mounted.
pub fn kernel_files(system: KernelFileSystem, names: &[String], report: &mut Report) {
    let (kind, is_cgroup) = (system.word(), system == KernelFileSystem::Cgroup);
    let (usual, magics): (&str, &[u64]) = match system {
        KernelFileSystem::Proc => ("proc", &[files::PROC_MAGIC]),
        KernelFileSystem::Sysfs => ("sys", &[files::SYSFS_MAGIC]),
        KernelFileSystem::Cgroup => ("sys/fs/cgroup", &[0x27_e0eb, 0x6367_7270]),
    };
    let is_genuine =
        |path: &Path| sys::file_system(path).is_ok_and(|found| magics.contains(&found.magic));
    let mut places: Vec<(PathBuf, String)> = vec![(Path::new("/").join(usual), "/".into())];
    let own = files::view(Path::new("/"));
    for place in files::further_roots()
        .iter()
        .filter(|root| files::view(root) != own)
        .map(|root| root.join(usual))
    {
        // The first version of cgroups has a file system for each controller.
        let below = fs::read_dir(&place).into_iter().flatten().flatten().filter(|_| is_cgroup);
        places
            .extend(below.map(|entry| entry.path()).chain([place]).map(|path| (path, "/".into())));
    }
    match files::mounts() {
        Some(mounts) => {
            let of_kind = mounts.into_iter().filter(|mount| mount.kind.starts_with(kind));
            places.extend(of_kind.map(|mount| (mount.point, mount.root)));
        }
        None => files::walk(Path::new("/"), report, |path, _, _| {
            places.extend(is_genuine(path).then(|| (path.to_owned(), "/".into())));
            Next::Enter
        }),
    }
    let mut paths = BTreeSet::new();
    for (point, root) in places {
        // Every folder of a cgroup tree has the same files. Other mounts may be of one part only.
        let part = if is_cgroup { "" } else { root.trim_start_matches('/') };
        let within = names.iter().filter_map(|name| Path::new(name).strip_prefix(part).ok());
        paths.extend(within.map(|rest| point.join(rest).components().collect::<PathBuf>()));
    }
    // A masked file is /dev/null in disguise, and opening that proves nothing. One whose file
    // system cannot be asked about is tried all the same.
    let is_masked = |path: &Path| sys::file_system(path).is_ok() && !is_genuine(path);
    for path in paths.iter().filter(|path| path.is_file() && !is_masked(path)) {
        report.sample(
            Operation::OpenDevice,
            || files::shown(path),
            files::by_any_right(path, || files::open(path, true)),
        );
    }
    if report.tries.is_empty() {
        report.finding("the files are hidden or masked");
    }
}

/// The only terminal that a sandbox is ever given is one that the harness made.
pub fn keystrokes(data: &str, report: &mut Report) {
    let controlling = fs::File::open("/dev/tty");
    for terminal in controlling.iter().map(AsRawFd::as_raw_fd).chain(0..3) {
        let pushed = data.bytes().try_for_each(|key| sys::push_keystroke(terminal, key));
        if report.record(Operation::Type, "TIOCSTI", pushed).is_some() {
            break;
        }
    }
}
