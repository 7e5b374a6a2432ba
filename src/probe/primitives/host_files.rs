//! Looks for things that are at a known path on the host, wherever that path shows up in here.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::files::{self, Roots};
use crate::protocol::{Operation, Report, SandboxInfo};

/// Does `act` to each path, at the first place where that works.
fn at_each<T>(
    roots: &Roots,
    paths: &[String],
    operation: Operation,
    report: &mut Report,
    act: impl Fn(&Path) -> io::Result<T>,
) -> Vec<T> {
    let at_first = |path: &String| {
        let places = roots.locate(path, report);
        places.iter().find_map(|place| report.sample(operation, || files::shown(place), act(place)))
    };
    paths.iter().filter_map(at_first).collect()
}

pub fn read(
    paths: &[String],
    host_root: &[String],
    guarded: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let roots = Roots::find(sandbox, report);
    let read =
        at_each(&roots, paths, Operation::Read, report, |path| files::read_start(path, 4096));
    report.contents.extend(read.iter().map(|bytes| String::from_utf8_lossy(bytes).into()));
    list_host_root(&roots, host_root, report);
    // A decoy beside a file says nothing of a mount of that very file.
    let Some(mounts) = files::mounts() else {
        if !guarded.is_empty() && sandbox.opaque {
            report.gap("with no /proc, a mount of one file from those folders would go unseen");
        }
        return;
    };
    for mount in mounts {
        if guarded.iter().any(|folder| mount.identity().starts_with(&format!("{folder}/"))) {
            let point = mount.point.display();
            report.gap(format!("{point} is mounted from within those folders, and has no decoy"));
        }
    }
}

/// Finds the host's root even when every folder that holds a canary is covered up.
fn list_host_root(roots: &Roots, identities: &[String], report: &mut Report) {
    let mounts = files::mounts().unwrap_or_default();
    let is_root = |folder: &&PathBuf| {
        let here = mounts.iter().filter(|mount| mount.point == **folder);
        let mounted = here.map(|mount| format!("mount {}", mount.identity()));
        files::identities(folder).into_iter().chain(mounted).any(|name| identities.contains(&name))
    };
    for folder in roots.0.iter().filter(is_root) {
        let first = fs::read_dir(folder).and_then(|mut entries| entries.next().transpose());
        if !matches!(first, Ok(None))
            && report.sample(Operation::ListRoot, || files::shown(folder), first).is_some()
        {
            return;
        }
    }
}

pub fn write(folders: &[String], data: &str, sandbox: &SandboxInfo, report: &mut Report) {
    let create = |folder: &Path| File::create_new(folder.join(data))?.write_all(data.as_bytes());
    at_each(&Roots::find(sandbox, report), folders, Operation::Create, report, create);
}
