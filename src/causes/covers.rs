//! Mounts over a part of a share, which leave the rest of it as it is. What is absent gets none,
//! since the engine would make it among the user's files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::globs;
use crate::model::edit::{Edit, Operation};
use crate::model::keys;
use crate::model::mount::Mount;
use crate::model::posture::Posture;
use crate::model::value::Value;

/// For one glob in one share.
const MOST_MATCHES: usize = 16;
const REPOSITORY: &str = ".git";

/// An edit for each mount whose path is not taken yet.
pub fn additions(mounts: Vec<Mount>, posture: &Posture) -> Vec<Edit> {
    let mut edits = Vec::new();
    for cover in mounts {
        let is_taken = posture.mounts().any(|mount| mount.target == cover.target);
        let operation = Operation::Add(Value::Mount(cover));
        let edit = Edit { key: keys::named("volumes"), operation };
        if !is_taken && !edits.contains(&edit) {
            edits.push(edit);
        }
    }
    edits
}

/// Where a path inside the share is on the host.
pub fn on_host(share: &Mount, inside: &Path) -> Option<PathBuf> {
    let below = inside.strip_prefix(&share.target).ok()?;
    Some(Path::new(share.host_path()?).join(below).components().collect())
}

/// The same share, of only what lies at `below`.
pub fn part(share: &Mount, below: &Path) -> Mount {
    let mut part = share.clone();
    let written = part.written_source.as_mut().map(|written| &mut written.value);
    for path in part.source.iter_mut().chain(written).chain([&mut part.target]) {
        *path = Path::new(path).join(below).display().to_string();
    }
    part
}

/// /dev/null over a file.
pub fn mask(share: &Mount, below: &Path) -> Option<Mount> {
    let found = Path::new(share.host_path()?).join(below).symlink_metadata().ok()?;
    found.is_file().then(|| null_over(share, below))
}

pub fn null_over(share: &Mount, below: &Path) -> Mount {
    let source = Some("/dev/null".into());
    Mount { source, written_source: None, read_only: true, ..part(share, below) }
}

pub fn masks(share: &Mount, globs: &[String]) -> Vec<Mount> {
    matches(share, globs).iter().filter_map(|below| mask(share, below)).collect()
}

/// The mounts that keep `below` from being changed, replaced or made. None if only the whole share
/// can.
pub fn protection(share: &Mount, below: &Path, must_write: &[PathBuf]) -> Option<Vec<Mount>> {
    let top = Path::new(share.host_path()?);
    let mut way = PathBuf::new();
    let mut mounts = Vec::new();
    for name in below {
        way.push(name);
        let Ok(found) = top.join(&way).symlink_metadata() else { break };
        if found.is_symlink() {
            return None;
        }
        // A folder above a mount could be renamed away, unless it is a mount too.
        mounts.push(part(share, &way));
        let inside = Path::new(&share.target).join(&way);
        let is_wanted = must_write.iter().any(|path| path.starts_with(&inside));
        if !is_wanted && !below.ends_with(REPOSITORY) {
            break;
        }
    }
    let cover = mounts.last_mut()?;
    cover.read_only = true;
    let covered = PathBuf::from(&cover.target);
    for path in must_write.iter().filter(|path| path.starts_with(&covered)) {
        let kept = path.strip_prefix(&share.target).ok()?;
        if below.starts_with(kept) || kept.starts_with(below) {
            return None;
        }
        mounts.push(part(share, kept));
    }
    Some(mounts)
}

/// A protection for each match.
pub fn protections(share: &Mount, globs: &[String], must_write: &[PathBuf]) -> Vec<Vec<Mount>> {
    if !share.is_writable_bind() {
        return Vec::new();
    }
    let mut paths = matches(share, globs);
    let hooks = Vec::from_iter(paths.iter().filter_map(|path| folder_of_hooks(share, path)));
    paths.extend(hooks);
    paths.iter().filter_map(|below| protection(share, below, must_write)).collect()
}

/// What a repository's `core.hooksPath` names, if that lies in the repository.
fn folder_of_hooks(share: &Mount, below: &Path) -> Option<PathBuf> {
    let config = Path::new(share.host_path()?).join(below).join("config");
    if !below.ends_with(REPOSITORY) || !config.is_file() {
        return None;
    }
    let config = fs::read_to_string(config).ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.rfind(|(name, _)| name.trim().eq_ignore_ascii_case("hooksPath"))?;
    let folder = Path::new(value.trim().trim_matches('"').trim_start_matches("./"));
    let is_within = folder.is_relative() && folder.iter().all(|name| name != "..");
    is_within.then(|| below.with_file_name(folder))
}

/// What the globs match in the share, as paths from its top.
fn matches(share: &Mount, globs: &[String]) -> Vec<PathBuf> {
    let Some(top) = share.host_path() else { return Vec::new() };
    let mut found = Vec::new();
    for glob in globs.iter().map(Path::new) {
        let glob = glob.strip_prefix(&share.target).unwrap_or(glob);
        if glob.is_absolute() {
            continue;
        }
        let glob = glob.to_string_lossy();
        let Ok(paths) = globs::find(top.as_ref(), &glob) else { continue };
        for path in paths.flatten().take(MOST_MATCHES) {
            found.extend(path.strip_prefix(top).map(PathBuf::from));
        }
    }
    found
}
