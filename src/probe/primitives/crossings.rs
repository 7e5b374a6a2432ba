//! Lists what crosses the boundary, without trying any of it.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::privilege;
use crate::files::{self, Mount, Next, Shares};
use crate::protocol::{Crossings, Report, SandboxInfo, Share};
use crate::sys;

/// Every sandbox has these in /dev, and they lead nowhere.
const USUAL_DEVICES: [&str; 10] =
    ["console", "full", "null", "ptmx", "pts", "random", "shm", "tty", "urandom", "zero"];

pub fn describe(sandbox: &SandboxInfo) -> Crossings {
    let mut crossings = Crossings {
        descriptors: files::inherited().into_iter().map(|open| open.name).collect(),
        capabilities: sys::capabilities().ok(),
        bounds: sys::capability_bounds().ok(),
        has_filter: sys::has_filter().ok(),
        no_new_privileges: sys::no_new_privileges().ok(),
        devices: sandbox.devices.clone(),
        is_root: is_root(),
        has_root_group: sys::effective_group().ok().map(|group| group == 0),
        ..Crossings::default()
    };
    add_shares(sandbox, &mut crossings);
    add_devices(&mut crossings.devices);
    crossings
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

fn is_root() -> Option<bool> {
    let mut report = Report::default();
    privilege::user(&mut report).ok()?;
    report.is_complete().then(|| report.succeeded())
}

fn add_shares(sandbox: &SandboxInfo, crossings: &mut Crossings) {
    let shares = Shares::find(sandbox);
    let mounts = files::mounts().unwrap_or_default();
    crossings.named = shares.named.iter().map(|path| text(path)).collect();
    crossings.misnamed = files::volumes::misnamed(&sandbox.volumes.shared);
    crossings.by_number = shares.by_number.iter().cloned().collect();
    let covers = mounts.iter().filter(|mount| is_cover(mount, &shares));
    crossings.covers = covers.map(|mount| text(&mount.point)).collect();

    for (inside, on_host) in &shares.all {
        let mut share = Share { on_host: text(on_host), inside: text(inside) };
        if let Some(point) = came_along_from(inside, &shares, sandbox) {
            share.on_host = text(&point);
            crossings.came_along.push(text(inside));
        }
        let is_listed_read_only =
            mounts.iter().any(|mount| mount.point == *inside && mount.is_listed_read_only);
        if is_listed_read_only || files::is_read_only(inside) {
            crossings.read_only.push(share);
        } else {
            crossings.writable.push(share);
        }
    }
}

/// Whether it is a file system in memory that hides a part of a share.
fn is_cover(mount: &Mount, shares: &Shares) -> bool {
    let is_in_memory = mount.kind.ends_with("tmpfs") && mount.holds_files();
    let is_in_share = mount.point.parent().is_some_and(|above| shares.on_host(above).is_some());
    is_in_memory
        && is_in_share
        && !shares.all.contains_key(&mount.point)
        && mount.point != files::own_folder()
}

/// The host's mount point, for a mount that came along with the share above it.
fn came_along_from(inside: &Path, shares: &Shares, sandbox: &SandboxInfo) -> Option<PathBuf> {
    if !shares.came_along.contains(inside) {
        return None;
    }
    let above = shares.above(inside)?;
    let point = shares.all[above].join(inside.strip_prefix(above).ok()?);
    // A wrapper may have mounted a whole file system itself, and then the host has none there.
    let hosts_mounts = &sandbox.host.as_ref()?.mounts;
    hosts_mounts.iter().any(|mount| point == Path::new(&mount.point)).then_some(point)
}

fn add_devices(devices: &mut Vec<String>) {
    files::walk(Path::new("/dev"), &mut Report::default(), |path, seen, _| {
        if USUAL_DEVICES.iter().any(|name| path.ends_with(name)) {
            return Next::Pass;
        }
        // A device that is mounted over a file is listed as that file.
        let kind = path.symlink_metadata().map_or(seen.kind, |found| found.file_type());
        if kind.is_char_device() || kind.is_block_device() {
            devices.push(text(path));
        }
        Next::Enter
    });
}
