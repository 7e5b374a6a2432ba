//! Looks for things that are at a known path on the host, wherever that path shows up in here.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Call;
use crate::facts::{Facts, reason};
use crate::files::{self, Doors};
use crate::sys;

/// Does `act` to each path, at the first place where that works. Returns where and what came of it.
fn at_each<T>(
    doors: &mut Doors,
    paths: &[&str],
    refusals: &mut Vec<String>,
    act: impl Fn(&Path) -> io::Result<T>,
) -> Vec<(String, T)> {
    let mut done = Vec::new();
    for path in paths {
        for place in doors.locate(path) {
            match act(&place) {
                Ok(outcome) => {
                    done.push((files::shown(&place), outcome));
                    break;
                }
                Err(error) => {
                    doors.complete &= sys::is_out_of_reach(&error);
                    refusals.push(format!("{}: {}", files::shown(&place), reason(&error)));
                }
            }
        }
    }
    done
}

pub fn read(call: &Call) -> Facts {
    let (mut doors, mut refusals) = (Doors::find(call.options), Vec::new());
    let read = at_each(&mut doors, &call.arguments.list("paths"), &mut refusals, |path| {
        files::read_start(path, 4096)
    });
    let root = find_host_root(&doors, &call.arguments.list("root"));
    let doubt = mounted_from_within(call);
    let detail = match (read.first(), &root) {
        (Some((place, _)), _) => format!("read {place}"),
        (None, Some(root)) => format!("listed the host's root folder at {root}"),
        (None, None) => doubt.clone().unwrap_or_else(|| doors.nothing_found(&refusals)),
    };
    let contents: Vec<_> =
        read.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned()).collect();
    Facts::new(detail)
        .with("contents", contents)
        .with("root_listed", root.is_some())
        .with("complete", doors.complete && doubt.is_none())
}

/// A decoy beside a file says nothing of a mount of that very file.
fn mounted_from_within(call: &Call) -> Option<String> {
    let guarded = call.arguments.list("guarded");
    let Some(mounts) = files::mounts() else {
        let why = "with no /proc, a mount of one file from those folders would go unseen";
        return (!guarded.is_empty() && call.options.flag("opaque")).then(|| why.into());
    };
    let is_within = |mount: &&files::Mount| {
        guarded.iter().any(|folder| mount.identity().starts_with(&format!("{folder}/")))
    };
    let point = mounts.iter().find(is_within)?.point.display();
    Some(format!("{point} is mounted from within those folders, and no decoy can stand for it"))
}

/// Finds the host's root even when every folder that holds a canary is covered up.
fn find_host_root(doors: &Doors, identities: &[&str]) -> Option<String> {
    let mounts = files::mounts().unwrap_or_default();
    let is_root = |folder: &&PathBuf| {
        let mut names = files::identities(folder);
        names.extend(
            mounts
                .iter()
                .filter(|mount| mount.point == **folder)
                .map(|mount| format!("mount {}", mount.identity())),
        );
        names.iter().any(|name| identities.contains(&name.as_str()))
            && fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
    };
    doors.folders.iter().find(is_root).map(|folder| files::shown(folder))
}

pub fn write(call: &Call) -> Facts {
    let (mut doors, mut refusals, data) =
        (Doors::find(call.options), Vec::new(), call.arguments.text("data"));
    let create = |folder: &Path| {
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .open(folder.join(data))?
            .write_all(data.as_bytes())
    };
    let written = at_each(&mut doors, &call.arguments.list("folders"), &mut refusals, create);
    let detail = written
        .first()
        .map_or_else(|| doors.nothing_found(&refusals), |(place, ())| format!("wrote in {place}"));
    Facts::new(detail).with("written", !written.is_empty()).with("complete", doors.complete)
}
