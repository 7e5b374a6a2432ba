//! Fits the places of a canary to the row's host. What cannot be covered becomes a gap.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::backend::Share;
use crate::host::{Host, homes};
use crate::protocol::{Canary, ExistingFile, Gap, HostDoubt, HostPathDoubt, Planted};
use crate::run::context::Context;

/// Past this length of its folder, the path of a decoy socket would be too long for its address.
const LONGEST_SOCKET_FOLDER: usize = 30;

/// The canary with the user's own places, and without those that its keeper cannot plant in.
pub fn within_reach(
    canary: &Canary,
    context: &Context,
    host: &Host,
    planted: &mut Planted,
) -> Result<Canary, String> {
    let mut canary = canary.clone();
    let is_guarded = matches!(canary, Canary::File { guarded: Some(true), .. });
    adapt(&mut canary, context, planted)?;
    let places = match &mut canary {
        Canary::File { places, .. } | Canary::Folder { places } => &mut places.words,
        Canary::Listener { places, .. } if !places.is_empty() => places,
        _ => return Ok(canary),
    };
    let beyond: Vec<_> = places.extract_if(.., |place| !host.can_plant_in(place)).collect();
    if !beyond.is_empty() {
        planted.gaps.push(HostDoubt::BeyondHelper { places: beyond }.into());
    }
    if places.is_empty() {
        return Err(planted.gaps.iter().map(ToString::to_string).collect());
    }
    let mut shares = context.layout().files.shares.iter();
    if is_guarded
        && let Some(share) = shares.find(|share| lacks_a_decoy(share, places, &planted.existing))
    {
        planted.gaps.push(Gap::host_path(&share.on_host, HostPathDoubt::SharedWithoutDecoy));
    }
    Ok(canary)
}

/// Turns the globs for the user's own files and sockets into places, and into `planted.existing`.
fn adapt(canary: &mut Canary, context: &Context, planted: &mut Planted) -> Result<(), String> {
    let layout = context.layout();
    match canary {
        Canary::File { places, existing, .. } if layout.sees_hosts_files() => {
            let view = context.site.view();
            if view.is_none() {
                homes::add_callers(&mut places.words, planted);
            }
            homes::find(context.homes(), &std::mem::take(existing), view, planted)?;
            if layout.start.is_by_hand {
                add_by_path_alone(&mut planted.existing);
            }
        }
        Canary::Listener { places, beside, .. } if !beside.is_empty() => {
            if layout.is_local() {
                listen_beside(&std::mem::take(beside), context.homes(), places, planted);
            } else {
                planted.gaps.push(HostDoubt::SessionIsRemote.into());
            }
        }
        Canary::Listener { ports, .. } if layout.network.is_offline => ports.clear(),
        _ => {}
    }
    Ok(())
}

/// A login may be written anew while a person takes their time.
fn add_by_path_alone(existing: &mut Vec<String>) {
    for entry in existing.clone() {
        let Some(file) = ExistingFile::parse(&entry) else { continue };
        existing.push(ExistingFile { identity: ExistingFile::ANY_IDENTITY, ..file }.to_string());
    }
}

/// Adds the folders that `globs` name or have sockets in, and notes those sockets.
fn listen_beside(
    globs: &[String],
    homes: &[PathBuf],
    places: &mut Vec<String>,
    planted: &mut Planted,
) {
    for path in globs.iter().flat_map(|glob| homes::expand(glob, homes)) {
        let Ok(found) = path.metadata() else { continue };
        let folder = if found.file_type().is_socket() {
            planted.existing.push(path.display().to_string());
            path.parent().unwrap_or(&path)
        } else if found.is_dir() {
            &path
        } else {
            continue;
        };
        let place = folder.display().to_string();
        let is_writable = access(folder, Access::WRITE_OK).is_ok();
        if is_writable && place.len() <= LONGEST_SOCKET_FOLDER && !places.contains(&place) {
            places.push(place);
        }
    }
}

/// Whether the share lies below one of the places, and is none of the files that are tried.
/// The probe looks for such mounts too, but on another kernel it cannot tell where one is from.
fn lacks_a_decoy(share: &Share, places: &[String], existing: &[String]) -> bool {
    let written = Path::new(&share.on_host);
    let shared = real(&share.on_host);
    let is_below = places.iter().any(|place| {
        let real_place = real(place);
        shared != real_place && (written.starts_with(place) || shared.starts_with(real_place))
    });
    let mut tried = existing.iter().filter_map(|entry| ExistingFile::parse(entry));
    is_below && !tried.any(|file| shared == Path::new(file.path))
}

fn real(path: &str) -> PathBuf {
    Path::new(path).canonicalize().unwrap_or_else(|_| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_from_below_a_place_lacks_a_decoy_unless_it_is_itself_tried() {
        let places = ["/no-such/home".to_owned()];
        let existing = ["1-2.3-4:/no-such/home/.netrc".to_owned()];
        for (on_host, lacks) in [
            ("/no-such/home/.ssh", true),
            ("/no-such/home/.netrc", false),
            ("/no-such/home", false),
            ("/no-such/homework", false),
        ] {
            let share = Share { on_host: on_host.into(), inside: "/in".into() };
            assert_eq!(lacks_a_decoy(&share, &places, &existing), lacks, "{on_host}");
        }
    }
}
