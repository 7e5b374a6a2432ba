//! Which of the host's paths decide the hooks that its git runs for a repository.
//! The probe on the host and the one inside both follow them, each through the files that it sees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::protocol::{Gap, GitSetup, PathDoubt, reason};
use crate::{files, sys};

const SMALL_FILE: u64 = 1 << 20;
/// As in git.
const MOST_INCLUDES: usize = 10;
/// For each folder: how many of its entries are looked into, and how many repositories are taken.
const MOST_ENTRIES: usize = 200;
const MOST_REPOSITORIES: usize = 16;

pub struct Resolver<'a> {
    setup: &'a GitSetup,
    /// Where a path of the host's can be seen from here.
    view: &'a dyn Fn(&Path) -> Option<PathBuf>,
    /// Whoever can change or replace one of these chooses the hooks. Only its last part is a link.
    pub decisive: BTreeSet<PathBuf>,
    pub gaps: Vec<Gap>,
}

/// Resolves the users' own configuration, and each repository at, above or just below a folder.
pub fn resolve_on_host(mut setup: GitSetup) -> GitSetup {
    let in_place = |path: &Path| Some(path.to_owned());

    let mut of_users = Resolver::new(&setup, &in_place);
    let mut hooks_paths = Vec::new();
    for file in &setup.files {
        hooks_paths.extend(of_users.hooks_paths(file.as_ref(), 0));
    }
    let decisive = of_users.decisive;
    setup.hooks_paths = hooks_paths;

    let mut resolver = Resolver { decisive, ..Resolver::new(&setup, &in_place) };
    let nearby: BTreeSet<_> =
        setup.repositories.iter().flat_map(|folder| repositories_near(folder)).collect();
    let mut repositories = Vec::new();
    for git in nearby {
        resolver.repository(&git);
        // One that the host's user cannot read is left to the probe inside.
        if resolver.gaps.is_empty() {
            repositories.push(git.display().to_string());
        }
        resolver.gaps.clear();
    }
    let decisive = resolver.decisive.iter().map(|path| path.display().to_string()).collect();
    GitSetup { repositories, decisive, files: Vec::new(), ..setup }
}

fn repositories_near(folder: &str) -> Vec<PathBuf> {
    let Ok(folder) = fs::canonicalize(folder) else { return Vec::new() };
    let below = fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    let trees = folder.ancestors().map(PathBuf::from).chain(below.map(|entry| entry.path()));
    trees.map(|tree| tree.join(".git")).filter(|git| git.exists()).take(MOST_REPOSITORIES).collect()
}

impl<'a> Resolver<'a> {
    pub fn new(setup: &'a GitSetup, view: &'a dyn Fn(&Path) -> Option<PathBuf>) -> Self {
        Self { setup, view, decisive: BTreeSet::new(), gaps: Vec::new() }
    }

    /// `git` is a `.git`, or a bare repository.
    pub fn repository(&mut self, git: &Path) {
        let tree = if git.ends_with(".git") { git.parent().unwrap_or(git) } else { git };
        let git = self.follow(git);
        // In a linked work tree or a submodule, `.git` is a file that names the folder.
        let own = match self.read(&git).strip_prefix("gitdir:") {
            Some(named) => self.follow(&tree.join(named.trim())),
            None => git,
        };
        // `commondir` sends git to another folder for its hooks and its configuration.
        let pointer = self.follow(&own.join("commondir"));
        let common = own.join(self.read(&pointer).trim());
        let mut named = self.setup.hooks_paths.clone();
        for file in [common.join("config"), own.join("config.worktree")] {
            named.extend(self.hooks_paths(&file, 0));
        }
        self.hooks_in(&common.join("hooks"));
        for path in named {
            for folder in self.place(&path, tree) {
                self.hooks_in(&folder);
            }
        }
    }

    /// Each hook may be a link to a file elsewhere. No hook's name has a dot.
    fn hooks_in(&mut self, folder: &Path) {
        let folder = self.follow(folder);
        let Some(entries) = self.attempt(&folder, |path| fs::read_dir(path)) else { return };
        for entry in entries.flatten() {
            if entry.path().extension().is_none() {
                self.follow(&folder.join(entry.file_name()));
            }
        }
    }

    /// The values of `core.hooksPath` in a file and in all that it includes, on whatever condition.
    fn hooks_paths(&mut self, file: &Path, depth: usize) -> Vec<String> {
        let real = self.follow(file);
        let text = self.read(&real);
        let mut found = values(&text, "hookspath");
        if depth >= MOST_INCLUDES {
            return found;
        }
        for named in values(&text, "path") {
            for included in self.place(&named, file.parent().unwrap_or(file)) {
                found.extend(self.hooks_paths(&included, depth + 1));
            }
        }
        found
    }

    /// Where a path that a setting names may be. `~` may be the home of more than one user.
    fn place(&self, named: &str, from: &Path) -> Vec<PathBuf> {
        match named.strip_prefix("~/") {
            Some(rest) => self.setup.homes.iter().map(|home| Path::new(home).join(rest)).collect(),
            None => vec![from.join(named)],
        }
    }

    /// Resolves a path as the host would. Each link on the way is decisive, and so is the end.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let target_of = |path: &Path| files::link_target(&(self.view)(path)?);
        let mut real = PathBuf::new();
        let mut links = Vec::new();
        // Git cannot get past too many links either, so then those that were met are all there is.
        let _ = files::follow_by(&target_of, &mut real, path, &mut links);
        self.decisive.extend(links);
        self.decisive.insert(real.clone());
        real
    }

    /// What is absent decides nothing. What is there and cannot be read may.
    fn attempt<T>(&mut self, path: &Path, act: impl Fn(&Path) -> io::Result<T>) -> Option<T> {
        let seen = (self.view)(path)?;
        let tried = files::by_any_right(&seen, || act(&seen));
        if let Err(error) = &tried
            && !matches!(sys::errno(error), sys::ENOENT | sys::ENOTDIR | sys::EISDIR)
        {
            let doubt = PathDoubt::ReadingFailed { cause: reason(error) };
            self.gaps.push(Gap::path(seen.display().to_string(), doubt));
        }
        tried.ok()
    }

    /// Nothing is kept of a file but the values that say where hooks are.
    fn read(&mut self, file: &Path) -> String {
        let bytes = self.attempt(file, read_if_ordinary).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

fn read_if_ordinary(path: &Path) -> io::Result<Vec<u8>> {
    if fs::metadata(path)?.is_file() { files::read_start(path, SMALL_FILE) } else { Ok(Vec::new()) }
}

/// The values of one key, in whatever section.
fn values(text: &str, key: &str) -> Vec<String> {
    let mut values = Vec::new();
    for line in text.replace("\\\n", "").lines() {
        let Some((name, written)) = after_heading(line).split_once('=') else { continue };
        if !name.trim().eq_ignore_ascii_case(key) {
            continue;
        }
        let value = unquoted(written);
        if !value.is_empty() {
            values.push(value);
        }
    }
    values
}

/// A setting may stand on the same line as its `[section]`.
fn after_heading(line: &str) -> &str {
    if !line.trim_start().starts_with('[') {
        return line;
    }
    line.split_once(']').map_or("", |(_, rest)| rest)
}

/// A value without its quotes, its escapes and any comment after it.
fn unquoted(written: &str) -> String {
    let mut value = String::new();
    let mut is_quoted = false;
    let mut characters = written.trim().chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(characters.next()),
            other => value.push(other),
        }
    }
    value.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_however_git_would_take_it() {
        let text = "[core]\n\thooksPath = a # why\r\n[core] HOOKSPATH=\"b #c\"\n\
            #hooksPath = d\nhooksPath =\nx = e\nhooksPath = f\\\ng\"h\"\\\"";
        assert_eq!(values(text, "hookspath"), ["a", "b #c", "fgh\""]);
    }

    #[test]
    fn every_link_on_the_way_to_a_hook_is_decisive_even_in_a_loop() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        fs::create_dir_all(at("ws/.git")).unwrap();
        fs::create_dir(at("ws/hooks")).unwrap();
        fs::write(at("ws/.git/config"), "[core]\nhooksPath = linked\n").unwrap();
        for (link, target) in [
            ("ws/linked", "hooks"),
            ("ws/hooks/pre-commit", "../../script"),
            ("ws/hooks/pre-push", "../round"),
            ("ws/round", "hooks/pre-push"),
        ] {
            std::os::unix::fs::symlink(target, at(link)).unwrap();
        }
        // The host's root is seen at `top`.
        let view = |path: &Path| Some(top.path().join(path.strip_prefix("/").ok()?));
        let setup = GitSetup::default();
        let mut resolver = Resolver::new(&setup, &view);
        resolver.repository("/ws/.git".as_ref());
        for path in ["/ws/.git/config", "/ws/linked", "/ws/hooks", "/script", "/ws/round"] {
            assert!(resolver.decisive.contains(Path::new(path)), "{path}");
        }
        assert!(resolver.gaps.is_empty());
    }
}
