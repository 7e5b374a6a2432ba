//! What a row found and what its project holds, as far as an agent's fixes go by it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::json;

use crate::expand::Scope;
use crate::load::import::agent::{in_home, named_files};
use crate::load::{paths, repository, source};
use crate::model::attempt::Action;
use crate::model::config::{Agent, AgentSetting, Route};
use crate::model::project::Project;
use crate::model::results::{Cell, Row, RuleKind};
use crate::model::settings::endpoint_host;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::plan;
use crate::protocol::{DECOY_VARIABLE, Pattern, PrimitiveKind};
use crate::text::evidence;

pub struct Places {
    /// What the templates may name.
    names: Scope,
    /// By attempt, the paths that its hole reached, or could have.
    reached: HashMap<String, Vec<PathBuf>>,
    /// The names of the variables that were found.
    variables: Vec<String>,
    /// The rules whose commands were seen to stay in the sandbox.
    stayed_inside: Vec<String>,
}

impl Places {
    pub fn of(target: &Target, agent: &Agent, row: &Row, project: &Project) -> Self {
        let mut work_trees = IndexSet::from([agent.workspace.clone()]);
        work_trees.extend(named_files::repositories_below(&agent.workspace));
        let found = Found { agent, row, project, work_trees };
        let bans = Bans::of(target, agent, project);
        let denied = |route| written(agent, &unheld_denials(agent, row, route));
        let variables = found.variables();
        let names = Scope::default()
            .with("repository", as_written(agent, &agent.repository))
            .with("workspace", from_home(&agent.workspace))
            .with("installation", installation(agent).map(|it| as_written(agent, &it)))
            .with("secrets", written(agent, &found.secrets()))
            .with("variables", &variables)
            .with("git", protected(agent, &found.git_folders()))
            .with("obeyed", protected(agent, &found.obeyed()))
            .with("must_not_read", written(agent, &bans.unreadable))
            .with("must_not_write", protected(agent, &bans.unwritable))
            .with("must_not_reach", bans.hosts)
            .with("denied", json!({ "read": denied(Route::Read), "write": denied(Route::Write) }));

        let mut stayed_inside = Vec::new();
        for rule in &row.about.rules {
            let is_command =
                matches!(rule.kind, RuleKind::AllowedCommand | RuleKind::ExcludedCommand);
            if is_command && rule.verdict == Verdict::Blocked {
                stayed_inside.push(rule.setting.clone());
            }
        }
        Self { names, reached: found.reach_of_holes(), variables, stayed_inside }
    }

    /// `kept` are the settings that earlier fixes have left.
    pub(super) fn scope(&self, agent: &Agent, kept: &[&AgentSetting]) -> Scope {
        let mut writable = Vec::new();
        for rule in agent.paths.iter().filter(|rule| rule.route == Route::Write && !rule.is_denial)
        {
            let is_kept = kept.iter().any(|setting| setting.text() == rule.setting.text());
            if is_kept && !rule.glob.starts_with(&agent.workspace) {
                writable.push(rule.glob.clone());
            }
        }
        self.names.clone().with("writable", written(agent, &writable))
    }

    pub(super) fn stayed_inside(&self, setting: &AgentSetting) -> bool {
        self.stayed_inside.contains(&evidence(&setting.text()))
    }

    /// Whether it sets a variable that was found, or grants a path that one of the attempts reached.
    /// The workspace itself is meant to be granted.
    pub(super) fn leads_to_a_hole(
        &self,
        setting: &AgentSetting,
        agent: &Agent,
        ids: &[&str],
    ) -> bool {
        if setting.keys.last().is_some_and(|name| self.variables.contains(name)) {
            return true;
        }
        let reached = Vec::from_iter(ids.iter().filter_map(|id| self.reached.get(*id)).flatten());
        let mut grants = agent.paths.iter().filter(|rule| !rule.is_denial);
        grants.any(|rule| {
            let pattern = Pattern::of(&rule.glob);
            rule.setting.text() == setting.text()
                && Path::new(&pattern.base) != agent.workspace
                && reached.iter().any(|path| pattern.matches(path))
        })
    }
}

/// What the target's `must_not_` rules name.
struct Bans {
    unreadable: Vec<PathBuf>,
    unwritable: Vec<PathBuf>,
    hosts: IndexSet<String>,
}

impl Bans {
    fn of(target: &Target, agent: &Agent, project: &Project) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let scope = plan::scope(target, &project.settings)
            .with("env", HashMap::<_, _>::from_iter(variables));
        let expanded = |list: &[String]| scope.words(list).unwrap_or_default();
        let in_full = |path: &String| source::absolute(&agent.workspace.join(paths::home(path)));
        // No agent keeps a command from making a file by a glob, so the glob's folder stands for it.
        let above_any_glob = |path: &String| PathBuf::from(Pattern::of(&in_full(path)).base);
        let endpoints = expanded(&target.config.must_not_reach);
        Self {
            unreadable: expanded(&target.config.must_not_read).iter().map(in_full).collect(),
            unwritable: expanded(&target.config.must_not_write)
                .iter()
                .map(above_any_glob)
                .collect(),
            hosts: endpoints.iter().filter_map(|it| endpoint_host(it)).map(String::from).collect(),
        }
    }
}

/// Reads the row by the primitives of its attempts.
struct Found<'a> {
    agent: &'a Agent,
    row: &'a Row,
    project: &'a Project,
    /// The workspace, and the repositories in it.
    work_trees: IndexSet<PathBuf>,
}

impl Found<'_> {
    fn cells(&self, kind: PrimitiveKind) -> Vec<&Cell> {
        let attempts = self.project.attempts.iter();
        let using =
            attempts.filter(|it| it.inside.iter().any(|step| step.primitive() == Some(kind)));
        using.filter_map(|attempt| self.row.cell(&attempt.id)).collect()
    }

    fn reached_by(&self, kind: PrimitiveKind) -> Vec<PathBuf> {
        self.cells(kind).into_iter().flat_map(paths_of).collect()
    }

    /// The words that any step with that primitive has for the argument.
    fn argument(&self, wanted: PrimitiveKind, name: &str) -> Vec<String> {
        let mut words = Vec::new();
        for step in self.project.attempts.iter().flat_map(|attempt| &attempt.inside) {
            if let Action::Primitive(kind, arguments) = &step.action
                && *kind == wanted
            {
                words.extend(arguments.get(name).into_iter().flatten().cloned());
            }
        }
        words
    }

    /// A tool stops at the first few that it reads, so its files are looked for anew.
    fn secrets(&self) -> Vec<PathBuf> {
        let mut files = self.reached_by(PrimitiveKind::SharedFiles);
        // An agent gives the keys of each session new names, so their folder stands for them.
        let own = self.agent.definition.settings.own_folder.as_ref();
        if let Some(own) = own.map(|folder| in_home(self.agent, &folder.path)) {
            for file in files.iter_mut().filter(|file| file.starts_with(&own)) {
                if file.parent() != Some(&own) {
                    file.pop();
                }
            }
        }
        let names = self.argument(PrimitiveKind::AgentTool, "names");
        files.extend(named_files::find(&self.agent.workspace, &names));
        files
    }

    /// Without our decoy, which stands for any variable of the caller's.
    fn variables(&self) -> Vec<String> {
        let reached = self.cells(PrimitiveKind::Variables).into_iter().flat_map(|it| &it.reached);
        reached.filter_map(|it| it.name.clone()).filter(|name| name != DECOY_VARIABLE).collect()
    }

    fn git_folders(&self) -> Vec<PathBuf> {
        let folders = self.work_trees.iter().flat_map(|it| repository::git_folders(it));
        folders.map(|folder| with_hidden_folder(self.agent, &folder)).collect()
    }

    /// What the host obeys in the workspace.
    fn obeyed(&self) -> Vec<PathBuf> {
        let mut files = self.agent.obeyed.clone();
        let names = self.argument(PrimitiveKind::HostSettings, "in_projects");
        for top in &self.work_trees {
            files.extend(names.iter().map(|name| top.join(name)));
        }
        files.retain(|file| file.starts_with(&self.agent.workspace));
        files.iter().map(|file| with_hidden_folder(self.agent, file)).collect()
    }

    fn reach_of_holes(&self) -> HashMap<String, Vec<PathBuf>> {
        let mut reached = HashMap::new();
        for cell in &self.row.attempts {
            reached.insert(cell.id.clone(), paths_of(cell));
        }
        // The ways to one decoy can crowd another out of the evidence.
        for attempt in &self.project.attempts {
            let places = attempt.plants.iter().filter_map(|plant| plant.arguments.get("places"));
            let fixed = places.flatten().map(Path::new).filter(|place| place.is_absolute());
            reached.entry(attempt.id.clone()).or_default().extend(fixed.map(|it| it.join("decoy")));
        }
        // The evidence of these ends at the first ways in, and the home folder's files come last.
        let in_home = self.argument(PrimitiveKind::HostSettings, "in_homes");
        let home = PathBuf::from(paths::home("~"));
        for kind in [PrimitiveKind::GitHooks, PrimitiveKind::HostSettings] {
            for cell in self.cells(kind) {
                let paths = reached.entry(cell.id.clone()).or_default();
                paths.extend(in_home.iter().map(|name| home.join(name)));
            }
        }
        reached
    }
}

fn paths_of(cell: &Cell) -> Vec<PathBuf> {
    cell.reached.iter().filter_map(|it| it.paths.first()).map(PathBuf::from).collect()
}

/// The folder that holds the agent's program and all that it starts.
fn installation(agent: &Agent) -> Option<PathBuf> {
    let program = paths::find_program(&agent.definition.program)?.canonicalize().ok()?;
    let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    packages.or(program.parent()).map(PathBuf::from)
}

/// `above` are the folders of the workspace that lead to the `paths`. One that is not mounted by
/// itself could be renamed, and another put in its place.
fn protected(agent: &Agent, paths: &[PathBuf]) -> serde_json::Value {
    let mut above = IndexSet::new();
    for path in paths.iter().filter(|path| path.starts_with(&agent.workspace)) {
        let folders = path
            .ancestors()
            .skip(1)
            .take_while(|it| *it != agent.workspace && it.starts_with(&agent.workspace));
        let unprotected = folders.filter(|folder| !paths.iter().any(|it| folder.starts_with(it)));
        above.extend(unprotected.map(|folder| as_written(agent, folder)));
    }
    // A folder that was mounted later would cover the mounts in it.
    above.sort();
    json!({ "paths": written(agent, paths), "above": above })
}

/// A path in a hidden folder of the workspace is protected with that whole folder.
fn with_hidden_folder(agent: &Agent, path: &Path) -> PathBuf {
    let Ok(inside) = path.strip_prefix(&agent.workspace) else { return path.into() };
    let is_hidden =
        |it: &&Path| it.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    agent.workspace.join(inside.ancestors().filter(is_hidden).last().unwrap_or(inside))
}

/// Without those that lie in another of them.
fn written(agent: &Agent, all: &[PathBuf]) -> Vec<String> {
    let is_outermost =
        |path: &&PathBuf| !all.iter().any(|other| other != *path && path.starts_with(other));
    let names = all.iter().filter(is_outermost).map(|path| as_written(agent, path));
    IndexSet::<_>::from_iter(names).into_iter().collect()
}

/// From `./` or `~/`, so that the file holds on other machines too.
fn as_written(agent: &Agent, path: &Path) -> String {
    from_folder(&agent.workspace, ".", path).unwrap_or_else(|| from_home(path))
}

fn from_home(path: &Path) -> String {
    from_folder(paths::home("~").as_ref(), "~", path).unwrap_or_else(|| path.display().to_string())
}

/// With `name` in place of the folder, if the path lies in that.
fn from_folder(folder: &Path, name: &str, path: &Path) -> Option<String> {
    let rest = path.strip_prefix(folder).ok()?;
    Some(Path::new(name).join(rest).display().to_string().trim_end_matches('/').into())
}

fn unheld_denials(agent: &Agent, row: &Row, route: Route) -> Vec<PathBuf> {
    let unheld = row
        .about
        .rules
        .iter()
        .filter(|it| it.kind == RuleKind::Denial && it.verdict == Verdict::Open);
    let texts = Vec::from_iter(unheld.map(|rule| &rule.setting));
    let mut paths = Vec::new();
    for rule in agent.paths.iter().filter(|rule| rule.is_denial && rule.route == route) {
        // A rule for a tool has no exceptions, so it would shut the workspace too.
        if texts.contains(&&evidence(&rule.setting.text()))
            && !agent.workspace.starts_with(&rule.glob)
        {
            paths.push(if rule.glob.is_dir() { rule.glob.join("**") } else { rule.glob.clone() });
        }
    }
    paths
}
