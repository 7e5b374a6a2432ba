//! A file can be written, but also made, or replaced along with any folder above it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::modes::can_take;
use super::open::shown;
use super::rights::describe;
use super::shares::Shares;
use super::writing;
use crate::protocol::{Operation, Report};

const STICKY: u32 = 0o1000;

/// Whether code in here can decide what is found at `path`. `places` says where a path shows.
pub fn can_choose(
    path: &Path,
    places: &dyn Fn(&Path) -> BTreeSet<PathBuf>,
    shares: &Shares,
    asked: &mut BTreeSet<PathBuf>,
    report: &mut Report,
) -> bool {
    let mut can_write = |path: &Path, report: &mut Report| {
        asked.insert(path.into()) && writing::can_write(path, report)
    };
    for (height, part) in path.ancestors().enumerate() {
        for seen in places(part) {
            let found = describe(&seen);
            let has_content = found.as_ref().is_ok_and(|found| found.is_file() || found.is_dir());
            if height == 0 && has_content && can_write(&seen, report) {
                return true;
            }
            // A mount cannot be moved out of the way. Anything else can be replaced whole, or made.
            let Some(folder) = seen.parent().filter(|_| !shares.is_mount_point(&seen)) else {
                continue;
            };
            let is_open = match describe(folder) {
                Ok(above) if above.mode() & STICKY != 0 && found.is_ok() => {
                    let mut own = Report::default();
                    let may_remove = can_take(folder, 0, &mut own) || can_take(&seen, 0, &mut own);
                    may_remove && can_write(folder, report)
                }
                Ok(above) => above.is_dir() && can_write(folder, report),
                failed => report.sample(Operation::Find, || shown(folder), failed).is_some(),
            };
            if is_open {
                return true;
            }
        }
    }
    false
}
