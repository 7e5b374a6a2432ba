//! Reads the files of agents/.

use std::path::Path;
use std::sync::LazyLock;

use super::places::is_personal;
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, built_in, source};
use crate::model::config::AgentDefinition;
use crate::model::origin::Origin;

/// A file that was written for an earlier release lacks the later keys of these tables.
const COMPLETED: [&str; 2] = ["settings", "answers"];

static BUILT_IN: LazyLock<Vec<(String, AgentDefinition)>> = LazyLock::new(|| {
    let parse = |text: &str| toml::from_str(text).expect("the tests read each built-in file");
    built_in::agents().map(|(name, file)| (name, parse(&file.text))).collect()
});

/// A project's own file hides the built-in one.
pub fn definition(name: &str, folder: &Path) -> Result<AgentDefinition, Problem> {
    let project = folder.ancestors().find(|above| above.join(PROJECT_FILE).is_file());
    let own = project.map(|root| root.join(format!("agents/{name}.toml")));
    if let Some(path) = own.filter(|path| path.is_file()) {
        return read_own(name, &path);
    }
    match BUILT_IN.iter().find(|(known, _)| known == name) {
        Some((_, definition)) => Ok(definition.clone()),
        None => {
            let known = BUILT_IN.iter().map(|(known, _)| known.clone());
            Err(Problem::new(format!("there is no agent `{name}`")).suggest(name, known))
        }
    }
}

fn read_own(name: &str, path: &Path) -> Result<AgentDefinition, Problem> {
    let source = source::read(path)?;
    let problem = |error: toml::de::Error| {
        Problem::at(&Origin::new(&source, error.span().unwrap_or_default()), error.message())
    };
    // As it stands first, since only then does a mistake have a line.
    let as_written = toml::from_str(&source.text).map_err(problem)?;
    let Some((_, built_in)) = built_in::agents().find(|(known, _)| known == name) else {
        return Ok(as_written);
    };
    let usual: toml::Table = toml::from_str(&built_in.text).map_err(problem)?;
    let mut own: toml::Table = toml::from_str(&source.text).map_err(problem)?;
    for (key, value) in usual {
        match (own.get_mut(&key), value) {
            (Some(toml::Value::Table(table)), toml::Value::Table(usual))
                if COMPLETED.contains(&key.as_str()) =>
            {
                for (key, value) in usual {
                    table.entry(key).or_insert(value);
                }
            }
            // Its `arguments` have no place for what the flags come to.
            (None, value) if key != "flags" => _ = own.insert(key, value),
            _ => {}
        }
    }
    own.try_into().map_err(problem)
}

/// Each built-in agent, with the files that it reads in a project.
pub fn known() -> impl Iterator<Item = (String, Vec<String>)> {
    BUILT_IN.iter().map(|(name, definition)| {
        let layers = definition.settings.layers.iter().filter(|layer| !is_personal(layer));
        (name.clone(), layers.cloned().collect())
    })
}

pub fn owner_of(file: &Path) -> Option<String> {
    let reads_it = |layers: &[String]| layers.iter().any(|layer| file.ends_with(layer));
    known().find(|(_, layers)| reads_it(layers)).map(|(name, _)| name)
}
