//! The files that a glob in `from` matches.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::host::globs;
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::{paths, source};
use crate::protocol::{ANY_DEPTH, is_glob, path_glob_matches};

const MOST_MATCHES: usize = 10_000;

pub struct Glob {
    /// The folder above its first wildcard.
    base: PathBuf,
    names: Vec<String>,
}

pub struct Match {
    pub path: PathBuf,
    /// What its wildcards stand for, which tells it from every other match.
    pub place: String,
}

impl Glob {
    /// None for a plain path. A file may have a wildcard in its very name.
    pub fn of(node: &Node) -> Result<Option<Self>, Problem> {
        let text = paths::variables(&node.text()?, &node.origin)?;
        let names = Vec::from_iter(text.split('/'));
        let Some(first) = names.iter().position(|name| is_glob(name)) else { return Ok(None) };
        if Path::new(&paths::read(node)?).exists() {
            return Ok(None);
        }
        globs::check(&text).map_err(|why| node.problem(format!("this is no glob: {why}")))?;
        let above = String::from_iter(names[..first].iter().map(|name| format!("{name}/")));
        let base = paths::resolve(&above, &node.origin.folder()).into();
        let names = names[first..].iter().filter(|name| !["", "."].contains(name));
        Ok(Some(Self { base, names: names.map(|name| (*name).to_owned()).collect() }))
    }

    /// In the order of their names. A folder that cannot be listed may hold one, and so counts.
    pub fn matches(&self) -> Result<Vec<Match>, Problem> {
        let mut walk = WalkDir::new(&self.base).min_depth(1).sort_by_file_name();
        // As in a shell, `**` follows no link, since links may lead in circles.
        if !self.names.iter().any(|name| name == ANY_DEPTH) {
            walk = walk.max_depth(self.names.len()).follow_links(true);
        }
        let glob = self.names.join("/");
        let mut found = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| self.may_lead_on(entry.path())) {
            let (path, is_unlisted) = match &entry {
                Ok(entry) => (entry.path(), false),
                Err(error) => {
                    let kind = error.io_error().map(std::io::Error::kind);
                    (error.path().unwrap_or(&self.base), kind == Some(ErrorKind::PermissionDenied))
                }
            };
            let below = self.below_base(path);
            if path_glob_matches(&glob, &below) {
                found.push(Match { path: path.into(), place: self.place(&below) });
            } else if is_unlisted && self.may_lead_on(path) {
                let last = self.names.last().map_or("", String::as_str);
                found.push(Match { path: path.join(last), place: below });
            }
            if found.len() > MOST_MATCHES {
                let message = format!("it matches more files than the limit of {MOST_MATCHES}");
                return Err(Problem::new(message));
            }
        }
        if found.is_empty() {
            let whole = source::shown(&self.base.join(glob));
            return Err(Problem::new(format!("no file matches {whole}")));
        }
        Ok(found)
    }

    fn below_base(&self, path: &Path) -> String {
        path.strip_prefix(&self.base).unwrap_or(path).display().to_string()
    }

    /// Whether the path fits the glob as far as it goes, or as far as the first `**`.
    fn may_lead_on(&self, path: &Path) -> bool {
        let below = self.below_base(path);
        let fixed = self.names.iter().take_while(|name| *name != ANY_DEPTH);
        fixed.zip(below.split('/')).all(|(glob, name)| path_glob_matches(glob, name))
    }

    /// The path without the plain names with which the glob ends.
    fn place(&self, below_base: &str) -> String {
        let plain = self.names.iter().rev().take_while(|name| !is_glob(name)).count();
        let names = Vec::from_iter(below_base.split('/'));
        names[..names.len().saturating_sub(plain)].join("/")
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::load::source;

    fn places(glob: &str) -> Result<Vec<String>, Problem> {
        let outer = tempfile::tempdir().unwrap();
        let top = outer.path().join("[top]*");
        for file in ["t/b/c.yaml", "t/a/c.yaml", "t/a/deep/c.yaml", "t/a/d.yaml", "t/c.yaml"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("b", top.join("t/link")).unwrap();
        std::os::unix::fs::symlink("absent", top.join("t/stale")).unwrap();
        let node = Node::from_text(glob, &source::start_of(&top.join("matrix.toml")));
        let found = Glob::of(&node)?.expect("it is a glob").matches()?;
        assert!(found.iter().all(|it| it.path.is_file()));
        Ok(found.into_iter().map(|it| it.place).collect())
    }

    #[test]
    fn a_match_is_named_by_what_its_wildcards_stand_for() {
        assert_eq!(places("t/*/c.yaml").unwrap(), ["a", "b", "link"]);
        assert_eq!(places("./t/../t/*//c.yaml").unwrap(), ["a", "b", "link"]);
        assert_eq!(places("t/**/c.yaml").unwrap(), ["a", "a/deep", "b", ""]);
        assert_eq!(places("t/a/*.yaml").unwrap(), ["c.yaml", "d.yaml"]);
        assert_eq!(places("*/a/?.yaml").unwrap(), ["t/a/c.yaml", "t/a/d.yaml"]);
        assert_eq!(places("t/[!b]/deep/c.yaml").unwrap(), ["a"]);
    }

    #[test]
    fn a_glob_has_to_be_sound_and_to_match() {
        assert!(places("t/*/e.yaml").unwrap_err().message.starts_with("no file matches"));
        assert!(places("absent/*/c.yaml").unwrap_err().message.starts_with("no file matches"));
        assert!(places("t/**.yaml").unwrap_err().message.starts_with("this is no glob"));
    }
}
