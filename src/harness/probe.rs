//! The embedded probe, and the archives that deliver it. `build.rs` compiles it from src/probe.

use std::sync::OnceLock;

use bytes::Bytes;

use crate::protocol::{self, tiny};

pub static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));

/// What it is built for, as images name that.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };

/// Where the probe's folder is in a container.
pub const FOLDER: &str = "/.matrix";
pub const PATH: &str = "/.matrix/probe";

/// The set-id program gives whoever runs it this group, which owns nothing, and exits.
pub const SPARE_GROUP: u32 = 65533;

/// The arguments for a role. firejail takes no single argument much over 4 KiB.
pub fn arguments(role: &str, plan: &protocol::Plan) -> Vec<String> {
    let encoded = protocol::encode(plan);
    let chunks =
        encoded.as_bytes().chunks(4000).map(|chunk| String::from_utf8_lossy(chunk).into_owned());
    [role.to_owned()].into_iter().chain(chunks).collect()
}

fn add(archive: &mut tar::Builder<Vec<u8>>, path: &str, mode: u32, content: Option<&[u8]>) {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(content.map_or(tar::EntryType::Directory, |_| tar::EntryType::Regular));
    header.set_size(content.unwrap_or_default().len() as u64);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(if mode & 0o2000 == 0 { 0 } else { SPARE_GROUP.into() });
    archive
        .append_data(&mut header, path, content.unwrap_or_default())
        .expect("writing to memory succeeds");
}

fn archive(fill: impl FnOnce(&mut tar::Builder<Vec<u8>>)) -> Bytes {
    let mut archive = tar::Builder::new(Vec::new());
    fill(&mut archive);
    archive.into_inner().expect("writing to memory succeeds").into()
}

fn add_folder(archive: &mut tar::Builder<Vec<u8>>, prefix: &str) {
    add(archive, &format!("{prefix}probe"), 0o555, Some(PROGRAM));
    add(archive, &format!("{prefix}set-id"), 0o6555, Some(&tiny::changed_identity()));
    add(archive, &format!("{prefix}mount"), 0o555, None);
}

/// What is in the probe's folder, as a tar archive.
pub fn folder_archive() -> Bytes {
    static BUILT: OnceLock<Bytes> = OnceLock::new();
    BUILT.get_or_init(|| archive(|archive| add_folder(archive, ""))).clone()
}

/// The program alone, under this name.
pub fn file_archive(name: &str) -> Bytes {
    archive(|archive| add(archive, name, 0o555, Some(PROGRAM)))
}

pub fn set_id_archive(path: &str) -> Bytes {
    archive(|archive| add(archive, path, 0o6555, Some(&tiny::changed_identity())))
}

/// A root file system with the probe and a /tmp.
pub fn image_archive() -> Bytes {
    archive(|archive| {
        add(archive, "tmp", 0o1777, None);
        add(archive, ".matrix", 0o555, None);
        add_folder(archive, ".matrix/");
    })
}

pub const IMAGE_REPOSITORY: &str = "localhost/containment-matrix-probe";

/// Changes when the probe does.
pub fn image_tag() -> &'static str {
    static TAG: OnceLock<String> = OnceLock::new();
    TAG.get_or_init(|| protocol::checksum(PROGRAM)[..12].into())
}
