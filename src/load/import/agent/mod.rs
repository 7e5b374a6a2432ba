//! A coding agent's settings. Only those of its sandbox and its permissions are taken.

mod layer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, built_in, paths, source};
use crate::model::config::{Agent, AgentDefinition, AgentSetting};
use crate::model::key::Backend;
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::posture::Posture;
use crate::model::value::{Setting, Value};

/// A project's own file hides the built-in one.
pub fn definition(name: &str, folder: &Path) -> Result<AgentDefinition, Problem> {
    let project = folder.ancestors().find(|above| above.join(PROJECT_FILE).is_file());
    let own = project.map(|root| root.join(format!("agents/{name}.toml")));
    let built_in = built_in::agents().find(|(known, _)| known == name);
    let source = match (own, built_in) {
        (Some(path), _) if path.is_file() => source::read(&path)?,
        (_, Some((_, source))) => source,
        _ => {
            let known = built_in::agents().map(|(known, _)| known);
            return Err(Problem::new(format!("there is no agent `{name}`")).suggest(name, known));
        }
    };
    toml::from_str(&source.text).map_err(|error| {
        Problem::at(&Origin::new(&source, error.span().unwrap_or_default()), error.message())
    })
}

/// Each built-in agent, with the files that it reads in a project.
pub fn known() -> impl Iterator<Item = (String, Vec<String>)> {
    built_in::agents().filter_map(|(name, file)| {
        let layers = toml::from_str::<AgentDefinition>(&file.text).ok()?.settings.layers;
        Some((name, layers.into_iter().filter(|layer| !is_personal(layer)).collect()))
    })
}

fn is_personal(layer: &str) -> bool {
    layer.starts_with('~')
}

pub fn owner_of(file: &Path) -> Option<String> {
    let reads_it = |layers: &[String]| layers.iter().any(|layer| file.ends_with(layer));
    known().find(|(_, layers)| reads_it(layers)).map(|(name, _)| name)
}

#[derive(Default)]
pub struct Request {
    pub files: Vec<PathBuf>,
    /// The agent's other layers are not read.
    pub only: bool,
    /// Those with which the user starts it.
    pub arguments: Vec<String>,
}

pub fn read(name: &str, request: &Request, origin: &Origin) -> Result<Posture, Problem> {
    let mut definition = definition(name, &origin.folder())?;
    definition.arguments.extend(request.arguments.iter().map(|word| crate::expand::literal(word)));
    let layers = definition.settings.layers.clone();
    let named = assign(&request.files, &layers, origin)?;
    let mut agent = Agent {
        name: name.into(),
        definition,
        workspace: named.workspace.unwrap_or_else(|| origin.folder()),
        layers: IndexMap::new(),
        outlines: IndexMap::new(),
        settings: Vec::new(),
        asks_for_sandbox: false,
        notes: Vec::new(),
    };
    for layer in &layers {
        let usual = agent.workspace.join(paths::home(layer));
        let file = match named.files.get(layer.as_str()) {
            Some(file) => file,
            None if !request.only && usual.exists() => &usual,
            None => continue,
        };
        layer::add(&mut agent, layer, &source::read(file)?)?;
    }
    if !request.arguments.is_empty() {
        let value = request.arguments.join(" ");
        agent.settings.push(AgentSetting {
            key: "arguments".into(),
            value,
            origin: origin.clone(),
        });
    }
    add_notes(&mut agent);
    Ok(posture(agent, origin))
}

fn add_notes(agent: &mut Agent) {
    let rules = &agent.definition.settings;
    let mut unread = rules.unread.clone();
    unread.retain(|name| agent.workspace.join(paths::home(name)).exists());
    if !unread.is_empty() {
        agent.notes.push(format!("left out: {}", unread.join(", ")));
    }
    for (pattern, note) in &rules.notes {
        let matching = agent.settings.iter().filter(|setting| pattern.matches(&setting.text()));
        let values: Vec<_> = matching.map(|setting| setting.value.as_str()).collect();
        if !values.is_empty() {
            agent.notes.push(format!("{note}: {}", values.join(", ")));
        }
    }
}

fn posture(agent: Agent, origin: &Origin) -> Posture {
    let mut posture = Posture::default();
    for (key, text) in [
        ("backend", Backend::Command.name()),
        ("technology", &agent.definition.label),
        ("install", &agent.definition.install),
    ] {
        posture.set(keys::named(key), Setting::new(Value::text(text), origin));
    }
    posture.agent = Some(Arc::new(agent));
    posture
}

/// What the files that the user named come to.
#[derive(Debug, Default)]
struct Assignment<'a> {
    /// The project that one of them lies in.
    workspace: Option<PathBuf>,
    /// By layer.
    files: IndexMap<&'a str, PathBuf>,
}

/// A file that has none of the layers' names counts as the project's.
fn assign<'a>(
    named: &[PathBuf],
    layers: &'a [String],
    origin: &Origin,
) -> Result<Assignment<'a>, Problem> {
    let is_in_place = |layer: &str, file: &Path| file.ends_with(paths::home(layer));
    // Those that are in their places choose first.
    let mut named = named.to_vec();
    named.sort_by_key(|file| !layers.iter().any(|layer| is_in_place(layer, file)));

    let mut assignment = Assignment::default();
    for file in named {
        let mut free = layers.iter().filter(|layer| !assignment.files.contains_key(layer.as_str()));
        let own = free.clone().find(|layer| is_in_place(layer, &file));
        let Some(layer) = own.or_else(|| free.find(|layer| !is_personal(layer))) else {
            let message = format!("the agent has no layer left for {}", source::shown(&file));
            return Err(Problem::at(origin, message).fix(format!("it reads {}", layers.join(", "))));
        };
        if own.is_some() && !is_personal(layer) && assignment.workspace.is_none() {
            let depth = Path::new(layer).components().count();
            assignment.workspace = file.ancestors().nth(depth).map(Into::into);
        }
        assignment.files.insert(layer, file);
    }
    Ok(assignment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_its_place_keeps_its_layer_and_names_the_workspace() {
        let layers = ["~/.a/all.json", ".a/all.json", ".a/own.json"].map(String::from);
        let assigned = |files: &[&str]| {
            assign(
                &Vec::from_iter(files.iter().map(PathBuf::from)),
                &layers,
                &Origin::named("test"),
            )
        };
        let both = assigned(&["/other.json", "/app/.a/all.json"]).unwrap();
        assert_eq!(both.workspace, Some("/app".into()));
        assert_eq!(both.files[".a/own.json"], Path::new("/other.json"));
        assert_eq!(assigned(&["/other.json"]).unwrap().workspace, None);
        assert!(assigned(&["/1", "/2", "/3"]).unwrap_err().message.contains("no layer left"));
    }
}
