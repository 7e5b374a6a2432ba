//! Everything that was loaded and found valid.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::attempt::Attempt;
use super::exposure::Names;
use super::selector;
use super::settings::Settings;
use super::target::{Target, Within};

#[derive(Clone, Debug)]
pub struct Page {
    /// A name among the project's templates.
    pub template: String,
    pub output: PathBuf,
    /// A saved run, which the page shows for as long as a fresh one agrees with it.
    pub results: Option<PathBuf>,
    pub targets: Option<Vec<String>>,
    pub attempts: Option<Vec<String>>,
}

/// Template sources by name.
pub type Templates = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Project {
    pub root: PathBuf,
    pub settings: Settings,
    /// The targets of the files that were named, or else all of the project's.
    pub targets: Vec<Arc<Target>>,
    /// The keys of the project's targets that naming files left out.
    pub left_out: Vec<String>,
    pub built_in_targets: Vec<Arc<Target>>,
    pub attempts: Vec<Arc<Attempt>>,
    pub templates: Templates,
    pub pages: Vec<Page>,
    pub own: Own,
}

/// What the project's files say, whatever this run was asked for.
#[derive(Clone, Debug, Default)]
pub struct Own {
    /// There is a matrix.toml, or a folder of targets or attempts.
    pub exists: bool,
    /// The keys of all its targets.
    pub targets: Vec<String>,
    /// Those of them that stand for a file which cannot be read, or for a sandbox in one.
    pub unreadable: Vec<String>,
    /// Those of them that have a baseline.
    pub held_rows: Vec<String>,
    /// By the keys of the tables that have `within`.
    pub policies: BTreeMap<String, Within>,
    /// `targets` and `attempts` in its `[settings]`.
    pub chosen_targets: Option<Vec<String>>,
    pub chosen_attempts: Option<Vec<String>>,
    /// Its `[settings]` say that it has a matrix.lock.
    pub has_lock: bool,
    /// The repository's sandbox files that no target reads.
    pub uncovered: Names,
}

impl Own {
    /// Whether the key may be a row's, though its file cannot be read today.
    pub fn is_unreadable(&self, key: &str) -> bool {
        self.unreadable.iter().any(|file| selector::is_row_of(file, key))
    }

    /// Whether a target of that key has gone. Rows that are held against a baseline may go freely.
    pub fn has_lost(&self, key: &str) -> bool {
        !self.targets.iter().any(|known| known == key)
            && !self.is_unreadable(key)
            && !self.policies.keys().any(|table| selector::is_row_of(table, key))
    }
}

impl Project {
    /// With no project, nobody's CI can be upset by more attempts.
    pub fn show_extended(&mut self) {
        self.settings.shows_extended = !self.own.exists && self.settings.attempts.is_none();
    }

    pub fn target(&self, key: &str) -> Option<&Target> {
        self.targets.iter().find(|target| target.key == key).map(Arc::as_ref)
    }

    /// A copy of the built-in file counts too.
    pub fn is_built_in(&self, target: &Target) -> bool {
        let text = &target.origin.source.text;
        let mut built_in = self.built_in_targets.iter();
        built_in.any(|it| it.key == target.key && it.origin.source.text == *text)
    }

    /// None for a file or command from outside the project, even if it has a key of the project's.
    pub fn own_target(&self, key: &str) -> Option<&Target> {
        let has = |keys: &[String]| keys.iter().any(|known| known == key);
        let found = self.target(key)?;
        (has(&self.own.targets) && !has(&self.left_out)).then_some(found)
    }
}
