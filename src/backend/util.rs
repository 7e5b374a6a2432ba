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
    let (user, group) = owner;
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_mode(mode);
    header.set_uid(user);
    header.set_gid(group);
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
    let holding = mounts.filter(|(from, _)| path.starts_with(from));
    let (from, to) = holding.max_by_key(|(from, _)| from.len())?;
    Some(Path::new(to).join(path.strip_prefix(from).ok()?).components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_of_a_registry_is_no_tag() {
        assert_eq!(with_tag("host:5000/image", "latest"), "host:5000/image:latest");
        assert_eq!(with_tag("host:5000/image:1", "latest"), "host:5000/image:1");
        assert_eq!(with_tag("image@sha256:0", "latest"), "image@sha256:0");
    }

    #[test]
    fn a_path_goes_across_the_nearest_mount_that_holds_it() {
        let mounts = [["/a/b", "/near"], ["/a", "/far"]].map(|pair| pair.map(String::from));
        let other_side = |path| across(Path::new(path), mounts.iter().map(|[from, to]| (from, to)));
        assert_eq!(other_side("/a/b/c"), Some("/near/c".into()));
        assert_eq!(other_side("/a/bc"), Some("/far/bc".into()));
        assert_eq!(other_side("/ab"), None);
    }
}
