//! The one target that `explain` and `harden` vary.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::options::{Measuring, Selection};
use crate::load::problem::Problem;
use crate::load::source;
use crate::model::project::Project;
use crate::model::target::Target;

/// Which target, on which attempts.
#[derive(clap::Args)]
pub struct Subject {
    /// A target's key, or a file that `run` takes
    #[arg(value_name = "TARGET", required_unless_present = "command", conflicts_with = "command")]
    name: Option<String>,
    /// Which one, when the file holds several targets
    #[arg(long, value_name = "KEY", alias = "targets")]
    target: Option<String>,
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B", alias = "attempt")]
    attempts: Vec<String>,
    /// Measure a file or command without these options, which would be refused
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// A `docker run` command, in place of TARGET
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn is_path(name: &str) -> bool {
    // The key of a row among many has slashes too.
    Path::new(name).is_file()
        || name == source::STANDARD_INPUT
        || name.starts_with(['.', '/'])
        || name.contains('/') && Path::new(name).exists()
        || [".toml", ".yaml", ".yml", ".json"].iter().any(|kind| name.ends_with(kind))
}

impl Subject {
    pub fn load(self, measuring: Measuring) -> anyhow::Result<(Project, Arc<Target>)> {
        let Self { name, target, attempts, ignore, command } = self;
        let (files, key) = match name {
            Some(name) if is_path(&name) => (vec![name.into()], None),
            key => (Vec::new(), key),
        };
        if let (Some(key), Some(_)) = (&key, &target) {
            let problem = format!("--target chooses within a file, and there is no file {key}");
            return Err(Problem::new(problem).into());
        }
        let targets = Vec::from_iter(target.clone());
        let project =
            Selection { files, targets, attempts, ignore, command }.load(measuring.flags())?;
        let mut known = Vec::from_iter(&project.targets);
        if key.is_some() {
            known.extend(&project.built_in_targets);
        }
        let target = choose(&known, key.or(target).as_deref())?;
        if let Some(why) = target.unreadable() {
            return Err(Problem::new(why).into());
        }
        Ok((project, target))
    }
}

fn choose(known: &[&Arc<Target>], key: Option<&str>) -> Result<Arc<Target>, Problem> {
    let keys: IndexSet<_> = known.iter().map(|target| target.key.as_str()).collect();
    match (key, known) {
        (Some(key), _) => match known.iter().find(|target| target.key == key) {
            Some(target) => Ok(Arc::clone(target)),
            None => Err(Problem::new(format!("there is no target `{key}`")).suggest(key, &keys)),
        },
        (None, [only]) => Ok(Arc::clone(only)),
        (None, _) => Err(Problem::new(format!("the file holds {} targets", known.len()))
            .fix(format!("choose one with --target: {}", Vec::from_iter(keys).join(", ")))),
    }
}
