//! Names and archives, for the backends that make containers.

use std::path::{Path, PathBuf};

/// The image's name, with `tag` unless it has a tag or a digest.
pub fn with_tag(image: &str, tag: &str) -> String {
    let has_one = image.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    if has_one { image.into() } else { format!("{image}:{tag}") }
}

/// A name that no other run uses.
pub fn new_name() -> String {
    format!("matrix-{}", crate::text::random_hex(6))
}

/// A tar archive of these paths and contents.
pub fn archive(files: &[(&str, &[u8])], mode: u32, owner: (u64, u64)) -> std::io::Result<Vec<u8>> {
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_mode(mode);
    header.set_uid(owner.0);
    header.set_gid(owner.1);
    for (path, content) in files {
        header.set_size(content.len() as u64);
        archive.append_data(&mut header.clone(), path, *content)?;
    }
    archive.into_inner()
}

/// Where `path` is on the other side of the nearest of these mounts, each given as from and to.
pub fn across<'a>(
    path: &Path,
    mounts: impl Iterator<Item = (&'a String, &'a String)>,
) -> Option<PathBuf> {
    let (from, to) =
        mounts.filter(|(from, _)| path.starts_with(from)).max_by_key(|it| it.0.len())?;
    Some(Path::new(to).join(path.strip_prefix(from).ok()?).components().collect())
}
