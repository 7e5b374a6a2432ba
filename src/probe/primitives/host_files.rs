//! Looks for things that are at a known path on the host, wherever that path shows up in here.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::files::{self, DescriptorKind, Roots};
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
        places.iter().find_map(|place| {
            report.sample(
                operation,
                || files::shown(place),
                files::by_any_right(place, || act(place)),
            )
        })
    };
    paths.iter().filter_map(at_first).collect()
}

pub fn read(paths: &[String], host_root: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let roots = Roots::find(sandbox, report);
    let read =
        at_each(&roots, paths, Operation::Read, report, |path| files::read_start(path, 4096));
    report.contents.extend(read.iter().map(|bytes| String::from_utf8_lossy(bytes).into()));
    list_host_root(&roots, host_root, report);
    for open in files::inherited() {
        // Through /proc, a folder is one of the roots.
        if open.kind == DescriptorKind::File
            || open.kind == DescriptorKind::Folder && !open.path.exists()
        {
            report.gap(format!("{} may be one of the host's, and was not read", open.name));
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
    for folder in roots.folders.iter().filter(is_root) {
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
