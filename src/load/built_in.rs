//! The shipped targets, attempts, agents and templates, which make the binary work in any folder.

use std::sync::Arc;

use include_dir::{Dir, File, include_dir};

use super::problem::Problems;
use super::project::{check_selection, read_attempts};
use super::settings::{self, Flags};
use crate::model::config::SandboxKind;
use crate::model::origin::{Origin, Source};
use crate::model::posture::Posture;
use crate::model::project::{Own, Project, Templates};
use crate::model::target::Target;

static TARGETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/targets");
static ATTEMPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/attempts");
static AGENTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/agents");
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Each file with its stem.
fn sources(
    folder: &'static Dir,
    folder_name: &'static str,
) -> impl Iterator<Item = (String, Arc<Source>)> {
    folder.files().map(move |file| {
        let name = format!("built-in {folder_name}/{}", file.path().display());
        let text = file.contents_utf8().unwrap_or_default().into();
        (super::source::stem(file.path()), Arc::new(Source { name, path: None, text }))
    })
}

pub fn targets() -> impl Iterator<Item = (String, Arc<Source>)> {
    sources(&TARGETS, "targets")
}

pub fn attempts() -> impl Iterator<Item = (String, Arc<Source>)> {
    sources(&ATTEMPTS, "attempts")
}

pub fn agents() -> impl Iterator<Item = (String, Arc<Source>)> {
    sources(&AGENTS, "agents")
}

pub fn defaults() -> Arc<Source> {
    let text = include_str!("../../defaults.toml").into();
    Arc::new(Source { name: "built-in defaults.toml".into(), path: None, text })
}

pub fn templates() -> Templates {
    let text = |file: &File| file.contents_utf8().unwrap_or_default().to_owned();
    TEMPLATES.files().map(|file| (file.path().display().to_string(), text(file))).collect()
}

/// A target that no file describes.
pub fn undescribed(key: &str, sandbox: SandboxKind) -> Arc<Target> {
    let mut target = Target::new(key, Posture::default(), Origin::named("the command line"));
    target.config.sandbox = sandbox;
    Arc::new(target)
}

/// The built-in attempts on one target. No file and no variable has a say in it.
pub fn project(target: Arc<Target>, flags: &Flags) -> Result<Project, Problems> {
    let mut problems = Problems::default();
    let settings = settings::of_flags_alone(flags, &mut problems);
    let project = Project {
        root: "/".into(),
        attempts: read_attempts(None, &settings, &mut problems),
        settings,
        targets: vec![target],
        left_out: Vec::new(),
        built_in_targets: Vec::new(),
        templates: templates(),
        pages: Vec::new(),
        own: Own::default(),
    };
    check_selection(&project, &mut problems);
    problems.or(project)
}
