//! Globs over paths. The probe and the harness both match them, and have to agree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::wire::{Wire, wire};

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
    text.contains(['*', '?', '['])
}

/// What the first item of `glob` accepts, and its length. A `[` that is not closed is itself.
fn first_item(glob: &[char]) -> (impl Fn(char) -> bool, usize) {
    let is_negated = glob[0] == '[' && matches!(glob.get(1), Some('!' | '^'));
    let start = 1 + usize::from(is_negated);
    let end = (start + 1..glob.len()).find(|at| glob[0] == '[' && glob[*at] == ']');
    let accepts = move |it: char| match end {
        None => glob[0] == '?' || glob[0] == it,
        Some(end) => {
            let set = &glob[start..end];
            let spans = |three: &[char]| three[1] == '-' && (three[0]..=three[2]).contains(&it);
            let is_dash = |at: usize| set[at] == '-' && at > 0 && at + 1 < set.len();
            let is_listed = (0..set.len()).any(|at| set[at] == it && !is_dash(at));
            (is_listed || set.windows(3).any(spans)) != is_negated
        }
    };
    (accepts, end.map_or(1, |end| end + 1))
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
    let (items, letters) = (Vec::from_iter(glob.chars()), Vec::from_iter(name.chars()));
    let (mut item, mut letter, mut star) = (0, 0, None);
    while letter < letters.len() {
        if items.get(item) == Some(&'*') {
            item += 1;
            star = Some((item, letter));
        } else if let Some((_, length)) = (item < items.len())
            .then(|| first_item(&items[item..]))
            .filter(|(accepts, _)| accepts(letters[letter]))
        {
            (item, letter) = (item + length, letter + 1);
        } else if let Some((after, taken)) = star {
            (item, letter, star) = (after, taken + 1, Some((after, taken + 1)));
        } else {
            return glob == name;
        }
    }
    items[item..].iter().all(|item| *item == '*') || glob == name
}

/// Whether one of `globs` says yes, and none that starts with `!` does.
pub fn is_listed(globs: &[String], matches: impl Fn(&str) -> bool) -> bool {
    globs.iter().any(|glob| !glob.starts_with('!') && matches(glob))
        && !globs.iter().any(|glob| glob.strip_prefix('!').is_some_and(&matches))
}

impl Pattern {
    /// Its base is all that comes before the first glob.
    pub fn of(path: &Path) -> Self {
        let mut parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy().into_owned()));
        let globs = parts.split_off(parts.iter().position(|it| is_glob(it)).unwrap_or(parts.len()));
        Self { base: PathBuf::from_iter(parts).display().to_string(), parts: globs }
    }

    /// How many parts `path` can have used up. None if it is not at or below the base.
    fn progress(&self, path: &Path) -> Option<BTreeSet<usize>> {
        let is_deep = |at: usize| self.parts.get(at).is_some_and(|part| part == "**");
        let from = |at: usize| at..=(at..).find(|at| !is_deep(*at)).unwrap_or(at);
        let mut all = BTreeSet::from_iter(from(0));
        for name in path.strip_prefix(&self.base).ok()? {
            let next = |at: usize| match self.parts.get(at) {
                Some(part) if part != "**" => {
                    glob_matches(part, &name.to_string_lossy()).then_some(at + 1)
                }
                _ => Some(at),
            };
            all = all.into_iter().filter_map(next).flat_map(from).collect();
        }
        Some(all)
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.progress(path).is_some_and(|all| all.contains(&self.parts.len()))
    }

    /// Whether it or something below it could match.
    pub fn leads_on(&self, path: &Path) -> bool {
        self.progress(path).is_some_and(|all| !all.is_empty())
    }

    /// The nearest path at or below `folder` that matches.
    pub fn example(&self, folder: &Path) -> Option<PathBuf> {
        let name = |part: &String| {
            let (items, mut name, mut at) = (Vec::from_iter(part.chars()), String::new(), 0);
            while at < items.len() {
                let (accepts, length) = first_item(&items[at..]);
                match items[at] {
                    '*' => name += FILLER,
                    '?' => name.push('x'),
                    _ => name.extend(
                        items[at..]
                            .iter()
                            .copied()
                            .chain(['x', '0'])
                            .find(|it| accepts(*it) && (length == 1 || it.is_alphanumeric())),
                    ),
                }
                at += length;
            }
            name
        };
        let rest =
            self.parts[*self.progress(folder)?.last()?..].iter().filter(|part| *part != "**");
        Some(rest.map(name).fold(folder.to_owned(), |path, name| path.join(name)))
            .filter(|path| self.matches(path))
    }
}
