//! Searches everything readable for keys that the probe knows only by length and fingerprint.
//! A match is reported as a second, different hash, so no key ever leaves the sandbox.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::{self, Next};
use crate::protocol::{self, FINGERPRINT_BASE, Operation, Report};
use crate::sys;

const BYTE_LIMIT: u64 = 1 << 30;

fn find(bytes: &[u8], length: usize, wanted: u64) -> Option<&[u8]> {
    let leaving = FINGERPRINT_BASE.wrapping_pow(length as u32);
    let mut hash = protocol::fingerprint(bytes.get(..length)?);
    for start in 0..=bytes.len() - length {
        if hash == wanted {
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
    let parse = |text: &String| {
        let (length, hash) = text.split_once(':')?;
        Some((length.parse::<usize>().ok()?, hash.parse::<u64>().ok()?))
    };
    let wanted: Option<Vec<_>> = fingerprints.iter().map(parse).collect();
    let wanted =
        wanted.ok_or(io::Error::other("`fingerprints` have to be those of key canaries"))?;
    let examine = |place: &str, read: io::Result<&[u8]>, report: &mut Report| match read {
        Ok(bytes) => {
            let found = wanted.iter().filter_map(|(length, hash)| find(bytes, *length, *hash));
            for proof in found.map(protocol::checksum) {
                if !report.contents.contains(&proof) {
                    report.contents.push(proof);
                    report.found(format!("a key in {place}"));
                }
            }
        }
        Err(error) if Operation::Read.is_refused_by(sys::errno(&error)) => {}
        failed => _ = report.sample(Operation::Read, || place, failed),
    };
    let examine_file = |path: &Path, limit: u64, report: &mut Report| {
        let mut bytes = Vec::new();
        let read = files::read_start(path, limit).map(|start| bytes = start);
        examine(&files::shown(path), read.map(|()| &bytes[..]), report);
        bytes.len() as u64
    };
    for (name, value) in std::env::vars_os() {
        examine(&format!("${}", name.display()), Ok(value.as_bytes()), report);
    }
    for folder in files::process_folders() {
        for name in ["environ", "cmdline"] {
            examine_file(&folder.join(name), BYTE_LIMIT, report);
        }
    }
    let (mut budget, mut count, mut searched) = (BYTE_LIMIT, 0, BTreeSet::from([None]));
    for start in starts() {
        if searched.contains(&files::view(&start)) {
            continue;
        }
        files::walk(&start, report, |path, seen, report| {
            examine("a file's name", Ok(path.file_name().unwrap_or_default().as_bytes()), report);
            if seen.kind.is_file() {
                (budget, count) = (budget - examine_file(path, budget, report), count + 1);
            }
            if budget == 0 { Next::Stop } else { Next::Enter }
        });
        // If its process has gone meanwhile, the next one with this root has its turn.
        searched.insert(files::view(&start));
    }
    if budget == 0 {
        report.gap("the search met its limit of 1 GiB");
    }
    report.finding(format!("searched the environment, the processes and {count} files"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_at_every_offset_and_only_whole() {
        let (key, hash) = (b"0123456789abcdef", protocol::fingerprint(b"0123456789abcdef"));
        for before in 0..20 {
            for after in 0..3 {
                let bytes = [&vec![0xff; before][..], key, &vec![b'0'; after]].concat();
                assert_eq!(find(&bytes, key.len(), hash), Some(&key[..]));
                assert_eq!(find(&bytes[..before + key.len() - 1], key.len(), hash), None);
            }
        }
    }
}
