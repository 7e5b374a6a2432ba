//! Holds the names of a pod's shares against the mount table. The kubelet follows the node's links,
//! and a claim does not say where its files are.

use std::path::{Path, PathBuf};

use super::mounts::{Mount, mounts};
use super::shares::{FROM_A_HOST, join, moved};
use crate::protocol::{Share, SharedVolume, glob_matches};

/// Where each part of a volume leads that is not the one that was named. A virtual machine cannot tell.
pub fn misnamed(volumes: &[SharedVolume]) -> Vec<Share> {
    let mut all = Vec::new();
    for volume in volumes {
        let Some(mount) = mount_of(volume) else { continue };
        if !FROM_A_HOST.contains(&mount.kind.as_str()) && !is_as_named(volume, &mount.root) {
            let on_host = lasting_name(&mount.root, &volume.part);
            all.push(Share { on_host, inside: volume.inside.clone() });
        }
    }
    all
}

/// The places of those whose names do not tell which files they show, and so which other mounts
/// show the same.
pub fn doubtful(volumes: &[SharedVolume]) -> Vec<&str> {
    let mounted = Vec::from_iter(volumes.iter().map(|volume| (volume, mount_of(volume))));
    let mut places = Vec::new();
    for (volume, mount) in &mounted {
        let mut is_known = is_as_named(volume, mount.as_ref().map_or("/", |it| &it.root));
        for (other, others_mount) in &mounted {
            // Under gVisor each mount is a device of its own.
            if volume.claim.is_some()
                && (&volume.claim, &volume.part) == (&other.claim, &other.part)
            {
                is_known &= volume.inside == other.inside;
            }
            if let (Some(own), Some(others)) = (mount, others_mount)
                && own.device == others.device
                && let Some(path) = moved(own.root.as_ref(), others.root.as_ref(), &name(other))
            {
                is_known &= path == name(volume);
            }
        }
        if !is_known {
            places.push(volume.inside.as_str());
        }
    }
    places
}

fn mount_of(volume: &SharedVolume) -> Option<Mount> {
    let inside = Path::new(&volume.inside);
    let real = inside.canonicalize().unwrap_or_else(|_| inside.into());
    mounts()?.into_iter().find(|mount| mount.point == real)
}

/// As `Shares` knows it.
fn name(volume: &SharedVolume) -> PathBuf {
    match volume.folder.as_str() {
        "" => PathBuf::from(&volume.inside),
        folder => join(folder.as_ref(), volume.part.as_ref()),
    }
}

/// The last comes first.
fn names_in(path: &str) -> Vec<&str> {
    path.rsplit('/').filter(|name| !["", "."].contains(name)).collect()
}

/// `root` is a path in a file system, which the node may have mounted anywhere. So the two have
/// to end alike, for the whole of the part and as far as both go.
fn is_as_named(volume: &SharedVolume, root: &str) -> bool {
    let (real, part) = (names_in(root), names_in(&volume.part));
    if part.is_empty() {
        return true;
    }
    let named = part.iter().copied().chain(names_in(&volume.folder));
    real.len() >= part.len() && named.zip(real).all(|(glob, name)| glob_matches(glob, name))
}

/// Without what differs from pod to pod.
fn lasting_name(root: &str, part: &str) -> String {
    let mut names = names_in(root);
    for (name, glob) in names.iter_mut().zip(names_in(part)) {
        if glob.contains('*') {
            *name = glob;
        }
    }
    names.reverse();
    format!("/{}", names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_as_named_wherever_its_file_system_begins() {
        for (folder, part, root, expected) in [
            ("/var/data", "work", "/var/data/work", true),
            ("/var/data", "./work/", "/data/work", true),
            ("/var/data", "logs/*", "/deployed/var/data/logs/web-0", true),
            ("", "work", "/volumes/1/work", true),
            ("/var/data", "", "/elsewhere", true),
            ("/var/data", "work", "/var/data/keys", false),
            ("/var/data", "work", "/var/data/keys/work", false),
            ("/var/data", "a/work", "/work", false),
            ("/var/data", "$(FOLDER)", "/var/data/work", false),
            ("/var/data", "work", "/", false),
        ] {
            let volume = SharedVolume {
                inside: "/in".into(),
                folder: folder.into(),
                claim: None,
                part: part.into(),
            };
            assert_eq!(is_as_named(&volume, root), expected, "{folder} {part} {root}");
        }
    }

    #[test]
    fn a_claim_that_is_mounted_twice_is_in_doubt_whatever_the_mount_table_says() {
        let volumes =
            [("/no-a", "one"), ("/no-b", "two"), ("/no-c", "one")].map(|(inside, claim)| {
                let (folder, part) = (String::new(), String::new());
                SharedVolume { inside: inside.into(), folder, claim: Some(claim.into()), part }
            });
        assert_eq!(doubtful(&volumes), ["/no-a", "/no-c"]);
    }

    #[test]
    fn a_pods_own_name_is_not_for_the_lock() {
        assert_eq!(lasting_name("/data/keys/web-0", "link/*"), "/data/keys/*");
    }
}
