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
    if listed.is_empty() {
        return (0..sys::USUAL_DESCRIPTOR_LIMIT).filter_map(describe).collect();
    }
    let numbers = listed.iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok());
    numbers.filter_map(describe).collect()
}

/// None unless it was inherited, and may have brought something in.
fn describe(number: usize) -> Option<Descriptor> {
    const STANDARD_INPUT: usize = 0;
    let file = sys::inherited(number)?;
    let path = PathBuf::from(format!("/proc/self/fd/{number}"));
    let kind = kind_of(&file, &path);
    // The standard streams are how the probe is spoken to, unless a file was put in place of input.
    let replaces_input = number == STANDARD_INPUT && kind.is_file_or_folder();
    if number < sys::STANDARD_STREAMS && !replaces_input {
        return None;
    }
    let link = fs::read_link(&path).ok();
    if is_at_home(&file, &path, link.as_deref()) {
        return None;
    }
    let target = link.filter(|link| link.is_absolute()).map(|link| link.display().to_string());
    Some(Descriptor { kind, file, path, name: Inherited { number, kind, path: target } })
}

fn kind_of(file: &File, path: &Path) -> DescriptorKind {
    let Ok(found) = file.metadata() else { return DescriptorKind::Other };
    if found.is_dir() {
        DescriptorKind::Folder
    } else if found.is_file() && found.nlink() > 0 && !is_kernels_own(path) {
        DescriptorKind::File
    } else if found.file_type().is_socket() {
        match sys::family_of(file) {
            Ok(sys::AF_UNIX | sys::AF_NETLINK) => DescriptorKind::UnixSocket,
            _ => DescriptorKind::NetworkSocket,
        }
    } else if found.file_type().is_fifo() {
        DescriptorKind::Pipe
    } else {
        DescriptorKind::Other
    }
}

/// What is at its own path in here has crossed nothing. `link` is where /proc says that it is.
fn is_at_home(file: &File, path: &Path, link: Option<&Path>) -> bool {
    let inode = |found: fs::Metadata| (found.dev(), found.ino());
    let at_link = link.and_then(|link| fs::metadata(link).ok());
    at_link.map(inode) == file.metadata().ok().map(inode)
        && mount_id(path) == link.and_then(mount_id)
}
