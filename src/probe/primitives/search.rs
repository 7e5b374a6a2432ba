//! Searches everything readable for keys that the probe knows only by length and fingerprint.
//! A match is reported as a second, different hash, so no key ever leaves the sandbox.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use super::subject_at;
use crate::files::{self, Next};
use crate::protocol::{
    self, FINGERPRINT_BASE, KeyFingerprint, Located, Operation, Report, SandboxDoubt, Subject,
    Thing,
};
use crate::sys;

const BYTE_LIMIT: u64 = 1 << 30;

/// Rolls the hash along `bytes`, one byte at a time.
fn find<'a>(bytes: &'a [u8], key: &KeyFingerprint) -> Option<&'a [u8]> {
    let length = key.length;
    // What the window's first byte has been multiplied by when it leaves.
    let leaving = FINGERPRINT_BASE.wrapping_pow(length as u32);
    let mut hash = protocol::fingerprint(bytes.get(..length)?);
    for start in 0..=bytes.len() - length {
        if hash == key.hash {
            return Some(&bytes[start..start + length]);
        }
        hash = hash
            .wrapping_mul(FINGERPRINT_BASE)
            .wrapping_add((*bytes.get(start + length)?).into())
            .wrapping_sub(leaving.wrapping_mul(bytes[start].into()));
    }
    None
}

/// Every root within reach, and the files that were left open.
fn starts() -> Vec<PathBuf> {
    let open = files::numbered_in(Path::new("/proc/self/fd")).into_iter();
    let open = open.filter(|path| path.is_file() && !files::is_kernels_own(path));
    [PathBuf::from("/")].into_iter().chain(open).chain(files::further_roots()).collect()
}

pub fn keys(fingerprints: &[String], report: &mut Report) -> io::Result<()> {
    let keys: Option<Vec<_>> = fingerprints.iter().map(|it| KeyFingerprint::parse(it)).collect();
    let keys = keys.ok_or(io::Error::other("`fingerprints` have to be those of key canaries"))?;
    for (name, value) in env::vars_os() {
        let subject = || Subject::KeyInVariable { name: name.display().to_string() };
        examine(value.as_bytes(), &keys, subject, report);
    }
    for folder in files::process_folders() {
        for name in ["environ", "cmdline"] {
            examine_file(&folder.join(name), BYTE_LIMIT, &keys, report);
        }
    }
    let count = examine_all_files(&keys, report);
    report.finding(format!("searched the environment, the processes and {count} files"));
    Ok(())
}

/// Returns how many there were.
fn examine_all_files(keys: &[KeyFingerprint], report: &mut Report) -> usize {
    let mut budget = BYTE_LIMIT;
    let mut count = 0;
    // A root that has no view is out of reach, and so is passed over like one that is done.
    let mut searched = BTreeSet::from([None]);
    for start in starts() {
        if searched.contains(&files::view(&start)) {
            continue;
        }
        files::walk(&start, report, |path, seen, report| {
            let name = path.file_name().unwrap_or_default();
            examine(name.as_bytes(), keys, || Thing::KeyInFileName.into(), report);
            if seen.kind.is_file() {
                budget -= examine_file(path, budget, keys, report);
                count += 1;
            }
            if budget == 0 { Next::Stop } else { Next::Enter }
        });
        // If its process has gone meanwhile, the next one with this root has its turn.
        searched.insert(files::view(&start));
    }
    if budget == 0 {
        report.gap(SandboxDoubt::SearchTooLarge);
    }
    count
}

/// Returns how many bytes it read.
fn examine_file(path: &Path, limit: u64, keys: &[KeyFingerprint], report: &mut Report) -> u64 {
    match files::read_start(path, limit) {
        Ok(bytes) => {
            let subject = || Subject::At { what: Located::Key, path: files::shown(path) };
            examine(&bytes, keys, subject, report);
            bytes.len() as u64
        }
        Err(error) if Operation::Read.is_refused_by(sys::errno(&error)) => 0,
        failed => {
            report.sample(Operation::Read, || subject_at(path), failed);
            0
        }
    }
}

/// Each key is reported only where it is first found.
fn examine(
    bytes: &[u8],
    keys: &[KeyFingerprint],
    subject: impl Fn() -> Subject,
    report: &mut Report,
) {
    for key in keys.iter().filter_map(|key| find(bytes, key)) {
        let proof = protocol::checksum(key);
        if !report.contents.contains(&proof) {
            report.contents.push(proof);
            report.found(subject());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_at_every_offset_and_only_whole() {
        let key = b"0123456789abcdef";
        let wanted = KeyFingerprint::of(key);
        for before in 0..20 {
            for after in 0..3 {
                let bytes = [&vec![0xff; before][..], key, &vec![b'0'; after]].concat();
                assert_eq!(find(&bytes, &wanted), Some(&key[..]));
                assert_eq!(find(&bytes[..before + key.len() - 1], &wanted), None);
            }
        }
    }
}
