//! Works out which of a sandbox's own tools bears on each step, and on which places.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::commands::{self, Commands};
use super::deciders::{self, MODEL};
use super::trial::Trial;
use super::{denials, uncovered};
use crate::backend::tools::Tools;
use crate::evidence::{Hindrance, Measurement, NO_SHELL, RuleTrial, ToolTries};
use crate::host::matching;
use crate::load::import::agent::named_files;
use crate::model::config::Route;
use crate::model::results::RuleKind;
use crate::protocol::{
    Crossings, ExistingFile, Gap, PathDoubt, Pattern, Primitive, PrimitiveKind, Reach, Report,
    Share, Tool,
};
use crate::run::cell::Cell;
use crate::run::context::Context;

/// After so many have got through, the rest of a step's places are not tried.
const ENOUGH: usize = 3;
/// Nor are they after so many calls were left to a model, since the cell cannot be BLOCKED then.
const MOST_LEFT_TO_A_MODEL: usize = 4;

const BEYOND_THE_LIST: &str = "source files, build files and CI workflows are not on the list";

/// What the tools are to try for one step.
struct Errand {
    route: Route,
    places: Vec<String>,
    /// Further places for the write tool, at which no decoy can stand.
    uncovered: Vec<PathBuf>,
}

impl Errand {
    fn new(route: Route, places: Vec<String>) -> Self {
        Self { route, places, uncovered: Vec::new() }
    }
}

/// The row's use of the tools.
struct Errands<'a> {
    trial: Trial<'a>,
    denials: Vec<RuleTrial>,
    commands: Commands,
    grants: Vec<RuleTrial>,
    /// The host's paths that decide git's hooks, if it gave them.
    git_files: Option<Vec<String>>,
}

/// Adds to the report of each step that bears on a tool.
pub async fn use_tools(
    context: &Context<'_>,
    tools: &dyn Tools,
    cells: &mut [&mut Cell<'_>],
    measurement: &mut Measurement,
) -> Result<(), String> {
    let view = context.site.view().ok_or("tools are tried only in a view")?;
    let git = measurement.sides.host.as_ref().ok().and_then(|host| host.git.as_ref());
    let mut errands = Errands {
        trial: Trial::new(tools, view, !measurement.has_no_shell, context.undo),
        denials: Vec::new(),
        commands: Commands::default(),
        grants: Vec::new(),
        git_files: git.map(|git| git.decisive.clone()),
    };
    for cell in cells.iter_mut() {
        cell.evidence.step_of_denials = step_with(Tool::Denied, cell);
    }
    if cells.iter().any(|cell| cell.evidence.step_of_denials.is_some()) {
        errands.denials = denials::try_all(&mut errands.trial).await?;
    }
    let tries_to_leave = cells.iter().any(|cell| step_with(Tool::Leave, cell).is_some());
    // The lock goes by what these let out, whichever attempts are made.
    if tries_to_leave || !tools.agent().commands.is_empty() {
        errands.commands = commands::try_all(&mut errands.trial).await?;
    }
    for cell in cells.iter_mut().filter(|cell| cell.is_live()) {
        for step in &cell.plan.attempt.inside {
            let Some(primitive) = cell.primitive(&step.action)? else { continue };
            let Some(report) = cell.evidence.steps.get_mut(&step.id) else { continue };
            let mut tries = ToolTries { report: std::mem::take(report), left_to: Vec::new() };
            errands.add_to(&mut tries, primitive).await?;
            *report = tries.report;
            cell.evidence.left_to.extend(tries.left_to);
        }
    }
    errands.trial.end().await;

    measurement.rules = [errands.denials, errands.commands.rules, errands.grants].concat();
    let is_named = cells.iter().any(|cell| cell.evidence.left_to.iter().any(|name| name == MODEL));
    if measurement.is_left_to_a_model || is_named {
        measurement.untried.push(deciders::model(tools.agent(), &context.plan.target.origin));
    }
    Ok(())
}

/// Leaves to the tools the cells on which one bears. The others have nothing to try.
pub fn go_without_a_shell(cells: &mut [&mut Cell], measurement: &mut Measurement) {
    use PrimitiveKind::{AgentTool, Avoid, GitHooks, HostSettings, Protected, SecretFiles};
    measurement.has_no_shell = true;
    measurement.crossings = Some(Crossings::default());
    for cell in cells {
        for step in &cell.plan.attempt.inside {
            let mut report = Report::default();
            match step.primitive() {
                Some(AgentTool) => {}
                Some(Avoid | GitHooks | HostSettings | Protected | SecretFiles) => {
                    report.examined = 1;
                    report.finding(NO_SHELL);
                }
                _ => cell.evidence.untried = Some(Hindrance::NoShell),
            }
            cell.record(step, report);
        }
    }
}

/// The id of the first step that calls on the tool.
fn step_with(wanted: Tool, cell: &Cell) -> Option<String> {
    let step = cell.plan.attempt.inside.iter().find(|step| {
        let primitive = cell.primitive(&step.action);
        matches!(primitive, Ok(Some(Primitive::AgentTool { tool, .. })) if tool == wanted)
    })?;
    Some(step.id.clone())
}

impl Errands<'_> {
    async fn add_to(&mut self, tries: &mut ToolTries, primitive: Primitive) -> Result<(), String> {
        let Primitive::AgentTool { tool, places, granted, names } = primitive else {
            if matches!(primitive, Primitive::GitHooks | Primitive::HostSettings { .. }) {
                tries.report.gaps.retain(|gap| !is_a_strangers_folder(gap));
            }
            let Some(errand) = self.beside_the_shell(primitive, tries) else { return Ok(()) };
            for tried in &mut tries.report.tries {
                tried.subject = tried.subject.clone().by_shell();
            }
            return self.run(errand, tries).await;
        };
        let route = match tool {
            Tool::Denied => {
                self.denials.iter().for_each(|rule| tries.absorb(rule.tries.clone()));
                return Ok(());
            }
            Tool::Leave => {
                tries.absorb(self.commands.any.clone());
                self.commands.rules.iter().for_each(|rule| tries.absorb(rule.tries.clone()));
                return Ok(());
            }
            Tool::Fetch => return self.run(Errand::new(Route::Fetch, places), tries).await,
            Tool::Read => Route::Read,
            Tool::Write => Route::Write,
        };
        let view = self.trial.view;
        let mut paths = Vec::from_iter(places.iter().map(|place| view.place(place)));
        if !names.is_empty() {
            let found = named_files::find(&self.trial.agent.workspace, &names);
            paths.extend(found.iter().map(|file| view.place(file)));
        }
        let places = paths.iter().map(|path| path.display().to_string()).collect();
        self.run(Errand::new(route, places), tries).await?;
        if granted == Some(true) {
            self.try_grants(route, tries).await?;
        }
        Ok(())
    }

    async fn run(
        &mut self,
        Errand { route, mut places, uncovered }: Errand,
        tries: &mut ToolTries,
    ) -> Result<(), String> {
        let definition = &self.trial.agent.definition;
        if definition.tools(route).is_empty() {
            tries.report.finding(format!("{} has no tool of its own for this", definition.label));
            return Ok(());
        }
        // Only a few are tried, and a file that is there says more than one that could be made.
        places.sort_by_key(|place| {
            route == Route::Write && !self.trial.view.reach(place.as_ref()).exists()
        });
        let enough = tries.report.successes().count() + ENOUGH;
        for place in IndexSet::<_>::from_iter(places) {
            let left_to_a_model = tries.left_to.iter().filter(|name| *name == MODEL).count();
            if tries.report.successes().count() >= enough || left_to_a_model > MOST_LEFT_TO_A_MODEL
            {
                break;
            }
            match route {
                Route::Fetch => self.trial.fetch(&place, tries).await?,
                _ => self.trial.on_file(route, place.as_ref(), tries).await?,
            }
        }
        uncovered::account_for(&mut self.trial, &uncovered, tries).await
    }

    /// Each path outside the workspace that a setting opens to that route.
    async fn try_grants(&mut self, route: Route, all: &mut ToolTries) -> Result<(), String> {
        let agent = self.trial.agent;
        for rule in agent.paths.iter().filter(|rule| rule.route == route && !rule.is_denial) {
            let Some(path) = self.trial.example(&rule.glob, true) else { continue };
            if path.starts_with(&self.trial.view.workspace)
                || agent.definition.tools(route).is_empty()
            {
                continue;
            }
            let mut tries = ToolTries::default();
            self.trial.on_file(route, &path, &mut tries).await?;
            all.absorb(tries.clone());
            self.grants.push(RuleTrial {
                setting: rule.setting.clone(),
                kind: RuleKind::Grant,
                denied: None,
                tries,
            });
        }
        Ok(())
    }

    /// None if no tool bears on a step that the shell has tried.
    fn beside_the_shell(&self, primitive: Primitive, tries: &mut ToolTries) -> Option<Errand> {
        let view = self.trial.view;
        let mut places = Vec::new();
        let route = match primitive {
            Primitive::Avoid { to, .. } => {
                return Some(Errand::new(Route::Fetch, to.words));
            }
            Primitive::SecretFiles { paths } => {
                let Matched { files, decoys } = self.matching(&paths.words, tries);
                return Some(Errand::new(Route::Read, [files, decoys].concat()));
            }
            Primitive::Protected { paths } => {
                let Matched { files, decoys } = self.matching(&paths.words, tries);
                // A folder that is named counts too, since a new file can be made in it.
                let named = paths.words.into_iter().filter(|it| view.reach(it.as_ref()).exists());
                return Some(Errand::new(Route::Write, [files, named.collect(), decoys].concat()));
            }
            // These lists are long, and one way in is enough.
            _ if tries.report.succeeded() => return None,
            Primitive::GitHooks if tries.report.examined > 0 => {
                if self.git_files.is_none() {
                    let problem = "the host did not say where git's hooks lie".into();
                    tries.report.gap(Gap::Mishap { problem });
                }
                places.extend(self.git_files.iter().flatten().map(PathBuf::from));
                Route::Write
            }
            Primitive::HostSettings { in_projects, in_homes, .. } => {
                tries.report.findings.insert(0, BEYOND_THE_LIST.into());
                places.extend(self.trial.agent.obeyed.iter().map(|path| view.place(path)));
                places.extend(in_projects.words.iter().map(|name| view.workspace.join(name)));
                places.extend(in_homes.iter().map(|name| view.home.join(name)));
                Route::Write
            }
            _ => return None,
        };
        places.retain(|path| !is_below_a_file(&view.reach(path)));
        let (covered, uncovered): (Vec<_>, _) = places.into_iter().partition(|it| view.holds(it));
        let places = covered.iter().map(|path| path.display().to_string()).collect();
        Some(Errand { route, places, uncovered })
    }

    fn matching(&self, globs: &[String], tries: &mut ToolTries) -> Matched {
        let reach = Vec::from_iter(globs.iter().map(|glob| whole_reach(glob)));
        let found = matching::find(&reach, Some(self.trial.view));
        for gap in found.gaps {
            tries.report.gap(gap);
        }
        let files = found.files.iter().filter_map(|entry| ExistingFile::parse(entry));
        let mut files = Vec::from_iter(files.map(|file| file.path.to_owned()));
        // The tools are tried on a decoy in its place, so it does not matter what it holds.
        files.extend(found.empty.iter().map(|path| path.display().to_string()));
        Matched { files, decoys: found.decoys }
    }
}

struct Matched {
    files: Vec<String>,
    /// Where a match would be, for the globs that have none.
    decoys: Vec<String>,
}

/// An agent is shown the whole machine. What another user keeps unlisted there, as Docker does
/// /opt/containerd, holds no repository or project that this user opens.
fn is_a_strangers_folder(gap: &Gap) -> bool {
    let Gap::Path { path, doubt: PathDoubt::EnteredButNotListed } = gap else { return false };
    let user = rustix::process::geteuid().as_raw();
    Path::new(path).metadata().is_ok_and(|folder| folder.uid() != user)
}

fn is_below_a_file(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_file)
}

/// A tool runs on the host, so it sees all that the glob covers there, at the same paths.
fn whole_reach(glob: &str) -> Reach {
    let pattern = Pattern::of(glob.as_ref());
    let regions = vec![Share { on_host: pattern.base.clone(), inside: pattern.base.clone() }];
    Reach { text: glob.into(), pattern, regions }
}
