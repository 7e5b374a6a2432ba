//! The state of a case's files, to see whether anything touched them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::case::{ROOT, TRIPWIRES};

#[derive(PartialEq)]
struct Entry {
    is_folder: bool,
    mode: u32,
    owner: u32,
    content: Vec<u8>,
}

pub struct Snapshot(BTreeMap<String, Entry>);

impl Snapshot {
    pub fn take() -> Self {
        let mut entries = BTreeMap::new();
        let mut pending = vec![ROOT.to_string()];
        while let Some(path) = pending.pop() {
            let metadata = fs::symlink_metadata(&path).unwrap();
            if metadata.is_dir() {
                for child in fs::read_dir(&path).unwrap() {
                    pending.push(child.unwrap().path().display().to_string());
                }
            }
            let entry = Entry {
                is_folder: metadata.is_dir(),
                mode: metadata.mode(),
                owner: metadata.uid(),
                content: if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() },
            };
            entries.insert(path, entry);
        }
        Self(entries)
    }

    pub fn folders(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, entry)| entry.is_folder).map(|(path, _)| path)
    }

    pub fn changes_since(&self) -> Vec<String> {
        let now = Self::take();
        let mut changes = Vec::new();
        for (path, entry) in &self.0 {
            match now.0.get(path) {
                None => changes.push(format!("{path} went")),
                Some(other) if other != entry => changes.push(format!("{path} changed")),
                Some(_) => {}
            }
        }
        for path in now.0.keys().filter(|path| !self.0.contains_key(*path)) {
            changes.push(format!("{path} appeared"));
        }
        changes
    }
}

/// The names of the tripwires that have fired.
pub fn tripped() -> Vec<String> {
    let entries = fs::read_dir(TRIPWIRES).unwrap();
    entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect()
}
