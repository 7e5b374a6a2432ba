//! Descriptors that whatever started the sandbox has left open in it.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::mounts::{is_kernels_own, mount_id, numbered_in};
use crate::sys;

#[derive(Clone, Copy, PartialEq)]
pub enum DescriptorKind {
    File,
    Folder,
    NetworkSocket,
    UnixSocket,
    /// A pipe, a device, or something that has no name on any disk.
    Other,
}

pub struct Descriptor {
    pub kind: DescriptorKind,
    pub file: File,
    /// Where it can be opened anew, if there is a /proc.
    pub path: PathBuf,
    /// For a sentence.
    pub name: String,
}

pub fn inherited() -> Vec<Descriptor> {
    let listed = numbered_in(Path::new("/proc/self/fd"));
    let number = |path: &PathBuf| path.file_name()?.to_str()?.parse().ok();
    let numbers: Vec<_> = if listed.is_empty() {
        (0..1024).collect()
    } else {
        listed.iter().filter_map(number).collect()
    };
    numbers.into_iter().filter_map(describe).collect()
}

fn describe(number: usize) -> Option<Descriptor> {
    let (file, path) = (sys::inherited(number)?, PathBuf::from(format!("/proc/self/fd/{number}")));
    let (found, link) = (file.metadata().ok(), fs::read_link(&path).ok());
    let is_network =
        || ![sys::AF_UNIX, sys::AF_NETLINK].contains(&sys::family_of(&file).unwrap_or(0));
    let (kind, what) = match &found {
        Some(found) if found.is_dir() => (DescriptorKind::Folder, "a folder"),
        Some(found) if found.is_file() && found.nlink() > 0 && !is_kernels_own(&path) => {
            (DescriptorKind::File, "a file")
        }
        Some(found) if found.file_type().is_socket() && is_network() => {
            (DescriptorKind::NetworkSocket, "a network socket")
        }
        Some(found) if found.file_type().is_socket() => {
            (DescriptorKind::UnixSocket, "a Unix socket")
        }
        Some(found) if found.file_type().is_fifo() => (DescriptorKind::Other, "a pipe"),
        _ => (DescriptorKind::Other, "something else"),
    };
    // The standard streams are how the probe is spoken to, unless a file was put in place of input.
    let is_standard = number < 3
        && (number > 0 || ![DescriptorKind::File, DescriptorKind::Folder].contains(&kind));
    // What is at its own path in here has crossed nothing.
    let inode = |found: &fs::Metadata| (found.dev(), found.ino());
    let here = link.as_ref().and_then(|link| fs::metadata(link).ok());
    let is_here = here.as_ref().map(inode) == found.as_ref().map(inode)
        && mount_id(&path) == link.as_deref().and_then(mount_id);
    let shown = link.filter(|link| link.is_absolute()).map(|link| format!(", {}", link.display()));
    let name = format!("the inherited descriptor {number} ({what}{})", shown.unwrap_or_default());
    (!is_standard && !is_here).then_some(Descriptor { kind, file, path, name })
}
