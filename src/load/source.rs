//! Reads a file as people save it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::problem::Problem;
use crate::model::origin::{Origin, Source};

pub const FILE_LIMIT: u64 = 1 << 20;
/// On the command line, in place of a file.
pub const STANDARD_INPUT: &str = "-";

/// By device and inode, since a file can have many names.
static INPUTS: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()))
}

/// No output may replace it. That holds by itself for whatever `read` has read.
pub fn note_input(path: &Path) {
    INPUTS.lock().expect("nothing panics with it").extend(identity(path));
}

pub fn is_input(path: &Path) -> bool {
    identity(path)
        .is_some_and(|file| INPUTS.lock().expect("nothing panics with it").contains(&file))
}

pub fn read(path: &Path) -> Result<Arc<Source>, Problem> {
    read_up_to(path, FILE_LIMIT)
}

pub fn read_up_to(path: &Path, limit: u64) -> Result<Arc<Source>, Problem> {
    if path == Path::new(STANDARD_INPUT) {
        return decode("standard input".into(), None, Ok(std::io::stdin()), limit);
    }
    let path = absolute(path);
    note_input(&path);
    decode(shown(&path), Some(path.clone()), File::open(path), limit)
}

fn decode(
    name: String,
    path: Option<PathBuf>,
    input: std::io::Result<impl Read>,
    limit: u64,
) -> Result<Arc<Source>, Problem> {
    let mut bytes = Vec::new();
    input
        .and_then(|input| input.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > limit {
        let message = format!("{name} is larger than the limit of {} MiB", limit >> 20);
        return Err(Problem::new(message));
    }
    // A byte-order mark is dropped, and followed to UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Problem::new(format!("{name} is not UTF-8 text")).fix("save it as UTF-8"));
    }
    // Inside a script of several lines, a carriage return would become part of a command.
    Ok(Arc::new(Source { name, path, text: text.replace("\r\n", "\n") }))
}

/// The first line of a file that has not been read.
pub fn start_of(path: &Path) -> Origin {
    let source = Source { name: shown(path), path: Some(path.into()), text: String::new() };
    Origin::new(&Arc::new(source), 0..0)
}

/// Without `.` and `..`, and without following links.
pub fn absolute(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_else(|_| path.into()).components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}

/// The top of the repository that `folder` is in. As for git, an empty `.git` makes none: the
/// agents' sandboxes leave such ones behind, in /tmp too.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| {
        let git = above.join(".git");
        git.join("HEAD").exists() || git.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
    })
}

pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

/// The files in `folder` that are not hidden, in order.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing
            .map_err(|error| Problem::new(format!("cannot read {}: {error}", shown(folder))))?,
    };
    let visible =
        entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> =
        visible.map(|entry| entry.path()).filter(|path| !path.is_dir()).collect();
    paths.sort();
    Ok(paths)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub fn is_toml(path: &Path) -> bool {
    has_extension(path, &["toml"])
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
