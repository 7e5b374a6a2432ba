//! Hardens a coding agent's settings file, by the fixes that its file of agents/ lists.

mod file;

use std::sync::Arc;

use super::search::{Edits, Search, Trimmed};
use super::{Finding, Wishes};
use crate::causes::agent::{Draft, Places, SettingsFile, fill_in};
use crate::causes::remedies::{Candidate, Choice};
use crate::experiment::Experiment;
use crate::load::import::agent;
use crate::load::problem::Problem;
use crate::model::config::{Agent, AgentRequest, Config, Fix};
use crate::model::origin::Source;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::model::verdict::Verdict;

struct Fixes<'a> {
    target: &'a Target,
    agent: &'a Agent,
    /// The file that is changed.
    file: Arc<Source>,
    places: Places,
    /// The attempts that are OPEN, or that are left to a model or a hook.
    unclosed: Vec<String>,
    /// Those that change something once all before them are made.
    usable: Vec<Usable<'a>>,
}

struct Usable<'a> {
    fix: &'a Fix,
    step: Step,
}

/// What one fix comes to.
#[derive(Default)]
struct Step {
    instruction: String,
    /// The dotted keys that it changes.
    keys: Vec<String>,
}

/// The settings file with some fixes made.
struct Version {
    text: String,
    target: Target,
    /// From the version before it.
    step: Step,
}

pub async fn find(
    experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    before: Row,
    wishes: &Wishes,
) -> anyhow::Result<Finding> {
    let agent = agent_of(target);
    let mut unclosed = Vec::new();
    for cell in &before.attempts {
        if cell.verdict == Verdict::Open || !cell.untried.is_empty() {
            unclosed.push(cell.id.clone());
        }
    }
    let mut fixes = Fixes {
        target,
        agent,
        file: file_to_change(agent)?,
        places: Places::of(target, agent, &before, project),
        unclosed,
        usable: Vec::new(),
    };
    let candidates = fixes.gather()?;
    let mut search = Search::new(experiment, &fixes, before, project);
    let mut allowed = Vec::new();
    for (candidate, usable) in candidates.iter().zip(&fixes.usable) {
        match usable.step.touches(&wishes.left) {
            Some(key) => search.reject(candidate, format!("--leave names {key}")),
            None => allowed.push(candidate),
        }
    }
    let harmless = search.gather(&allowed).await?;
    let Trimmed { choice, needed } = search.trim(harmless, &Choice::new()).await?;
    let mut after = search.measure(&choice).await?;

    let mut changes = Vec::new();
    let mut version = fixes.unchanged();
    for needed in needed {
        let fix = fixes.usable[needed.place].fix;
        // What a fix comes to depends on those that are made before it.
        let next = fixes.make(fix, &version)?;
        let mut change = search.credit(needed, &after);
        change.instruction.clone_from(&next.step.instruction);
        change.breaks.clone_from(&fix.breaks);
        changes.push(change);
        version = next;
    }
    fill_in(&mut after, &version.target, agent_of(&version.target), project);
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
        Version { text: self.file.text.clone(), target: self.target.clone(), step: Step::default() }
    }

    fn attempts_of(&self, fix: &Fix) -> Vec<&str> {
        self.unclosed.iter().map(String::as_str).filter(|id| fix.may_close(id)).collect()
    }

    /// Fills in `usable`, and gives a candidate for each.
    fn gather(&mut self) -> anyhow::Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        let mut version = self.unchanged();
        for fix in &self.agent.definition.fixes {
            let attempts = Vec::from_iter(self.attempts_of(fix).into_iter().map(String::from));
            if attempts.is_empty() {
                continue;
            }
            let mut next = self.make(fix, &version)?;
            if next.text != version.text {
                candidates.push(Candidate { choice: [self.usable.len()].into(), attempts });
                self.usable.push(Usable { fix, step: std::mem::take(&mut next.step) });
                version = next;
            }
        }
        Ok(candidates)
    }

    fn make(&self, fix: &Fix, version: &Version) -> anyhow::Result<Version> {
        let agent = agent_of(&version.target);
        let mut draft = Draft::new(agent).only_in(self.file.path.as_deref());
        draft.make(fix, &self.attempts_of(fix), &self.places).map_err(anyhow::Error::msg)?;
        let change = draft.finish();
        let text =
            file::changed(&self.file, &version.text, &change.removed, &change.added_table())?;
        let instruction = change.words(agent, &SettingsFile::existing(&self.file), None);
        let step = Step { instruction, keys: change.keys() };
        if text == version.text {
            return Ok(Version { text, target: version.target.clone(), step });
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
        Ok(Version { text, target, step })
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
        self.usable[place].step.instruction.clone()
    }

    /// The earlier a fix is listed, the more it is preferred.
    fn merit(&self, place: usize) -> usize {
        self.usable.len() - place
    }
}

impl Step {
    /// The first of the keys at or below which it changes something.
    fn touches<'k>(&self, keys: &'k [String]) -> Option<&'k String> {
        let is_below =
            |dotted: &str, key: &str| dotted == key || dotted.starts_with(&format!("{key}."));
        keys.iter().find(|key| self.keys.iter().any(|changed| is_below(changed, key)))
    }
}
