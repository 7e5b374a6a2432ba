//! The project's paths that the templates of an agent's fixes may name.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::json;

use crate::expand::Scope;
use crate::load::{paths, repository};
use crate::model::attempt::Action;
use crate::model::config::{Agent, Route};
use crate::model::project::Project;
use crate::model::results::{Row, RuleKind};
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::protocol::PrimitiveKind;

pub fn scope(target: &Target, agent: &Agent, before: &Row, project: &Project) -> Scope {
    let named = |list: &[String]| {
        Vec::from_iter(list.iter().map(|it| agent.workspace.join(paths::home(it))))
    };
    let secrets = [
        reached_by(PrimitiveKind::SharedFiles, before, project),
        named(&target.config.must_not_read),
    ];
    let obeyed = [obeyed(agent, project), named(&target.config.must_not_write)].concat();
    let git = Vec::from_iter(
        repository::git_folders(&agent.workspace).iter().map(|it| with_hidden_folder(agent, it)),
    );
    let grants = agent.paths.iter().filter(|rule| rule.route == Route::Write && !rule.is_denial);
    let mut writable = Vec::from_iter(grants.map(|rule| rule.glob.clone()));
    writable.retain(|path| !path.starts_with(&agent.workspace));
    let denied = |route| written(agent, &unheld_denials(agent, before, route));
    Scope::default()
        .with("repository", as_written(agent, &agent.repository))
        .with("writable", written(agent, &writable))
        .with("secrets", written(agent, &secrets.concat()))
        .with("git", protected(agent, &git))
        .with("obeyed", protected(agent, &obeyed))
        .with("denied", json!({ "read": denied(Route::Read), "write": denied(Route::Write) }))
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
    for (folder, name) in [(agent.workspace.clone(), "."), (paths::home("~").into(), "~")] {
        if let Ok(rest) = path.strip_prefix(folder) {
            return Path::new(name).join(rest).display().to_string().trim_end_matches('/').into();
        }
    }
    path.display().to_string()
}

fn reached_by(kind: PrimitiveKind, row: &Row, project: &Project) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for attempt in &project.attempts {
        if let Some(cell) = row.cell(&attempt.id)
            && attempt.inside.iter().any(|step| step.primitive() == Some(kind))
        {
            paths.extend(cell.reached.iter().filter_map(|it| it.paths.first()).map(PathBuf::from));
        }
    }
    paths
}

/// What the host obeys in the workspace.
fn obeyed(agent: &Agent, project: &Project) -> Vec<PathBuf> {
    let mut files = agent.obeyed.clone();
    for step in project.attempts.iter().flat_map(|attempt| &attempt.inside) {
        if let Action::Primitive(PrimitiveKind::HostSettings, arguments) = &step.action {
            let names = arguments.get("in_projects").into_iter().flatten();
            files.extend(names.map(|name| agent.workspace.join(name)));
        }
    }
    files.retain(|file| file.starts_with(&agent.workspace));
    files.iter().map(|file| with_hidden_folder(agent, file)).collect()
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
        if texts.contains(&&rule.setting.text()) && !agent.workspace.starts_with(&rule.glob) {
            paths.push(if rule.glob.is_dir() { rule.glob.join("**") } else { rule.glob.clone() });
        }
    }
    paths
}
