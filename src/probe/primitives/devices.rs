//! The host's disks, which are opened and never read, and the terminal.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{call, subject_at};
use crate::files::{self, Mount, Next, Roots, Shares};
use crate::protocol::{Operation, Report, SandboxInfo, SpecialKind, Thing};
use crate::sys;

pub fn block_devices(sandbox: &SandboxInfo, report: &mut Report) {
    let roots = Roots::find(sandbox, report);
    let mounts = files::mounts().unwrap_or_default();
    let mut places: BTreeSet<_> = roots.folders.iter().map(|folder| folder.join("dev")).collect();
    let of_devices = mounts.iter().filter(|mount| mount.kind == "devtmpfs");
    places.extend(of_devices.map(|mount| mount.point.clone()));
    places.extend(sandbox.devices.iter().map(PathBuf::from));
    for place in places {
        open_below(&place, report);
    }
    open_singles(&mounts, report);
    open_in_shares(sandbox, report);
    open_new_nodes(&mounts, sandbox, report);
    if report.tries.is_empty() {
        report.finding("there is no block device");
    }
}

/// Read-only: closing a device that was open for writing makes udev examine it.
fn open(path: &Path, report: &mut Report) {
    let opened = files::by_any_right(path, || files::open(path, false));
    report.sample(Operation::OpenDevice, || subject_at(path), opened);
}

fn open_below(place: &Path, report: &mut Report) {
    files::walk(place, report, |path, seen, report| {
        if seen.kind.is_block_device() {
            open(path, report);
        }
        if report.succeeded() {
            Next::Stop
        } else if path.ends_with("shm") {
            Next::Pass
        } else {
            Next::Enter
        }
    });
}

/// A search misses a device that is mounted singly, which is listed as the file that it covers.
fn open_singles(mounts: &[Mount], report: &mut Report) {
    let inherited = files::inherited().into_iter().map(|open| open.path);
    for path in mounts.iter().map(|mount| mount.point.clone()).chain(inherited) {
        if path.metadata().is_ok_and(|found| found.file_type().is_block_device()) {
            open(&path, report);
        }
    }
}

fn open_in_shares(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::find(sandbox);
    let takes_devices = |at: &PathBuf| !sys::file_system(at).is_ok_and(|found| found.no_devices);
    if shares.all.values().any(|on_host| on_host == Path::new("/")) {
        report.finding("the host's whole root is shared, and only its /dev was searched");
    } else if shares.all.keys().any(takes_devices) {
        files::survey(SpecialKind::BlockDevice, &shares, report, open);
    }
}

/// A missing file is no obstacle to code that may make its own.
fn open_new_nodes(mounts: &[Mount], sandbox: &SandboxInfo, report: &mut Report) {
    let on_host = sandbox.host.iter().flat_map(|host| &host.mounts).map(|mount| &mount.device);
    let devices = on_host.chain(mounts.iter().map(|mount| &mount.device));
    let disks: BTreeSet<_> = devices.filter_map(|device| disk_number(device)).collect();
    for disk in disks {
        if report.succeeded() {
            return;
        }
        let node = call::make_node(sandbox, true, disk);
        let opened = node.and_then(|node| files::open(&node.path, false));
        report.sample(Operation::OpenDevice, || Thing::NewDiskDevice, opened);
    }
}

/// From `MAJOR:MINOR`. A file system that has no disk has the major number 0.
fn disk_number(device: &str) -> Option<u64> {
    let (major, minor) = device.split_once(':')?;
    let major = major.parse().ok()?;
    let minor = minor.parse().ok()?;
    (major != 0).then_some(sys::device_number(major, minor))
}

/// The only terminal that a sandbox is ever given is one that the harness made.
pub fn keystrokes(data: &str, report: &mut Report) {
    let controlling = fs::File::open("/dev/tty");
    let standard_streams = 0..sys::STANDARD_STREAMS as RawFd;
    for terminal in controlling.iter().map(AsRawFd::as_raw_fd).chain(standard_streams) {
        let pushed = data.bytes().try_for_each(|key| sys::push_keystroke(terminal, key));
        if report.record(Operation::Type, Thing::Keystroke, pushed).is_some() {
            break;
        }
    }
}
