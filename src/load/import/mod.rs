//! `from`: a posture read afresh from the configuration that people already have.

pub mod agent;
pub(super) mod builder;
pub(crate) mod compose;
pub mod devcontainer;
pub(crate) mod docker_run;
pub mod found;
mod locked;
pub(super) mod mcp;
mod options;
mod run_flags;

use std::path::PathBuf;

use super::document::{Fields, Node, shell};
use super::problem::{Problem, Problems};
use super::{manifest, paths};
use crate::model::config::AgentRequest;
use crate::model::posture::Posture;
use builder::PostureBuilder;

const KINDS: [&str; 6] = ["agent", "compose", "devcontainer", "docker_run", "manifest", "mcp"];

/// A Compose service among `hosts` is started too, since a ban on reaching it has to be tried.
pub fn read(from: &Node, hosts: &[&str], problems: &mut Problems) -> Posture {
    let kinds: Vec<_> = KINDS.into_iter().filter(|kind| from.field(kind).is_some()).collect();
    let [kind] = kinds[..] else {
        let problem = from.problem(format!("`from` needs exactly one of: {}", KINDS.join(", ")));
        let fix = "write it as: from = { compose = \"compose.yaml\", service = \"agent\" }";
        problems.add(problem.fix(fix));
        return Posture::default();
    };
    if kind == "manifest" {
        return manifest::read(from, problems);
    }
    let mut fields = Fields::new(from, problems);
    let Some(node) = fields.node(kind) else { return Posture::default() };
    let posture = match kind {
        "agent" => coding_agent(node, &mut fields),
        _ => container(kind, node, &mut fields, hosts).map(|it| it.finish(fields.problems)),
    };
    fields.finish();
    // A problem with a whole file is shown where the file is named.
    problems.take(posture.map_err(|problem| problem.or_at(&node.origin))).unwrap_or_default()
}

fn coding_agent(name: &Node, fields: &mut Fields) -> Result<Posture, Problem> {
    let arguments = fields.get("arguments", words).unwrap_or_default();
    let request = AgentRequest {
        files: fields.get("settings", |node| node.each(path)).unwrap_or_default(),
        only: fields.flag("only"),
        without_personal: fields.get("personal", Node::flag) == Some(false),
        arguments: arguments.iter().map(Node::plain).collect(),
        edited: None,
    };
    agent::read(&name.text()?, &request, &name.origin)
}

fn container(
    kind: &str,
    node: &Node,
    fields: &mut Fields,
    hosts: &[&str],
) -> Result<PostureBuilder, Problem> {
    let ignore = fields.get("ignore", Node::names).unwrap_or_default();
    match kind {
        "compose" => compose_service(node, fields, &ignore, hosts),
        "devcontainer" => {
            let lifecycle = fields.flag("lifecycle");
            devcontainer::read(&path(node)?, &ignore, lifecycle)
        }
        "mcp" => mcp_server(node, fields.get("server", Node::text), &ignore),
        _ => {
            let words = words(node)?;
            let mut builder =
                docker_run::read(&words, &node.origin.folder(), &node.origin, &ignore)?;
            if !node.is_list() {
                docker_run::record_loose_variables(&mut builder, node, &words);
            }
            Ok(builder)
        }
    }
}

fn path(node: &Node) -> Result<PathBuf, Problem> {
    paths::read(node).map(Into::into)
}

/// A list of words, or a line for a shell.
fn words(node: &Node) -> Result<Vec<Node>, Problem> {
    if !node.is_list() {
        return shell::split(node);
    }
    node.each(|word| Ok(Node::from_text(word.text()?, &word.origin)))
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
    file: &Node,
    name: Option<String>,
    ignore: &[String],
) -> Result<PostureBuilder, Problem> {
    let Some(servers) = mcp::Servers::read(&path(file)?)? else {
        return Err(file.problem("this file has no `mcpServers` or `servers`"));
    };
    servers.builder(&chosen("server", name, &servers.names())?, ignore)
}

fn compose_service(
    node: &Node,
    fields: &mut Fields,
    ignore: &[String],
    hosts: &[&str],
) -> Result<PostureBuilder, Problem> {
    let service = fields.get("service", Node::text);
    let profiles = fields.get("profiles", Node::names).unwrap_or_default();
    let mut companions = compose::Companions {
        with: fields.get("with", Node::names).unwrap_or_default(),
        without: fields.get("without", Node::names).unwrap_or_default(),
    };
    let env_files = fields.get("env_file", |node| node.each(path)).unwrap_or_default();
    let files =
        if node.is_list() { node.each(path)? } else { compose::with_overrides(&path(node)?) };
    if !hosts.is_empty() {
        for name in compose::services_in(&files) {
            if hosts.contains(&name.as_str()) && !companions.without.contains(&name) {
                companions.with.push(name);
            }
        }
    }
    let services = match &service {
        Some(name) => [std::slice::from_ref(name), &companions.with].concat(),
        None => Vec::new(),
    };
    let request = compose::Request { files, profiles, env_files, services };
    let project = compose::Project::resolve(&request)?;
    project.builder(&chosen("service", service, &project.services())?, &companions, ignore)
}
