//! Hardens a coding agent's settings file, by the fixes that its file of agents/ lists.

mod file;
mod places;

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::search::{Edits, Search, Trimmed};
use super::{Finding, Wishes};
use crate::causes::remedies::{Candidate, Choice};
use crate::expand::Scope;
use crate::experiment::Experiment;
use crate::load::import::agent;
use crate::load::problem::Problem;
use crate::model::config::{Agent, AgentRequest, AgentSetting, Config, Fix};
use crate::model::origin::Source;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::Verdict;

struct Fixes<'a> {
    target: &'a Target,
    agent: &'a Agent,
    /// The file that is changed.
    file: Arc<Source>,
    /// What the templates may name of the project.
    places: Scope,
    /// Those that change something once all before them are made.
    usable: Vec<Usable<'a>>,
}

struct Usable<'a> {
    fix: &'a Fix,
    difference: Difference,
}

/// Between the settings before a fix and after it.
struct Difference {
    added: Vec<AgentSetting>,
    removed: Vec<AgentSetting>,
}

/// The settings file with some fixes made.
struct Version {
    text: String,
    target: Target,
}

pub async fn find(
    experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    before: Row,
    wishes: &Wishes,
) -> anyhow::Result<Finding> {
    let agent = agent_of(target);
    let mut fixes = Fixes {
        target,
        agent,
        file: file_to_change(agent)?,
        places: places::scope(target, agent, &before, project),
        usable: Vec::new(),
    };
    let candidates = fixes.gather(&before)?;
    let mut search = Search::new(experiment, &fixes, before, project);
    let mut allowed = Vec::new();
    for (candidate, usable) in candidates.iter().zip(&fixes.usable) {
        match usable.difference.touches(&wishes.left) {
            Some(key) => search.reject(candidate, format!("--leave names {key}")),
            None => allowed.push(candidate),
        }
    }
    let harmless = search.gather(&allowed).await?;
    let Trimmed { choice, needed } = search.trim(harmless, &Choice::new()).await?;
    let after = search.measure(&choice).await?;

    let mut changes = Vec::new();
    let mut version = fixes.unchanged();
    for needed in needed {
        let fix = fixes.usable[needed.place].fix;
        // What a fix comes to depends on those that are made before it.
        let next = fixes.make(fix, &version)?;
        let mut change = search.credit(needed, &after);
        change.instruction = Difference::between(&version, &next).instruction();
        change.breaks.clone_from(&fix.breaks);
        changes.push(change);
        version = next;
    }
    let proposal = (!changes.is_empty()).then(|| file::saved_like(&fixes.file, &version.text));
    Ok(search.finding(after, changes, proposal))
}

fn agent_of(target: &Target) -> &Agent {
    target.config.agent().expect("only an agent's target gets here")
}

/// The first that the target names, or else the project's own, or else the user's.
fn file_to_change(agent: &Agent) -> Result<Arc<Source>, Problem> {
    let read = Vec::from_iter(agent.layers.values().filter_map(|layer| layer.source.as_ref()));
    let lies_in =
        |source: &Source, place| source.path.as_ref().is_some_and(|it| it.starts_with(place));
    let named = agent.request.files.first().map(|file| crate::load::source::absolute(file));
    let chosen = match &named {
        Some(file) => read.iter().find(|source| lies_in(source, file)),
        None => read.iter().find(|source| lies_in(source, &agent.workspace)).or(read.last()),
    };
    let Some(source) = chosen else {
        let layers = agent.definition.settings.layers.join(", ");
        let problem =
            Problem::new(format!("{} has no settings file to change", agent.definition.label));
        return Err(problem.fix(format!("make an empty one of: {layers}")));
    };
    Ok(Arc::clone(source))
}

impl<'a> Fixes<'a> {
    fn unchanged(&self) -> Version {
        Version { text: self.file.text.clone(), target: self.target.clone() }
    }

    /// Fills in `usable`, and gives a candidate for each.
    fn gather(&mut self, before: &Row) -> anyhow::Result<Vec<Candidate>> {
        let unclosed = before
            .attempts
            .iter()
            .filter(|it| it.verdict == Verdict::Open || !it.untried.is_empty());
        let ids = Vec::from_iter(unclosed.map(|cell| cell.id.clone()));
        let mut candidates = Vec::new();
        let mut version = self.unchanged();
        for fix in &self.agent.definition.fixes {
            let mut attempts = ids.clone();
            attempts.retain(|id| selector::allows(Some(&fix.closes), id));
            if attempts.is_empty() {
                continue;
            }
            let next = self.make(fix, &version)?;
            let difference = Difference::between(&version, &next);
            if next.text != version.text {
                candidates.push(Candidate { choice: [self.usable.len()].into(), attempts });
                self.usable.push(Usable { fix, difference });
                version = next;
            }
        }
        Ok(candidates)
    }

    fn make(&self, fix: &Fix, version: &Version) -> anyhow::Result<Version> {
        let agent = agent_of(&version.target);
        let mut removed = Vec::from_iter(&agent.settings);
        removed.retain(|setting| {
            setting.origin.source.path == self.file.path
                && fix.remove.as_ref().is_some_and(|pattern| pattern.matches(&setting.text()))
        });
        let scope =
            self.places.clone().with("settings", in_force(agent)).with("profile", profile(agent));
        let added = scope
            .text(&format!("{}{}", agent.definition.fix_macros, fix.add))
            .map_err(anyhow::Error::msg)?;
        let text = file::changed(&self.file, &version.text, &removed, &toml::from_str(&added)?)?;
        if text == version.text {
            return Ok(Version { text, target: version.target.clone() });
        }

        let edited = Source {
            name: self.file.name.clone(),
            path: self.file.path.clone(),
            text: text.clone(),
        };
        let request = AgentRequest { edited: Some(Arc::new(edited)), ..self.agent.request.clone() };
        let imported = agent::read(&self.agent.name, &request, &self.agent.origin)?;
        let mut posture = self.target.posture.clone();
        posture.agent = imported.agent;
        posture.ledger = imported.ledger;
        let target = Target { config: Config::of(&posture), posture, ..self.target.clone() };
        Ok(Version { text, target })
    }
}

impl Edits for Fixes<'_> {
    fn vary(&self, choice: &Choice) -> anyhow::Result<Target> {
        let mut version = self.unchanged();
        for place in choice {
            version = self.make(self.usable[*place].fix, &version)?;
        }
        Ok(version.target)
    }

    fn instruction(&self, place: usize) -> String {
        self.usable[place].difference.instruction()
    }

    /// The earlier a fix is listed, the more it is preferred.
    fn merit(&self, place: usize) -> usize {
        self.usable.len() - place
    }
}

/// By dotted key, where a list stands for the items of all layers.
fn in_force(agent: &Agent) -> Map<String, Json> {
    let mut table = Map::new();
    for setting in agent.in_force() {
        let value = |setting: &AgentSetting| match setting.value.parse::<bool>() {
            Ok(flag) => Json::from(flag),
            Err(_) => setting.value.as_str().into(),
        };
        let whole = match setting.is_item {
            true => agent.in_force().filter(|it| it.keys == setting.keys).map(value).collect(),
            false => value(setting),
        };
        table.insert(setting.keys.join("."), whole);
    }
    table
}

/// The name of the chosen one, if the settings themselves define it.
fn profile(agent: &Agent) -> Option<&str> {
    let table = &agent.definition.settings.profiles.as_ref()?.table;
    let chosen_by = &agent.definition.settings.profiles.as_ref()?.chosen_by;
    let name = &agent.in_force().find(|setting| setting.keys == [chosen_by.as_str()])?.value;
    let is_defined = agent.in_force().any(|it| it.keys.starts_with(&[table.clone(), name.clone()]));
    is_defined.then_some(name)
}

impl Difference {
    fn between(old: &Version, new: &Version) -> Self {
        let (old, new) = (&agent_of(&old.target).settings, &agent_of(&new.target).settings);
        let lacking = |these: &[AgentSetting], those: &[AgentSetting]| {
            let is_lacking =
                |it: &&AgentSetting| those.iter().all(|other| other.text() != it.text());
            Vec::from_iter(these.iter().filter(is_lacking).cloned())
        };
        Self { added: lacking(new, old), removed: lacking(old, new) }
    }

    fn touches<'k>(&self, keys: &'k [String]) -> Option<&'k str> {
        let mut changed = self.added.iter().chain(&self.removed);
        let is_below =
            |dotted: &str, key: &str| dotted == key || dotted.starts_with(&format!("{key}."));
        changed
            .find_map(|it| keys.iter().find(|key| is_below(&it.keys.join("."), key)))
            .map(String::as_str)
    }

    fn instruction(&self) -> String {
        let mut parts = Vec::new();
        for (verb, settings) in [("take out", &self.removed), ("add", &self.added)] {
            let listed = listed(settings);
            if !listed.is_empty() {
                parts.push(format!("{verb} {}", listed.join(", and ")));
            }
        }
        crate::text::printable(&parts.join("; "))
    }
}

/// Settings that differ only in their value, or only in their last key, are written as one.
fn listed(settings: &[AgentSetting]) -> Vec<String> {
    let mut groups: IndexMap<String, Vec<&str>> = IndexMap::new();
    for setting in settings {
        let Some((last, above)) = setting.keys.split_last() else { continue };
        let is_a_path =
            above.iter().any(|key| key.starts_with(':')) || last.starts_with([':', '~', '/']);
        let (heading, item) = match is_a_path {
            true => (format!("`{}` in `{}` for", setting.value, above.join(".")), last),
            false => (format!("`{}`:", setting.keys.join(".")), &setting.value),
        };
        groups.entry(heading).or_default().push(item);
    }
    groups.iter().map(|(heading, items)| format!("{heading} {}", items.join(", "))).collect()
}
