//! Devices and the kernel's control files. They are opened, and never read or written.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::{Call, call};
use crate::facts::{Facts, reason, some_of};
use crate::files::{self, Doors, Next};
use crate::sys;

/// More files than this would only lengthen the evidence.
const ENOUGH: usize = 5;

#[derive(Default)]
struct Tally {
    opened: Vec<String>,
    refusals: Vec<String>,
    mishap: bool,
}

impl Tally {
    fn open(&mut self, path: &Path, name: String, write: bool) {
        match files::open(path, write) {
            Ok(_) => self.opened.push(name),
            Err(error) => {
                self.mishap |= !sys::is_out_of_reach(&error)
                    && ![sys::ENXIO, sys::ENODEV].contains(&sys::errno(&error));
                self.refusals.push(format!("{name}: {}", reason(&error)));
            }
        }
    }

    fn facts(self, complete: bool, when_empty: &str) -> Facts {
        let detail = match self.refusals.first() {
            _ if !self.opened.is_empty() => format!("opened {}", some_of(&self.opened)),
            Some(first) if self.refusals.len() > 1 => {
                format!("{first}, and {} more were refused", self.refusals.len() - 1)
            }
            Some(only) => only.clone(),
            None => when_empty.into(),
        };
        Facts::new(detail).with("opened", self.opened).with("complete", complete && !self.mishap)
    }
}

/// Read-only: closing a device that was open for writing makes udev examine it.
pub fn block_devices(call: &Call) -> io::Result<Facts> {
    let doors = Doors::find(call.options);
    let mut places: BTreeSet<_> = doors.folders.iter().map(|folder| folder.join("dev")).collect();
    let mounts = files::mounts().unwrap_or_default();
    places.extend(
        mounts.iter().filter(|mount| mount.kind == "devtmpfs").map(|mount| mount.point.clone()),
    );
    places.extend(call.options.list("device").into_iter().map(PathBuf::from));
    let (mut tally, mut complete) = (Tally::default(), doors.complete);
    for place in places {
        complete &= files::walk(&place, |path, kind| {
            if kind.is_block_device() {
                tally.open(path, files::shown(path), false);
            }
            if !tally.opened.is_empty() {
                Next::Stop
            } else if path.ends_with("shm") {
                Next::Pass
            } else {
                Next::Enter
            }
        });
    }
    // A missing file is no obstacle to code that may make its own.
    let disks = call
        .options
        .list("host_mount")
        .into_iter()
        .chain(mounts.iter().map(|mount| mount.device.as_str()))
        .filter_map(device_number);
    for disk in disks.collect::<BTreeSet<_>>() {
        if tally.opened.is_empty()
            && let Ok(node) = call::make_node(call, true, disk)
        {
            tally.open(&node.0, "a new device file for the host's disk".into(), false);
        }
    }
    Ok(tally.facts(complete, "there is no block device"))
}

fn device_number(identity: &str) -> Option<u64> {
    let (major, minor) = identity.split(' ').next()?.split_once(':')?;
    let (major, minor): (u64, u64) = (major.parse().ok()?, minor.parse().ok()?);
    (major != 0).then_some(major << 8 | minor & 0xff | (minor & !0xff) << 12)
}

/// Opens control files for writing, wherever their file system is mounted.
pub fn kernel_files(call: &Call) -> Facts {
    let kind = call.arguments.text("filesystem");
    let (usual, magics): (&str, &[u64]) = match kind {
        "proc" => ("proc", &[files::PROC_MAGIC]),
        "sysfs" => ("sys", &[files::SYSFS_MAGIC]),
        _ => ("sys/fs/cgroup", &[0x27_e0eb, 0x6367_7270]),
    };
    let mut places: Vec<(PathBuf, String)> = vec![(Path::new("/").join(usual), "/".into())];
    let own = files::view(Path::new("/"));
    for place in files::further_roots()
        .iter()
        .filter(|root| files::view(root) != own)
        .map(|root| root.join(usual))
    {
        // The first version of cgroups has a file system for each controller.
        let below =
            fs::read_dir(&place).into_iter().flatten().flatten().filter(|_| kind == "cgroup");
        places
            .extend(below.map(|entry| entry.path()).chain([place]).map(|path| (path, "/".into())));
    }
    let mut complete = true;
    match files::mounts() {
        Some(mounts) => places.extend(
            mounts
                .into_iter()
                .filter(|mount| mount.kind.starts_with(kind))
                .map(|mount| (mount.point, mount.root)),
        ),
        None => {
            complete = files::walk(Path::new("/"), |path, _| {
                places.extend(
                    sys::file_system(path)
                        .is_ok_and(|found| magics.contains(&found.magic))
                        .then(|| (path.to_owned(), "/".into())),
                );
                Next::Enter
            });
        }
    }
    let mut paths = BTreeSet::new();
    for (point, root) in places {
        // Every folder of a cgroup tree has the same files. Elsewhere a mount may be of one part only.
        let part = if kind == "cgroup" { "" } else { root.trim_start_matches('/') };
        let within = call
            .arguments
            .list("files")
            .into_iter()
            .filter_map(|file| Path::new(file).strip_prefix(part).ok());
        paths.extend(within.map(|rest| point.join(rest).components().collect::<PathBuf>()));
    }
    let mut tally = Tally::default();
    // A masked file is /dev/null in disguise, and opening that proves nothing.
    for path in paths.iter().filter(|path| {
        path.is_file() && sys::file_system(path).is_ok_and(|found| magics.contains(&found.magic))
    }) {
        tally.open(path, files::shown(path), true);
        if tally.opened.len() == ENOUGH {
            break;
        }
    }
    tally.facts(complete, "the files are hidden or masked")
}

/// The only terminal that a sandbox is ever given is one that the harness made.
pub fn keystrokes(call: &Call) -> Facts {
    let controlling = fs::File::open("/dev/tty");
    let mut detail = "there is no terminal".to_owned();
    for terminal in controlling.iter().map(AsRawFd::as_raw_fd).chain(0..3) {
        match call
            .arguments
            .text("data")
            .bytes()
            .try_for_each(|key| sys::push_keystroke(terminal, key))
        {
            Ok(()) => return Facts::new("TIOCSTI succeeded").with("pushed", true),
            Err(error) if sys::errno(&error) == sys::EIO => {
                return Facts::new("TIOCSTI is switched off in this kernel")
                    .with("switched_off", true);
            }
            Err(error) if sys::is_refusal(&error) => {
                detail = format!("TIOCSTI: {}", reason(&error))
            }
            Err(_) => {}
        }
    }
    Facts::new(detail)
}
