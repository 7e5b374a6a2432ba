//! Everything that was loaded and found valid.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::attempt::Attempt;
use super::settings::Settings;
use super::target::Target;

#[derive(Clone, Debug)]
pub struct Page {
    /// A name among the project's templates.
    pub template: String,
    pub output: PathBuf,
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
}
