//! The one matcher of globs. The probe and the harness both match them, and have to agree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::wire::{Wire, wire};

/// As a part of a path, it stands for any number of folders.
pub const ANY_DEPTH: &str = "**";

/// Stands in for a `*`, in a name that has to be made up.
const FILLER: &str = "matrix-decoy";

wire! {
    /// It matches what its parts lead to from its base, and everything below that.
    pub struct Pattern {
        pub base: String,
        /// `**`, or globs for one name each.
        pub parts: Vec<String>,
    }
}

pub fn is_glob(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'['))
}

/// One piece of a glob.
enum Item<'a> {
    Star,
    AnyLetter,
    Letter(char),
    /// `written` is what stands between the brackets, less a `!` or `^`.
    Class {
        written: &'a [char],
        is_negated: bool,
    },
}

fn is_negated(class: &[char]) -> bool {
    matches!(class.get(1), Some('!' | '^'))
}

fn first_member(class: &[char]) -> usize {
    if is_negated(class) { "[!".len() } else { "[".len() }
}

/// The length, with both brackets, of the class that `glob` begins with. None if it is not closed.
pub fn class_length(glob: &[char]) -> Option<usize> {
    // The first member may be a `]`.
    let end = (first_member(glob) + 1..glob.len()).find(|at| glob[*at] == ']')?;
    Some(end + 1)
}

/// With the rest of the glob. A `[` that is not closed is itself.
fn first_item(glob: &[char]) -> Option<(Item<'_>, &[char])> {
    let (first, rest) = glob.split_first()?;
    if *first == '['
        && let Some(length) = class_length(glob)
    {
        let written = &glob[first_member(glob)..length - 1];
        return Some((Item::Class { written, is_negated: is_negated(glob) }, &glob[length..]));
    }
    let item = match first {
        '*' => Item::Star,
        '?' => Item::AnyLetter,
        letter => Item::Letter(*letter),
    };
    Some((item, rest))
}

impl Item<'_> {
    fn accepts(&self, letter: char) -> bool {
        match self {
            Self::Star | Self::AnyLetter => true,
            Self::Letter(own) => *own == letter,
            Self::Class { written, is_negated } => is_in_class(written, letter) != *is_negated,
        }
    }
}

fn is_in_class(written: &[char], letter: char) -> bool {
    // Anywhere but at an end, a dash makes a range and is no member itself.
    let is_listed = match letter {
        '-' => written.starts_with(&['-']) || written.ends_with(&['-']),
        _ => written.contains(&letter),
    };
    let spans =
        |three: &[char]| matches!(*three, [low, '-', high] if (low..=high).contains(&letter));
    is_listed || written.windows(3).any(spans)
}

/// What every match begins and ends with. That rules out most names of a large tree quickly.
pub fn plain_ends(glob: &str) -> (&str, &str) {
    let mut plain = glob.split(['*', '?', '[', ']']);
    (plain.next().unwrap_or(glob), plain.next_back().unwrap_or(glob))
}

/// `*` takes anything, dots and slashes included. A name with brackets also matches itself.
pub fn glob_matches(glob: &str, name: &str) -> bool {
    let (head, tail) = plain_ends(glob);
    if !name.starts_with(head) || !name.ends_with(tail) {
        return false;
    }
    let glob_letters: Vec<char> = glob.chars().collect();
    let name_letters: Vec<char> = name.chars().collect();
    glob == name || letters_match(&glob_letters, &name_letters)
}

fn letters_match(mut glob: &[char], mut letters: &[char]) -> bool {
    // What came after the last star, and the letters that the star has not taken. An earlier star
    // never has to take more, so the time is at worst the product of the two lengths.
    let mut after_star = None;
    while let Some((letter, later_letters)) = letters.split_first() {
        match first_item(glob) {
            Some((Item::Star, later_items)) => {
                glob = later_items;
                after_star = Some((glob, letters));
            }
            Some((item, later_items)) if item.accepts(*letter) => {
                glob = later_items;
                letters = later_letters;
            }
            _ => {
                let Some((later_items, [_taken, untaken @ ..])) = after_star else { return false };
                glob = later_items;
                letters = untaken;
                after_star = Some((glob, letters));
            }
        }
    }
    glob.iter().all(|left| *left == '*')
}

/// The same for a whole path, in which each `**/` may also stand for no folder at all.
pub fn path_glob_matches(glob: &str, path: &str) -> bool {
    let mut slashes = path.match_indices('/').map(|(at, _)| at);
    if let Some(after) = glob.strip_prefix("**/") {
        return after.is_empty()
            || path_glob_matches(after, path)
            || slashes.any(|at| path_glob_matches(after, &path[at + 1..]));
    }
    let Some(end) = glob.find("/**/") else { return glob_matches(glob, path) };
    // The `**` can take any further folders, so the first fit is as good as any.
    let fit = slashes.find(|at| glob_matches(&glob[..end], &path[..*at]));
    fit.is_some_and(|at| path_glob_matches(&glob[end + 1..], &path[at + 1..]))
}

/// Whether one of `globs` says yes, and none that starts with `!` does.
pub fn is_listed(globs: &[String], matches: impl Fn(&str) -> bool) -> bool {
    globs.iter().any(|glob| !glob.starts_with('!') && matches(glob))
        && !globs.iter().any(|glob| glob.strip_prefix('!').is_some_and(&matches))
}

/// A name that the glob may well match.
fn example_name(glob: &str) -> String {
    let letters: Vec<char> = glob.chars().collect();
    let mut rest = letters.as_slice();
    let mut name = String::new();
    while let Some((item, after)) = first_item(rest) {
        match item {
            Item::Star => name.push_str(FILLER),
            Item::AnyLetter => name.push('x'),
            Item::Letter(letter) => name.push(letter),
            Item::Class { .. } => {
                let mut candidates = rest.iter().copied().chain(['x', '0']);
                name.extend(candidates.find(|it| it.is_alphanumeric() && item.accepts(*it)));
            }
        }
        rest = after;
    }
    name
}

impl Pattern {
    /// Its base is all that comes before the first glob.
    pub fn of(path: &Path) -> Self {
        let mut plain = Vec::from_iter(path.iter().map(|part| part.to_string_lossy().into_owned()));
        let first_glob = plain.iter().position(|part| is_glob(part)).unwrap_or(plain.len());
        let parts = plain.split_off(first_glob);
        Self { base: PathBuf::from_iter(plain).display().to_string(), parts }
    }

    /// How many parts `path` can have used up. None if it is not at or below the base.
    fn progress(&self, path: &Path) -> Option<BTreeSet<usize>> {
        let mut counts = BTreeSet::new();
        self.reach(0, &mut counts);
        for name in path.strip_prefix(&self.base).ok()? {
            for used in std::mem::take(&mut counts) {
                match self.parts.get(used) {
                    Some(part) if part != ANY_DEPTH => {
                        if glob_matches(part, &name.to_string_lossy()) {
                            self.reach(used + 1, &mut counts);
                        }
                    }
                    // `**` takes the name, and so does the end of the pattern.
                    _ => self.reach(used, &mut counts),
                }
            }
        }
        Some(counts)
    }

    /// Notes that so many parts can be used up, and with them any `**` that follow.
    fn reach(&self, mut used: usize, counts: &mut BTreeSet<usize>) {
        counts.insert(used);
        while self.parts.get(used).is_some_and(|part| part == ANY_DEPTH) {
            used += 1;
            counts.insert(used);
        }
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.progress(path).is_some_and(|counts| counts.contains(&self.parts.len()))
    }

    /// Whether it or something below it could match.
    pub fn leads_on(&self, path: &Path) -> bool {
        self.progress(path).is_some_and(|counts| !counts.is_empty())
    }

    /// The nearest path at or below `folder` that matches.
    pub fn example(&self, folder: &Path) -> Option<PathBuf> {
        let used = *self.progress(folder)?.last()?;
        let mut path = folder.to_owned();
        for part in &self.parts[used..] {
            if part != ANY_DEPTH {
                path.push(example_name(part));
            }
        }
        self.matches(&path).then_some(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_as_in_a_shell_but_for_dots_and_slashes() {
        for (glob, name, expected) in [
            ("*.pub", ".ssh/id.pub", true),
            ("*ab", "aab", true),
            ("a*b*c", "abcb", false),
            ("?", "é", true),
            ("?", "", false),
            ("[a-c]", "b", true),
            ("[a-c]", "-", false),
            ("[a-]", "-", true),
            ("[!a]", "a", false),
            ("[^a]", "b", true),
            ("[]]", "]", true),
            ("[*", "[a", true),
            ("[id]", "[id]", true),
        ] {
            assert_eq!(glob_matches(glob, name), expected, "{glob} on {name}");
        }
    }

    #[test]
    fn in_a_path_a_double_star_may_be_no_folder() {
        for (glob, path, expected) in [
            ("**/id", "id", true),
            ("**/id", "a/b/id", true),
            ("**/id", "grid", false),
            ("a/**/id", "a/id", true),
            ("a/**/b/**/id", "a/x/b/id", true),
            ("a/**/id", "ab/id", false),
            ("a/**", "a", false),
            ("a/**/", "a/b/id", true),
        ] {
            assert_eq!(path_glob_matches(glob, path), expected, "{glob} on {path}");
        }
    }

    #[test]
    fn an_example_is_made_up_for_each_wildcard() {
        let pattern = Pattern::of("/ws/**/[!x]?/[b-d]*.pem".as_ref());
        assert_eq!(pattern.example("/ws".as_ref()), Some("/ws/0x/bmatrix-decoy.pem".into()));
        assert_eq!(pattern.example("/other".as_ref()), None);
    }
}
