//! A coding agent's settings. Only those of its sandbox and its permissions are taken.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use super::json::{list, plain};
use crate::load::problem::Problem;
use crate::load::{built_in, paths, source};
use crate::model::config::{AGENT, Agent, AgentDefinition, AgentSetting, BROKEN_SETTINGS, Regex};
use crate::model::origin::{Origin, Source};
use crate::model::posture::{Posture, Setting};
use crate::protocol::glob_matches;

/// A project's own file hides the built-in one.
pub fn definition(name: &str, folder: &Path) -> Result<AgentDefinition, Problem> {
    let project = folder.ancestors().find(|it| it.join("matrix.toml").is_file());
    let own = project.map(|it| it.join(format!("agents/{name}.toml"))).filter(|it| it.is_file());
    let built_in = built_in::agents().find(|(known, _)| known == name).map(|(_, file)| file);
    let Some(source) = own.as_deref().map(source::read).transpose()?.or(built_in) else {
        let known = built_in::agents().map(|(known, _)| known);
        return Err(Problem::new(format!("there is no agent `{name}`")).suggest(name, known));
    };
    toml::from_str(&source.text).map_err(|error| {
        let origin = Origin { source: source.clone(), span: error.span().unwrap_or(0..0) };
        Problem::at(&origin, error.message())
    })
}

/// Each built-in agent, with the files that it reads in a project or in a home folder.
pub fn known() -> impl Iterator<Item = (String, Vec<String>)> {
    built_in::agents().filter_map(|(name, file)| {
        let layers = toml::from_str::<AgentDefinition>(&file.text).ok()?.settings.layers;
        Some((name, layers.into_iter().filter(|layer| !layer.starts_with('~')).collect()))
    })
}

pub fn owner_of(file: &Path) -> Option<String> {
    known().find(|(_, layers)| layers.iter().any(|it| file.ends_with(it))).map(|(name, _)| name)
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
    let Request { files: named, only, arguments } = request;
    let mut definition = definition(name, &origin.folder())?;
    definition.arguments.extend(arguments.iter().map(|word| crate::expand::literal(word)));
    let rules = &definition.settings;
    let (workspace, mut files) = assign(named, &rules.layers, origin)?;
    let place = |layer: &str| workspace.join(paths::home(layer));
    for layer in rules.layers.iter().filter(|layer| !only && place(layer).exists()) {
        files.entry(layer).or_insert_with(|| place(layer));
    }
    let (mut layers, mut settings, mut notes) = (IndexMap::new(), Vec::new(), Vec::new());
    let (mut outlines, mut asks_for_sandbox) = (IndexMap::new(), false);
    for (layer, file) in rules.layers.iter().filter_map(|it| Some((it, files.get(it.as_str())?))) {
        let source = source::read(file)?;
        let Some(all) = parse(&source, layer)? else {
            asks_for_sandbox |= source.text.contains("sandbox");
            notes.push(format!("{} is not valid JSON, and was measured as broken", source.name));
            settings.push(AgentSetting {
                text: format!("{layer} = not valid JSON"),
                file: source.name.clone(),
                line: 1,
            });
            layers.insert(layer.clone(), BROKEN_SETTINGS.into());
            continue;
        };
        let mut left_out = Vec::new();
        let copied = pick(&all, &rules.copy, &[], &mut left_out);
        notes.extend(
            (!left_out.is_empty())
                .then(|| format!("left out of {}: {}", source.name, left_out.join(", "))),
        );
        if let Some(check) = rules.check.as_ref().filter(|_| !left_out.is_empty()) {
            let mut rest = outline(&all, &check.disarm, true);
            rest.retain(|key, _| !copied.contains_key(key));
            rest.extend(check.add.clone());
            outlines.insert(layer.clone(), Json::from(rest).to_string());
        }
        let start = settings.len();
        copied.iter().for_each(|(key, value)| flatten(key, value, &source, 0, &mut settings));
        let own = || settings[start..].iter().map(|it| &it.text);
        asks_for_sandbox |= own().any(|it| rules.sandbox_on.matches(it));
        asks_for_sandbox &= !own().any(|it| rules.sandbox_off.matches(it));
        let text = match source::is_toml(layer.as_ref()) {
            true => toml::to_string(&copied)
                .map_err(|why| Problem::new(format!("{}: {why}", source.name)))?,
            false => format!("{:#}\n", Json::from(copied)),
        };
        layers.insert(layer.clone(), text);
    }
    settings.extend((!arguments.is_empty()).then(|| AgentSetting {
        text: format!("arguments = {}", arguments.join(" ")),
        file: origin.source.name.clone(),
        line: origin.line(),
    }));
    let unread =
        Vec::from_iter(rules.unread.iter().filter(|it| place(it).exists()).map(String::as_str));
    notes.extend((!unread.is_empty()).then(|| format!("left out: {}", unread.join(", "))));
    for (pattern, note) in &rules.notes {
        let values = settings
            .iter()
            .filter(|it| pattern.matches(&it.text))
            .filter_map(|it| it.text.split_once(" = "));
        let values = Vec::from_iter(values.map(|(_, value)| value));
        notes.extend((!values.is_empty()).then(|| format!("{note}: {}", values.join(", "))));
    }
    let about = [
        ("backend", json!("command")),
        ("technology", json!(definition.label)),
        ("install", json!(definition.install)),
    ];
    let agent = Agent {
        name: name.into(),
        definition,
        workspace,
        layers,
        outlines,
        settings,
        asks_for_sandbox,
        notes,
    };
    let setting = |(key, value)| (key, Setting { value, origin: origin.clone() });
    Ok(about.into_iter().chain([(AGENT, json!(agent))]).map(setting).collect())
}

/// The workspace, and the layer of each file. One that has another name counts as the project's.
fn assign<'a>(
    named: &[PathBuf],
    layers: &'a [String],
    origin: &Origin,
) -> Result<(PathBuf, IndexMap<&'a str, PathBuf>), Problem> {
    let (mut workspace, mut files) = (None, IndexMap::new());
    let is_in_place = |layer: &&String, file: &Path| file.ends_with(paths::home(layer));
    let (placed, others): (Vec<_>, Vec<_>) =
        named.iter().partition(|file| layers.iter().any(|layer| is_in_place(&layer, file)));
    for file in placed.into_iter().chain(others) {
        let mut free = layers.iter().filter(|layer| !files.contains_key(layer.as_str()));
        let own = free.clone().find(|layer| is_in_place(layer, file));
        let in_project = own.filter(|layer| !layer.starts_with('~'));
        let above =
            in_project.and_then(|it| file.ancestors().nth(Path::new(it).components().count()));
        workspace = workspace.or(above);
        let layer =
            own.or_else(|| free.find(|layer| !layer.starts_with('~'))).ok_or_else(|| {
                Problem::at(
                    origin,
                    format!("the agent has no layer left for {}", source::shown(file)),
                )
                .fix(format!("it reads {}", layers.join(", ")))
            })?;
        files.insert(layer.as_str(), file.clone());
    }
    Ok((workspace.map_or_else(|| origin.folder(), Into::into), files))
}

/// None for JSON that the agent cannot read either.
fn parse(
    source: &std::sync::Arc<Source>,
    layer: &str,
) -> Result<Option<Map<String, Json>>, Problem> {
    if source::is_toml(layer.as_ref()) {
        return Ok(crate::load::document::Node::parse(source)?.to_json().as_object().cloned());
    }
    let text = Some(source.text.trim()).filter(|text| !text.is_empty());
    Ok(serde_json::from_str(text.unwrap_or("{}")).ok())
}

/// `globs` are dotted, and `above` are the keys that lead to `table`.
fn pick(
    table: &Map<String, Json>,
    globs: &[String],
    above: &[&str],
    left_out: &mut Vec<String>,
) -> Map<String, Json> {
    let mut picked = Map::new();
    for (key, value) in table {
        let path = [above, &[key]].concat();
        let leading = globs
            .iter()
            .filter(|glob| glob.split('.').zip(&path).all(|(part, key)| glob_matches(part, key)));
        match (leading.map(|glob| glob.split('.').count()).min(), value) {
            (Some(length), _) if length <= path.len() => {
                drop(picked.insert(key.clone(), value.clone()))
            }
            (Some(_), Json::Object(inner)) => {
                drop(picked.insert(key.clone(), pick(inner, globs, &path, left_out).into()))
            }
            _ => left_out.extend((key != "$schema").then(|| path.join("."))),
        }
    }
    picked
}

/// The same keys and types, with no command, path, address or secret. A short word stays, since
/// it may have to be one of a few.
fn outline(table: &Map<String, Json>, disarm: &Regex, keeps_words: bool) -> Map<String, Json> {
    fn of(value: &Json, disarm: &Regex, keeps_words: bool) -> Json {
        let is_word = |text: &str| {
            text.len() < 24 && text.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
        };
        match value {
            Json::String(text) if keeps_words && is_word(text) => value.clone(),
            Json::String(text) if text.contains("://") => "https://matrix.invalid/".into(),
            Json::String(_) => "/left-out".into(),
            Json::Array(items) => items.iter().map(|item| of(item, disarm, keeps_words)).collect(),
            Json::Object(inner) => outline(inner, disarm, keeps_words).into(),
            _ => value.clone(),
        }
    }
    // A variable acts by its name alone.
    let each = |(key, value): (&String, &Json)| {
        let name =
            if key.contains(char::is_lowercase) { key.clone() } else { format!("LEFT_OUT_{key}") };
        (name, of(value, disarm, keeps_words && !disarm.matches(key)))
    };
    table.iter().filter(|(key, _)| *key != "$schema").map(each).collect()
}

/// `from` is where the search for its place in the file starts.
fn flatten(
    key: &str,
    value: &Json,
    source: &Source,
    from: usize,
    settings: &mut Vec<AgentSetting>,
) {
    let after = |from: usize, word: &str| from + source.text[from..].find(word).unwrap_or_default();
    let at = after(from, key.rsplit('.').next().unwrap_or_default());
    if let Json::Object(table) = value {
        return table.iter().for_each(|(inner, value)| {
            flatten(&format!("{key}.{inner}"), value, source, at, settings)
        });
    }
    for item in list(value).iter().map(plain) {
        let line = source.text[..after(at, &item)].matches('\n').count() + 1;
        settings.push(AgentSetting {
            text: format!("{key} = {item}"),
            file: source.name.clone(),
            line,
        });
    }
}
