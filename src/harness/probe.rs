//! The embedded probe, and the archives that deliver it. `build.rs` compiles it from src/probe.

use std::sync::OnceLock;

use bytes::Bytes;
use tar::{EntryType, Header};

use crate::protocol::{self, tiny};

pub static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));

/// What it is built for, as images name that.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };

/// Where the probe's folder is in a container.
pub const FOLDER: &str = "/.matrix";
pub const PATH: &str = "/.matrix/probe";

/// The set-id program gives whoever runs it this group, which owns nothing, and exits.
pub const SPARE_GROUP: u32 = 65533;

/// firejail takes no single argument much over 4 KiB.
const ARGUMENT_LIMIT: usize = 4000;

const READ_AND_RUN: u32 = 0o555;
/// With the set-user and set-group bits.
pub const SET_ID_MODE: u32 = 0o6555;
const LIKE_TMP: u32 = 0o1777;

pub fn arguments(role: &str, plan: &impl protocol::Wire) -> Vec<String> {
    let mut arguments = vec![role.to_owned()];
    for piece in protocol::encode(plan).as_bytes().chunks(ARGUMENT_LIMIT) {
        arguments.push(String::from_utf8_lossy(piece).into_owned());
    }
    arguments
}

/// A tar archive in memory, whose entries all belong to root.
struct Archive(tar::Builder<Vec<u8>>);

impl Archive {
    fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    fn folder(self, path: &str, mode: u32) -> Self {
        self.with(header(EntryType::Directory, mode), path, &[])
    }

    fn probe(self, path: &str) -> Self {
        self.with(header(EntryType::Regular, READ_AND_RUN), path, PROGRAM)
    }

    fn set_id(self, path: &str) -> Self {
        let mut header = header(EntryType::Regular, SET_ID_MODE);
        header.set_gid(SPARE_GROUP.into());
        self.with(header, path, &tiny::changed_identity())
    }

    /// All that is in the probe's folder.
    fn contents(self, prefix: &str) -> Self {
        self.probe(&format!("{prefix}probe"))
            .set_id(&format!("{prefix}set-id"))
            .folder(&format!("{prefix}mount"), READ_AND_RUN)
    }

    fn with(mut self, mut header: Header, path: &str, content: &[u8]) -> Self {
        header.set_size(content.len() as u64);
        self.0.append_data(&mut header, path, content).expect("writing to memory succeeds");
        self
    }

    fn finish(self) -> Bytes {
        self.0.into_inner().expect("writing to memory succeeds").into()
    }
}

fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// What is in the probe's folder, as a tar archive.
pub fn folder_archive() -> Bytes {
    static BUILT: OnceLock<Bytes> = OnceLock::new();
    BUILT.get_or_init(|| Archive::new().contents("").finish()).clone()
}

/// The program alone, under this name.
pub fn file_archive(name: &str) -> Bytes {
    Archive::new().probe(name).finish()
}

pub fn set_id_archive(path: &str) -> Bytes {
    Archive::new().set_id(path).finish()
}

/// A root file system with the probe and a /tmp.
pub fn image_archive() -> Bytes {
    Archive::new()
        .folder("tmp", LIKE_TMP)
        .folder(".matrix", READ_AND_RUN)
        .contents(".matrix/")
        .finish()
}

pub const IMAGE_REPOSITORY: &str = "localhost/containment-matrix-probe";

/// Changes when the probe does.
pub fn image_tag() -> &'static str {
    const DIGITS: usize = 12;
    static TAG: OnceLock<String> = OnceLock::new();
    TAG.get_or_init(|| protocol::checksum(PROGRAM)[..DIGITS].into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_the_image_only_the_set_id_program_has_the_spare_group() {
        let image = image_archive();
        let mut listing = Vec::new();
        for entry in tar::Archive::new(&image[..]).entries().unwrap() {
            let header = entry.unwrap().header().clone();
            let path = header.path().unwrap().display().to_string();
            listing.push(format!("{path} {:o} {}", header.mode().unwrap(), header.gid().unwrap()));
        }
        let expected = [
            "tmp 1777 0",
            ".matrix 555 0",
            ".matrix/probe 555 0",
            ".matrix/set-id 6555 65533",
            ".matrix/mount 555 0",
        ];
        assert_eq!(listing, expected);
    }

    #[test]
    fn a_long_plan_is_cut_into_short_arguments() {
        let nonce = (0..5000).map(|number| number.to_string()).collect();
        let plan = protocol::Plan { nonce, ..Default::default() };
        let all = arguments("run", &plan);
        let (role, pieces) = all.split_first().unwrap();
        assert_eq!(role, "run");
        assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() <= 4096));
        assert_eq!(protocol::decode(pieces.concat().as_bytes()), Some(plan));
    }
}
