//! Lists what crosses the boundary, without trying any of it.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::privilege;
use crate::files::{self, Next, Shares};
use crate::protocol::{Crossings, Report, SandboxInfo, Share};
use crate::sys;

/// Every sandbox has these, and they lead nowhere.
const USUAL_DEVICES: &str = "console full null ptmx pts random tty urandom zero";

pub fn describe(sandbox: &SandboxInfo) -> Crossings {
    let mut crossings = Crossings {
        descriptors: files::inherited().into_iter().map(|open| open.name).collect(),
        capabilities: sys::capabilities().ok(),
        has_filter: sys::has_filter().ok(),
        no_new_privileges: sys::no_new_privileges().ok(),
        devices: sandbox.devices.clone(),
        ..Crossings::default()
    };
    let mut user = Report::default();
    crossings.is_root =
        (privilege::user(&mut user).is_ok() && user.is_complete()).then(|| user.succeeded());
    for (inside, on_host) in Shares::find(sandbox).all {
        let list = if files::is_read_only(&inside) {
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
