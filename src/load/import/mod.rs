//! `from`: a posture read afresh from the configuration that people already have.

pub mod agent;
pub(super) mod builder;
pub(super) mod compose;
pub(super) mod devcontainer;
pub(super) mod docker_run;
mod document;
pub mod found;
mod json;
pub(super) mod mcp;
mod mount;
mod run_flags;
pub(super) mod shell;

use std::path::PathBuf;

use super::document::{Fields, Node, Value};
use super::paths;
use super::problem::{Problem, Problems};
use crate::model::target::Posture;

const KINDS: [&str; 6] = ["agent", "compose", "devcontainer", "docker_run", "manifest", "mcp"];

/// A Compose service among `hosts` is started too, since a ban on reaching it has to be tried.
pub fn read(from: &Node, hosts: &[&str], problems: &mut Problems) -> Posture {
    let names: Vec<_> =
        from.entries().unwrap_or_default().iter().map(|entry| entry.name()).collect();
    let kinds: Vec<_> =
        KINDS.into_iter().filter(|kind| names.iter().any(|name| name == kind)).collect();
    let [kind] = kinds[..] else {
        problems.add(
            from.problem(format!("`from` needs exactly one of: {}", KINDS.join(", ")))
                .fix("write it as: from = { compose = \"compose.yaml\", service = \"agent\" }"),
        );
        return Posture::new();
    };
    if kind == "manifest" {
        return super::manifest::read(from, problems);
    }
    let mut fields = Fields::new(from, problems);
    let Some(node) = fields.node(kind) else { return Posture::new() };
    // A problem with a whole file is shown where the file is named.
    let placed = |problem: Problem| Problem {
        origin: problem.origin.or(Some(node.origin.clone())),
        ..problem
    };
    if kind == "agent" {
        let request = agent::Request {
            files: fields.get("settings", |node| node.each(path)).unwrap_or_default(),
            only: fields.get("only", Node::flag).unwrap_or_default(),
            arguments: fields.get("arguments", words).unwrap_or_default(),
        };
        fields.finish();
        let posture = node.text().and_then(|name| agent::read(&name, &request, &node.origin));
        return problems.take(posture.map_err(placed)).unwrap_or_default();
    }
    let ignore = fields.get("ignore", Node::names).unwrap_or_default();
    let builder = match kind {
        "compose" => compose_service(node, &mut fields, &ignore, hosts),
        "devcontainer" => {
            let lifecycle = fields.get("lifecycle", Node::flag).unwrap_or_default();
            path(node).and_then(|file| devcontainer::read(&file, &ignore, lifecycle))
        }
        "mcp" => mcp_server(node, fields.get("server", Node::text), &ignore),
        _ => words(node).and_then(|words| docker_run::read(&words, &node.origin, &ignore)),
    };
    fields.finish();
    problems
        .take(builder.map_err(placed))
        .map(|builder| builder.finish(problems))
        .unwrap_or_default()
}

fn path(node: &Node) -> Result<PathBuf, Problem> {
    Ok(paths::resolve(&paths::variables(&node.text()?, &node.origin)?, &node.origin).into())
}

fn words(node: &Node) -> Result<Vec<String>, Problem> {
    if matches!(node.value, Value::List(_)) {
        node.list()
    } else {
        shell::split(&node.text()?, &node.origin)
    }
}

/// The one that `from` names in `key`, or else the only one.
fn chosen(key: &str, named: Option<String>, all: &[String]) -> Result<String, Problem> {
    match (named, all) {
        (Some(name), _) => Ok(name),
        (None, [only]) => Ok(only.clone()),
        (None, all) => Err(Problem::new(format!("`from` does not say which `{key}` to measure"))
            .fix(format!("add {key} = \"…\" with one of: {}", all.join(", ")))),
    }
}

fn mcp_server(
    node: &Node,
    name: Option<String>,
    ignore: &[String],
) -> Result<builder::PostureBuilder, Problem> {
    let servers = mcp::Servers::read(&path(node)?)?;
    let servers =
        servers.ok_or_else(|| node.problem("this file has no `mcpServers` or `servers`"))?;
    servers.builder(&chosen("server", name, &servers.names())?, ignore)
}

fn compose_service(
    node: &Node,
    fields: &mut Fields,
    ignore: &[String],
    hosts: &[&str],
) -> Result<builder::PostureBuilder, Problem> {
    let service = fields.get("service", Node::text);
    let mut names = |key| fields.get(key, Node::names).unwrap_or_default();
    let (profiles, mut with, without) = (names("profiles"), names("with"), names("without"));
    let env_files = fields.get("env_file", |node| node.each(path)).unwrap_or_default();
    let files = match node.value {
        Value::List(_) => node.each(path)?,
        _ => compose::with_overrides(&path(node)?),
    };
    let defined = if hosts.is_empty() { Vec::new() } else { compose::services_in(&files) };
    with.extend(
        defined
            .into_iter()
            .filter(|name| hosts.contains(&name.as_str()) && !without.contains(name)),
    );
    let services =
        service.iter().flat_map(|service| [service].into_iter().chain(&with)).cloned().collect();
    let project =
        compose::Project::resolve(&compose::Request { files, profiles, env_files, services })?;
    let service = chosen("service", service, &project.services())?;
    project.builder(&service, &compose::Companions { with, without }, ignore)
}
