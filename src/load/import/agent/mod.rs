//! A coding agent's settings. Those of its sandbox and its permissions are copied for the measured
//! agent, and the ledger accounts for the rest.

mod classes;
mod companions;
mod definition;
mod flags;
mod layer;
pub mod named_files;
mod outline;
mod places;
mod rules;
mod scripts;
mod shell_files;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use crate::expand::Scope;
use crate::load::document::Node;
use crate::load::problem::Problem;
use crate::load::{paths, repository, source};
use crate::model::config::{
    Agent, AgentDefinition, AgentRequest, AgentSetting, BROKEN_SETTINGS, Flags, Layer, WrittenAs,
};
use crate::model::key::Backend;
use crate::model::keys;
use crate::model::ledger::Ledger;
use crate::model::origin::{Origin, Source};
use crate::model::posture::Posture;
use crate::model::value::{Setting, Value};
pub use definition::{definition, known, owner_of};
pub use layer::DECOY_VALUE;
use layer::Standing;
pub use places::{in_home, is_ignored, is_personal, short_name};

struct Import {
    agent: Agent,
    ledger: Ledger,
    /// What is copied for the user's own layer so far.
    users_settings: Map<String, Json>,
}

pub fn read(name: &str, request: &AgentRequest, origin: &Origin) -> Result<Posture, Problem> {
    let definition = definition(name, &origin.folder())?;
    let layers = definition.settings.layers.clone();
    let named = places::assign(&request.files, &layers, origin)?;
    let workspace = named.workspace.unwrap_or_else(|| origin.folder());
    let mut import = Import {
        agent: with_no_settings(name, definition, request, origin, &workspace),
        ledger: Ledger::default(),
        users_settings: Map::new(),
    };
    let flags = import.split_flags()?;
    let (personal, of_project): (Vec<_>, Vec<_>) =
        layers.iter().partition(|layer| places::is_personal(layer));

    import.assume()?;
    for layer in &personal {
        let place = places::in_home(&import.agent, layer);
        let base = place.parent().unwrap_or(&place).to_owned();
        let copied = import.add_layer(layer, &place, &base, named.files.get(layer.as_str()))?;
        layer::merge(&mut import.users_settings, copied);
    }
    import.add_flags(&flags, true)?;
    if let Some(layer) = personal.last() {
        let copied = std::mem::take(&mut import.users_settings);
        import.give(&places::in_home(&import.agent, layer), copied)?;
    }
    for layer in of_project {
        import.add_project_layer(layer, named.files.get(layer.as_str()))?;
    }
    import.add_flags(&flags, false)?;
    import.add_companions()?;
    import.add_shell_files();
    Ok(import.finish())
}

fn with_no_settings(
    name: &str,
    definition: AgentDefinition,
    request: &AgentRequest,
    origin: &Origin,
    folder: &Path,
) -> Agent {
    // An agent knows its folder by the path that the kernel gives.
    let workspace = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let variable = definition.settings.own_folder.as_ref().map(|own| &own.variable);
    let moved_to = variable.and_then(std::env::var_os).filter(|value| !value.is_empty());
    let repository = source::repository_of(&workspace).unwrap_or(&workspace).to_owned();
    Agent {
        name: name.into(),
        definition,
        request: request.clone(),
        origin: origin.clone(),
        checkout: places::main_checkout(&repository),
        repository,
        workspace,
        moved_folder: moved_to.map(|path| source::absolute(path.as_ref())),
        layers: IndexMap::new(),
        companions: IndexMap::new(),
        flags: Flags::default(),
        settings: Vec::new(),
        paths: Vec::new(),
        commands: Vec::new(),
        deciders: Vec::new(),
        obeyed: Vec::new(),
        exported: IndexMap::new(),
        secret_variables: Vec::new(),
        asks_for_sandbox: false,
        notes: Vec::new(),
    }
}

impl Import {
    fn read(&self, file: &Path) -> Result<Arc<Source>, Problem> {
        match &self.agent.request.edited {
            Some(edited) if edited.path.as_deref() == Some(&source::absolute(file)) => {
                Ok(edited.clone())
            }
            _ => source::read(file),
        }
    }

    fn assume(&mut self) -> Result<(), Problem> {
        let problem =
            |why: String| Problem::new(format!("`assumed` of {}: {why}", self.agent.name));
        let scope = Scope::default().with("repository", &self.agent.repository);
        let text = scope.text(&self.agent.definition.settings.assumed).map_err(problem)?;
        self.users_settings = toml::from_str(&text).map_err(|why| problem(why.to_string()))?;
        Ok(())
    }

    fn add_project_layer(&mut self, layer: &str, named: Option<&PathBuf>) -> Result<(), Problem> {
        let is_read_above = self.agent.definition.settings.above.iter().any(|it| it == layer);
        for folder in places::project_folders(&self.agent) {
            let is_workspace = folder == self.agent.workspace;
            let place = folder.join(layer);
            // A workspace at the home folder has the user's own file for the project's.
            let is_known = self.agent.layers.contains_key(&place) && named.is_none();
            if is_known || !is_workspace && !is_read_above {
                continue;
            }
            let is_beside = self.agent.definition.settings.paths_start_beside_the_file;
            let base = if is_beside { place.parent().unwrap_or(&folder) } else { &folder };
            let copied = self.add_layer(layer, &place, base, named.filter(|_| is_workspace))?;
            self.give(&place, copied)?;
        }
        Ok(())
    }

    /// Returns what is copied of the file that is named for the place, or else lies there.
    fn add_layer(
        &mut self,
        name: &str,
        place: &Path,
        base: &Path,
        named: Option<&PathBuf>,
    ) -> Result<Map<String, Json>, Problem> {
        self.agent.layers.insert(place.into(), Layer { name: name.into(), ..Layer::default() });
        let file = match named {
            Some(file) => file,
            None if self.counts(name, place) => place,
            None => return Ok(Map::new()),
        };
        let source = self.read(file)?;
        self.agent.layers[place].source = Some(source.clone());
        let is_in_lock_1 = place == self.agent.workspace.join(paths::home(name));
        let standing = Standing { base, is_in_lock_1, companion: None };
        let Some(document) = layer::parse(&source, source::is_toml(place))? else {
            self.add_broken(place, &source, standing);
            return Ok(Map::new());
        };
        self.agent.layers[place].outline = self.outline(&document);
        Ok(self.take_in(&document, standing))
    }

    fn counts(&self, name: &str, place: &Path) -> bool {
        let request = &self.agent.request;
        if request.only || !place.exists() {
            return false;
        }
        !request.without_personal
            || !places::is_personal(name) && places::is_the_repositorys(&self.agent, place)
    }

    /// None if all of it is copied.
    fn outline(&self, document: &Node) -> Option<String> {
        let rules = &self.agent.definition.settings;
        let check = rules.check.as_ref()?;
        let mut rest = outline::of_table(document, &check.disarm, true);
        rest.retain(|key, _| !rules.copy.contains(key));
        if rest.is_empty() {
            return None;
        }
        rest.extend(check.add.clone());
        Some(Json::from(rest).to_string())
    }

    fn add_broken(&mut self, place: &Path, source: &Arc<Source>, standing: Standing) {
        let agent = &mut self.agent;
        agent.asks_for_sandbox |= source.text.contains("sandbox");
        agent.notes.push(format!("{} is not valid JSON, and was measured as broken", source.name));
        agent.settings.push(AgentSetting {
            keys: vec![agent.layers[place].name.clone()],
            value: "not valid JSON".into(),
            is_text: true,
            is_item: false,
            is_in_force: true,
            is_in_lock_1: standing.is_in_lock_1,
            base: standing.base.into(),
            origin: Origin::new(source, 0..0),
            written_as: WrittenAs::Key,
        });
        agent.layers[place].text = Some(BROKEN_SETTINGS.into());
    }

    fn give(&mut self, place: &Path, copied: Map<String, Json>) -> Result<(), Problem> {
        let layer = &mut self.agent.layers[place];
        if layer.text.is_some() || layer.source.is_none() && copied.is_empty() {
            return Ok(());
        }
        layer.text = Some(match source::is_toml(place) {
            true => toml::to_string(&copied)
                .map_err(|why| Problem::new(format!("{}: {why}", source::shown(place))))?,
            false => format!("{:#}\n", Json::from(copied)),
        });
        Ok(())
    }

    fn finish(mut self) -> Posture {
        let agent = &mut self.agent;
        if let Some(profiles) = &agent.definition.settings.profiles {
            rules::retire_other_profiles(&mut agent.settings, profiles);
        }
        agent.paths = rules::path_rules(agent);
        agent.commands = rules::command_rules(agent);
        agent.asks_for_sandbox = asks_for_sandbox(agent);
        add_obeyed(agent);
        add_notes(agent);
        self.lock_settings();
        self.note_public_hosts();

        let mut posture = Posture::default();
        for (key, text) in [
            ("backend", Backend::Command.name()),
            ("technology", &self.agent.definition.label),
            ("install", &self.agent.definition.install),
        ] {
            posture.set(keys::named(key), Setting::new(Value::text(text), &self.agent.origin));
        }
        *posture.ledger_mut() = self.ledger;
        posture.agent = Some(Arc::new(self.agent));
        posture
    }
}

/// Within one file, a setting that turns it off wins.
fn asks_for_sandbox(agent: &Agent) -> bool {
    let rules = &agent.definition.settings;
    !agent.has(&rules.sandbox_off) && (agent.asks_for_sandbox || agent.has(&rules.sandbox_on))
}

/// With the layers in force come those of the repository's other folders, in which the agent may be
/// started another time.
fn add_obeyed(agent: &mut Agent) {
    let rules = &agent.definition.settings;
    let in_workspace = rules.obeyed.iter().map(|name| agent.workspace.join(name));
    agent.obeyed.extend(in_workspace.filter(|path| path.exists()));
    let of_projects = known().flat_map(|(_, layers)| layers);
    let pathspecs = Vec::from_iter(of_projects.map(|layer| format!(":(glob)*/**/{layer}")));
    agent.obeyed.extend(repository::files(&agent.repository, &pathspecs).unwrap_or_default());
    agent.obeyed.extend(agent.layers.keys().cloned());
    agent.obeyed.sort();
    agent.obeyed.dedup();
}

fn add_notes(agent: &mut Agent) {
    let rules = &agent.definition.settings;
    let mut notes = Vec::new();
    let mut unread = rules.unread.clone();
    unread.retain(|name| agent.workspace.join(paths::home(name)).exists());
    if !unread.is_empty() {
        notes.push(format!("left out: {}", unread.join(", ")));
    }
    for (pattern, note) in &rules.notes {
        let matching = agent.in_force().filter(|setting| pattern.matches(&setting.text()));
        let values: Vec<_> = matching.map(|setting| setting.value.as_str()).collect();
        if !values.is_empty() {
            notes.push(format!("{note}: {}", values.join(", ")));
        }
    }
    agent.notes.extend(notes);
}
