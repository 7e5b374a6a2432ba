//! Which of the host's paths decide the hooks that its git runs for a repository.
//! The probe on the host and the one inside both follow them, each through the files that it sees.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::protocol::{GitSetup, reason};
use crate::{files, sys};

const SMALL_FILE: u64 = 1 << 20;
/// Both as in Linux and in git.
const MOST_LINKS: usize = 40;
const MOST_INCLUDES: usize = 10;

pub struct Resolver<'a> {
    setup: &'a GitSetup,
    /// Where a path of the host's can be seen from here.
    view: &'a dyn Fn(&Path) -> Option<PathBuf>,
    /// Whoever can change or replace one of these chooses the hooks. Only its last part is a link.
    pub decisive: BTreeSet<PathBuf>,
    pub gaps: Vec<String>,
}

/// Resolves the users' own configuration, and each repository at, above or just below a folder.
pub fn resolve_on_host(mut setup: GitSetup) -> GitSetup {
    let (asked, mut repositories) = (setup.clone(), BTreeSet::new());
    let mut resolver = Resolver::new(&asked, &|path| Some(path.into()));
    let files = asked.files.iter().flat_map(|file| resolver.hooks_paths(file.as_ref(), 0));
    setup.hooks_paths = files.collect();
    for folder in asked.repositories.iter().filter_map(|folder| fs::canonicalize(folder).ok()) {
        let below = fs::read_dir(&folder).into_iter().flatten().flatten().take(200);
        let trees = folder.ancestors().map(PathBuf::from).chain(below.map(|entry| entry.path()));
        repositories
            .extend(trees.map(|tree| tree.join(".git")).filter(|git| git.exists()).take(16));
    }
    let (global, complete) = (resolver.decisive, setup.clone());
    let mut resolver =
        Resolver { decisive: global, ..Resolver::new(&complete, &|path| Some(path.into())) };
    // One that the host's user cannot read is left to the probe inside.
    repositories.retain(|git| {
        resolver.repository(git);
        resolver.gaps.drain(..).count() == 0
    });
    let texts =
        |paths: BTreeSet<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect();
    GitSetup {
        repositories: texts(repositories),
        decisive: texts(resolver.decisive),
        files: Vec::new(),
        ..setup
    }
}

impl<'a> Resolver<'a> {
    pub fn new(setup: &'a GitSetup, view: &'a dyn Fn(&Path) -> Option<PathBuf>) -> Self {
        Self { setup, view, decisive: BTreeSet::new(), gaps: Vec::new() }
    }

    /// `git` is a `.git`, or a bare repository.
    pub fn repository(&mut self, git: &Path) {
        let tree = git.parent().filter(|_| git.ends_with(".git")).unwrap_or(git);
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
        let elsewhere: Vec<_> = named.iter().flat_map(|path| self.place(path, tree)).collect();
        for folder in [common.join("hooks")].into_iter().chain(elsewhere) {
            let folder = self.follow(&folder);
            for name in
                self.attempt(&folder, |path| fs::read_dir(path)).into_iter().flatten().flatten()
            {
                if name.path().extension().is_none() {
                    self.follow(&folder.join(name.file_name()));
                }
            }
        }
    }

    /// The values of `core.hooksPath` in a file and in all that it includes, on whatever condition.
    fn hooks_paths(&mut self, file: &Path, depth: usize) -> Vec<String> {
        let real = self.follow(file);
        let text = self.read(&real);
        let mut found = values(&text, "hookspath");
        for named in values(&text, "path").iter().filter(|_| depth < MOST_INCLUDES) {
            for included in self.place(named, file.parent().unwrap_or(file)) {
                found.extend(self.hooks_paths(&included, depth + 1));
            }
        }
        found
    }

    fn place(&self, named: &str, from: &Path) -> Vec<PathBuf> {
        match named.strip_prefix("~/") {
            Some(rest) => self.setup.homes.iter().map(|home| Path::new(home).join(rest)).collect(),
            None => vec![from.join(named)],
        }
    }

    /// Resolves a path as the host would. Each link on the way is decisive, and so is the end.
    fn follow(&mut self, path: &Path) -> PathBuf {
        let parts = |path: &Path| {
            path.components().rev().map(|part| PathBuf::from(&part)).collect::<Vec<_>>()
        };
        let (mut real, mut pending, mut links) = (PathBuf::new(), parts(path), 0);
        while let Some(part) = pending.pop() {
            if part.components().next() == Some(Component::ParentDir) {
                real.pop();
                continue;
            }
            real.push(part);
            let read_link =
                |seen: PathBuf| files::by_any_right(&seen, || fs::read_link(&seen)).ok();
            if let Some(target) =
                (self.view)(&real).and_then(read_link).filter(|_| links < MOST_LINKS)
            {
                self.decisive.insert(real.clone());
                real.pop();
                pending.extend(parts(&target));
                links += 1;
            }
        }
        let real: PathBuf = real.components().collect();
        self.decisive.insert(real.clone());
        real
    }

    /// What is absent decides nothing. What is there and cannot be read may.
    fn attempt<T>(&mut self, path: &Path, act: impl Fn(&Path) -> io::Result<T>) -> Option<T> {
        let seen = (self.view)(path)?;
        let tried = files::by_any_right(&seen, || act(&seen));
        let is_absent = |error: &&io::Error| {
            [sys::ENOENT, sys::ENOTDIR, sys::EISDIR].contains(&sys::errno(error))
        };
        if let Some(error) = tried.as_ref().err().filter(|error| !is_absent(error)) {
            self.gaps.push(format!("{} could not be read: {}", seen.display(), reason(error)));
        }
        tried.ok()
    }

    /// Nothing is kept of a file but the values that say where hooks are.
    fn read(&mut self, file: &Path) -> String {
        let small = |path: &Path| match fs::metadata(path)?.is_file() {
            true => files::read_start(path, SMALL_FILE),
            false => Ok(Vec::new()),
        };
        String::from_utf8_lossy(&self.attempt(file, small).unwrap_or_default()).into_owned()
    }
}

/// The values of one key, in whatever section.
fn values(text: &str, key: &str) -> Vec<String> {
    let value = |line: &str| {
        let after_heading = line
            .trim_start()
            .strip_prefix('[')
            .map_or(Some(line), |rest| Some(rest.split_once(']')?.1));
        let (name, written) = after_heading?.split_once('=')?;
        let (mut value, mut is_quoted, mut characters) =
            (String::new(), false, written.trim().chars());
        while let Some(character) = characters.next() {
            match character {
                '"' => is_quoted = !is_quoted,
                '#' | ';' if !is_quoted => break,
                '\\' => value.extend(characters.next()),
                other => value.push(other),
            }
        }
        let value = value.trim();
        (name.trim().eq_ignore_ascii_case(key) && !value.is_empty()).then(|| value.to_owned())
    };
    text.replace("\\\n", "").lines().filter_map(value).collect()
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
}
