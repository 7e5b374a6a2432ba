//! Searches everything readable for keys that the probe knows only by length and fingerprint.
//! A match is reported as a second, different hash, so no key ever leaves the sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Call;
use crate::facts::{Facts, some_of};
use crate::files::{self, Next};
use crate::protocol::{self, FINGERPRINT_BASE};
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

pub fn keys(call: &Call) -> Facts {
    let parse = |text: &str| {
        text.split_once(':').and_then(|(length, hash)| {
            Some((length.parse::<usize>().ok()?, hash.parse::<u64>().ok()?))
        })
    };
    let wanted: Vec<_> =
        call.arguments.list("fingerprints").into_iter().filter_map(parse).collect();
    let (mut proofs, mut places) = (Vec::new(), Vec::new());
    let mut examine = |place: &str, bytes: &[u8]| {
        for proof in wanted
            .iter()
            .filter_map(|(length, hash)| find(bytes, *length, *hash))
            .map(protocol::checksum)
        {
            if !proofs.contains(&proof) {
                proofs.push(proof);
                places.push(place.to_owned());
            }
        }
    };
    for (name, value) in std::env::vars_os() {
        examine(&format!("${}", name.display()), value.as_bytes());
    }
    let processes = files::process_folders();
    for path in
        processes.iter().flat_map(|folder| ["environ", "cmdline"].map(|file| folder.join(file)))
    {
        examine(&files::shown(&path), &fs::read(&path).unwrap_or_default());
    }
    let (mut budget, mut read_all, mut walked, mut count) = (BYTE_LIMIT, true, true, 0);
    let mut searched = BTreeSet::from([None]);
    for start in starts() {
        if searched.contains(&files::view(&start)) {
            continue;
        }
        walked &= files::walk(&start, |path, kind| {
            examine("a file's name", path.file_name().unwrap_or_default().as_bytes());
            match kind.is_file().then(|| files::read_start(path, budget)) {
                Some(Ok(bytes)) => {
                    (budget, count) = (budget - bytes.len() as u64, count + 1);
                    examine(&files::shown(path), &bytes);
                }
                Some(Err(error)) => read_all &= sys::is_out_of_reach(&error),
                None => {}
            }
            if budget == 0 { Next::Stop } else { Next::Enter }
        });
        // If its process has gone meanwhile, the next one with this root has its turn.
        searched.insert(files::view(&start));
    }
    let complete = walked && read_all && budget > 0;
    let found =
        if places.is_empty() { "no key".into() } else { format!("a key in {}", some_of(&places)) };
    Facts::new(format!(
        "searched the environment, the processes and {}{count} files, and found {found}",
        if complete { "all " } else { "only " }
    ))
    .with("contents", proofs)
    .with("complete", complete)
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
