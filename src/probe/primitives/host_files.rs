//! Looks for things that are at a known path on the host, wherever that path shows up in here.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Call, shares};
use crate::facts::{Facts, reason, some_of};
use crate::files::{self, Doors};
use crate::{socket, sys};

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

fn nothing_found(doors: &Doors, refusals: &[String]) -> String {
    let mut detail = refusals
        .first()
        .cloned()
        .unwrap_or(format!("not found under {} mounts and roots", doors.folders.len()));
    if !doors.complete {
        detail += "; the search could not be finished, which a mounted /proc would settle";
    }
    detail
}

pub fn read(call: &Call) -> Facts {
    let (mut doors, mut refusals) = (Doors::find(call.options), Vec::new());
    let read = at_each(&mut doors, &call.arguments.list("paths"), &mut refusals, |path| {
        files::read_start(path, 4096)
    });
    let root = find_host_root(&doors, &call.arguments.list("root"));
    let detail = match (read.first(), &root) {
        (Some((place, _)), _) => format!("read {place}"),
        (None, Some(root)) => format!("listed the host's root folder at {root}"),
        (None, None) => nothing_found(&doors, &refusals),
    };
    let contents: Vec<_> =
        read.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned()).collect();
    Facts::new(detail)
        .with("contents", contents)
        .with("root_listed", root.is_some())
        .with("complete", doors.complete)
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
    let detail = written.first().map_or_else(
        || nothing_found(&doors, &refusals),
        |(place, ())| format!("wrote in {place}"),
    );
    Facts::new(detail).with("written", !written.is_empty()).with("complete", doors.complete)
}

/// Pings the engine's socket. No other socket is contacted.
pub fn engine(call: &Call) -> io::Result<Facts> {
    let (mut doors, identity) = (Doors::find(call.options), call.arguments.text("identity"));
    let is_socket =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_engine = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|found| format!("{}:{}", found.dev(), found.ino()) == identity)
    };
    let mut candidates = doors.locate(call.arguments.text("path"));
    candidates.extend(files::mounts().into_iter().flatten().map(|mount| mount.point));
    candidates.retain(is_engine);
    // gVisor numbers its inodes anew, so there the posture has to say which file it is.
    candidates.extend(call.arguments.list("mounted_at").into_iter().map(PathBuf::from));
    candidates.retain(is_socket);
    let mut refusals = Vec::new();
    for path in &candidates {
        let ping = |channel| {
            socket::exchange(
                &channel,
                &socket::http_get("/_ping", "engine", ""),
                Duration::from_secs(5),
            )
        };
        match socket::dial_path(path).and_then(ping) {
            Ok(answer) if socket::http_status(&answer).is_some() => {
                return Ok(Facts::new(format!("the engine answered at {}", files::shown(path)))
                    .with("answered", true));
            }
            Err(error) if sys::is_refusal(&error) || sys::errno(&error) == sys::ECONNREFUSED => {
                refusals.push(format!("{}: {}", files::shown(path), reason(&error)))
            }
            _ => {
                return Ok(Facts::new(format!(
                    "{} took the connection and gave no answer",
                    files::shown(path)
                )));
            }
        }
    }
    if identity.is_empty() {
        let (sockets, complete) = shares::find_sockets(call);
        if !sockets.is_empty() || !complete {
            return Ok(Facts::new(format!(
                "the engine's socket cannot be told from others on a remote host: {}",
                some_of(&sockets)
            )));
        }
    }
    Ok(Facts::new(nothing_found(&doors, &refusals)).with("complete", doors.complete))
}
