//! Finds this machine's files by a glob, as a shell would, with the probe's matcher for each name.
//!
//! A wildcard also matches a leading dot, links to folders are followed, and `**` stands for any
//! number of folders.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::protocol::{ANY_DEPTH, class_length, glob_matches, is_glob};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("Pattern syntax error near position {position}: {mistake}")]
pub struct Malformed {
    position: usize,
    mistake: Mistake,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Mistake {
    #[error("wildcards are either regular `*` or recursive `**`")]
    TooManyStars,
    #[error("recursive wildcards must form a single path component")]
    DoubleStarInName,
    #[error("invalid range pattern")]
    UnclosedClass,
}

/// The matcher gives any text a meaning, which for these mistakes is hardly the one that was meant.
pub fn check(glob: &str) -> Result<(), Malformed> {
    let letters: Vec<char> = glob.chars().collect();
    let mut at = 0;
    while at < letters.len() {
        at += match letters[at] {
            '*' => check_stars(&letters, at)?,
            '[' => class_length(&letters[at..])
                .ok_or(Malformed { position: at, mistake: Mistake::UnclosedClass })?,
            _ => 1,
        };
    }
    Ok(())
}

/// The number of stars in a row from `start`.
fn check_stars(letters: &[char], start: usize) -> Result<usize, Malformed> {
    let count = letters[start..].iter().take_while(|letter| **letter == '*').count();
    if count == 1 {
        return Ok(count);
    }
    let after = start + ANY_DEPTH.len();
    if count > ANY_DEPTH.len() {
        return Err(Malformed { position: after, mistake: Mistake::TooManyStars });
    }
    for position in start.checked_sub(1).into_iter().chain([after]) {
        if letters.get(position).is_some_and(|neighbour| *neighbour != '/') {
            return Err(Malformed { position, mistake: Mistake::DoubleStarInName });
        }
    }
    Ok(count)
}

/// A folder that might have held matches.
#[derive(Debug)]
pub struct Unlisted(pub PathBuf);

/// What `glob` matches below `top`, depth first and in the order of the names. `top` is no glob,
/// whatever it is called. A glob that ends with a slash or with `**` matches only folders.
pub fn find<'a>(top: &Path, glob: &'a str) -> Result<Found<'a>, Malformed> {
    check(glob)?;
    let mut parts: Vec<_> = glob.split_terminator('/').collect();
    parts.dedup_by(|one, other| *one == ANY_DEPTH && *other == ANY_DEPTH);
    let only_folders = glob.is_empty() || glob.ends_with('/');
    Ok(Found { parts, only_folders, pending: vec![Step { path: top.into(), used: 0 }] })
}

/// It searches only as far as it is asked to, since a folder may be linked into itself.
pub struct Found<'a> {
    parts: Vec<&'a str>,
    only_folders: bool,
    /// The last is next.
    pending: Vec<Step>,
}

struct Step {
    path: PathBuf,
    /// How many of the glob's parts it took to get there.
    used: usize,
}

impl Iterator for Found<'_> {
    type Item = Result<PathBuf, Unlisted>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(Step { path, used }) = self.pending.pop() {
            match self.parts.get(used) {
                None if self.only_folders && !path.is_dir() => {}
                None => return Some(Ok(path)),
                // A plain name is found even in a folder that cannot be listed.
                Some(name) if !is_glob(name) => {
                    let path = path.join(name);
                    if path.symlink_metadata().is_ok() {
                        self.pending.push(Step { path, used: used + 1 });
                    }
                }
                Some(_) if !path.is_dir() => {}
                Some(_) => match self.steps_into(&path, used) {
                    Ok(steps) => self.pending.extend(steps.into_iter().rev()),
                    Err(_) => return Some(Err(Unlisted(path))),
                },
            }
        }
        None
    }
}

impl Found<'_> {
    /// Where a part with a wildcard leads from `folder`.
    fn steps_into(&self, folder: &Path, used: usize) -> io::Result<Vec<Step>> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        let mut steps = Vec::new();
        for entry in entries {
            let name = entry.file_name();
            let is_named = |part: &str| name.to_str().is_some_and(|name| glob_matches(part, name));
            let mut step = |used| steps.push(Step { path: entry.path(), used });
            if self.parts[used] != ANY_DEPTH {
                if is_named(self.parts[used]) {
                    step(used + 1);
                }
                continue;
            }
            let is_folder = leads_to_folder(&entry);
            match self.parts.get(used + 1) {
                // `**` ends before this entry, which uses up the next part as well.
                Some(next) if is_named(next) => step(used + 2),
                None if is_folder => step(used + 1),
                _ => {}
            }
            if is_folder {
                step(used);
            }
        }
        Ok(steps)
    }
}

fn leads_to_folder(entry: &fs::DirEntry) -> bool {
    match entry.file_type() {
        Ok(kind) if !kind.is_symlink() => kind.is_dir(),
        _ => entry.path().is_dir(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(glob: &str) -> Vec<String> {
        let outer = tempfile::tempdir().unwrap();
        let top = outer.path().join("[top]*");
        for file in ["b/.env", "b/c/.env", "a/.env", ".env", ".git/config", "B"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("b/c", top.join("link")).unwrap();
        std::os::unix::fs::symlink("absent", top.join("stale")).unwrap();
        let within = |path: PathBuf| path.strip_prefix(&top).unwrap().display().to_string();
        find(&top, glob).unwrap().map(Result::unwrap).map(within).collect()
    }

    #[test]
    fn a_star_matches_dot_files_and_gives_names_in_order() {
        assert_eq!(found("*"), [".env", ".git", "B", "a", "b", "link", "stale"]);
        assert_eq!(found("*/.env"), ["a/.env", "b/.env", "link/.env"]);
    }

    #[test]
    fn a_double_star_is_any_number_of_folders() {
        let all = [".env", "a/.env", "b/.env", "b/c/.env", "link/.env"];
        assert_eq!(found("**/.env"), all);
        assert_eq!(found("**/**/.env"), all);
        assert_eq!(found("b/**/*"), ["b/.env", "b/c", "b/c/.env"]);
    }

    #[test]
    fn some_globs_match_only_folders() {
        assert_eq!(found("b/**"), ["b/c"]);
        assert_eq!(found("[!.]*/"), ["a", "b", "link"]);
        assert!(found(".env/").is_empty());
    }

    #[test]
    fn no_wildcard_leads_out_of_the_top_folder() {
        assert_eq!(found(".*"), [".env", ".git"]);
    }

    #[test]
    fn a_plain_name_has_to_be_there() {
        assert_eq!(found("stale"), ["stale"]);
        assert!(found("absent").is_empty());
    }

    #[test]
    fn mistakes_are_named_with_their_places() {
        let mistake = |glob| check(glob).err().map(|found| (found.position, found.mistake));
        assert_eq!(mistake("a/***"), Some((4, Mistake::TooManyStars)));
        assert_eq!(mistake("a**"), Some((0, Mistake::DoubleStarInName)));
        assert_eq!(mistake("**.pem"), Some((2, Mistake::DoubleStarInName)));
        assert_eq!(mistake("a[!]"), Some((1, Mistake::UnclosedClass)));
        assert_eq!(mistake("**/[**]/[]]/**"), None);
    }
}
