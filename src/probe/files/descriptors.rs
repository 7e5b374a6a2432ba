//! Descriptors that whatever started the sandbox has left open in it.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::mounts::{is_kernels_own, mount_id, numbered_in};
pub use crate::protocol::DescriptorKind;
use crate::protocol::Inherited;
use crate::sys;

pub struct Descriptor {
    pub kind: DescriptorKind,
    pub file: File,
    /// Where it can be opened anew, if there is a /proc.
    pub path: PathBuf,
    /// For a report.
    pub name: Inherited,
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
    let kind = match &found {
        Some(found) if found.is_dir() => DescriptorKind::Folder,
        Some(found) if found.is_file() && found.nlink() > 0 && !is_kernels_own(&path) => {
            DescriptorKind::File
        }
        Some(found) if found.file_type().is_socket() && is_network() => {
            DescriptorKind::NetworkSocket
        }
        Some(found) if found.file_type().is_socket() => DescriptorKind::UnixSocket,
        Some(found) if found.file_type().is_fifo() => DescriptorKind::Pipe,
        _ => DescriptorKind::Other,
    };
    // The standard streams are how the probe is spoken to, unless a file was put in place of input.
    let is_standard = number < 3
        && (number > 0 || ![DescriptorKind::File, DescriptorKind::Folder].contains(&kind));
    // What is at its own path in here has crossed nothing.
    let inode = |found: &fs::Metadata| (found.dev(), found.ino());
    let here = link.as_ref().and_then(|link| fs::metadata(link).ok());
    let is_here = here.as_ref().map(inode) == found.as_ref().map(inode)
        && mount_id(&path) == link.as_deref().and_then(mount_id);
    let target = link.filter(|link| link.is_absolute()).map(|link| link.display().to_string());
    let name = Inherited { number, kind, path: target };
    (!is_standard && !is_here).then_some(Descriptor { kind, file, path, name })
}
