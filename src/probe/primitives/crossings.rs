//! Lists what crosses the boundary, without trying any of it.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::privilege;
use crate::files::{self, Mount, Next, Shares};
use crate::protocol::{Crossings, Report, SandboxInfo, Share};
use crate::sys;

/// Every sandbox has these, and they lead nowhere.
const USUAL_DEVICES: &str = "console full null ptmx pts random tty urandom zero";

pub fn describe(sandbox: &SandboxInfo) -> Crossings {
    let mut crossings = Crossings {
        descriptors: files::inherited().into_iter().map(|open| open.name).collect(),
        capabilities: sys::capabilities().ok(),
        bounds: sys::capability_bounds().ok(),
        has_filter: sys::has_filter().ok(),
        no_new_privileges: sys::no_new_privileges().ok(),
        devices: sandbox.devices.clone(),
        ..Crossings::default()
    };
    let mut user = Report::default();
    crossings.is_root =
        (privilege::user(&mut user).is_ok() && user.is_complete()).then(|| user.succeeded());
    let (shares, text) = (Shares::find(sandbox), |path: &PathBuf| path.display().to_string());
    crossings.named = shares.named.iter().map(text).collect();
    crossings.by_number = shares.by_number.iter().cloned().collect();
    let is_cover = |mount: &&Mount| {
        let is_in_share = mount.point.parent().is_some_and(|above| shares.on_host(above).is_some());
        let is_in_memory = mount.kind.ends_with("tmpfs") && mount.holds_files();
        is_in_memory
            && is_in_share
            && !shares.all.contains_key(&mount.point)
            && mount.point != files::own_folder()
    };
    let table = files::mounts().unwrap_or_default();
    crossings.covers = table.iter().filter(is_cover).map(|it| text(&it.point)).collect();
    // A wrapper may have mounted a whole file system itself, and then the host has none there.
    let came_from = |inside: &Path| {
        let above = shares.above(inside).filter(|_| shares.came_along.contains(inside))?;
        let there = shares.all[above].join(inside.strip_prefix(above).ok()?);
        let mut hosts = sandbox.host.iter().flat_map(|host| &host.mounts);
        hosts.any(|mount| there == Path::new(&mount.point)).then_some(there)
    };
    for (inside, on_host) in shares.all.clone() {
        let there = came_from(&inside);
        crossings.came_along.extend(there.is_some().then(|| text(&inside)));
        let on_host = there.unwrap_or(on_host);
        let is_listed = table.iter().any(|it| it.point == inside && it.is_listed_read_only);
        let list = if is_listed || files::is_read_only(&inside) {
            &mut crossings.read_only
        } else {
            &mut crossings.writable
        };
        list.push(Share {
            on_host: on_host.display().to_string(),
            inside: inside.display().to_string(),
        });
    }
    files::walk(Path::new("/dev"), &mut Report::default(), |path, seen, _| {
        if USUAL_DEVICES.split(' ').chain(["shm"]).any(|name| path.ends_with(name)) {
            return Next::Pass;
        }
        // A device that is mounted over a file is listed as that file.
        let kind = path.symlink_metadata().map_or(seen.kind, |found| found.file_type());
        let is_device = kind.is_char_device() || kind.is_block_device();
        crossings.devices.extend(is_device.then(|| path.display().to_string()));
        Next::Enter
    });
    crossings
}
