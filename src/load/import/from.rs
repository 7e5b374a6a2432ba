//! A target's `from`: which importer, which files, and which of their sandboxes.

use std::path::PathBuf;

use super::compose::{self, Companions};
use super::glob::Glob;
use super::request::{self, ComposeChoice, Importer, Request};
use super::rows::{self, ImportedRow};
use crate::load::document::{Fields, Node};
use crate::load::problem::{Problem, Problems};
use crate::load::{manifest, paths};
use crate::model::config::AgentRequest;
use crate::model::posture::Posture;

const KINDS: [&str; 6] = ["agent", "compose", "devcontainer", "docker_run", "manifest", "mcp"];

#[derive(Clone, Debug)]
pub enum Imports {
    One(Posture),
    /// From a glob, or from a file with several sandboxes.
    Rows(Vec<ImportedRow>),
}

impl Default for Imports {
    fn default() -> Self {
        Self::One(Posture::default())
    }
}

/// `hosts` are those that the target's rules name. A Compose service among them is started too.
pub fn read(from: &Node, hosts: Vec<String>, problems: &mut Problems) -> Imports {
    let kinds: Vec<_> = KINDS.into_iter().filter(|kind| from.field(kind).is_some()).collect();
    let [kind] = kinds[..] else {
        let problem = from.problem(format!("`from` needs exactly one of: {}", KINDS.join(", ")));
        let fix = "write it as: from = { compose = \"compose.yaml\", service = \"agent\" }";
        problems.add(problem.fix(fix));
        return Imports::default();
    };
    let mut fields = Fields::new(from, problems);
    let Some(node) = fields.node(kind) else { return Imports::default() };
    let files = match kind {
        "agent" => fields.items("settings"),
        "compose" => node.items(),
        "docker_run" => &[],
        _ => std::slice::from_ref(node),
    };
    let importer = importer(kind, node, &mut fields, hosts);
    let ignore = match kind {
        "agent" | "manifest" => None,
        _ => fields.get("ignore", Node::names),
    };
    fields.finish();
    let Some(importer) = problems.take(importer) else { return Imports::default() };
    let (ignore, origin) = (ignore.unwrap_or_default(), node.origin.clone());
    let request = Request { importer, files: Vec::new(), ignore, origin };
    // A problem with a whole file is shown where the file is named.
    let imports = import(request, files, problems).map_err(|problem| problem.or_at(&node.origin));
    problems.take(imports).unwrap_or_else(|| match kind {
        "manifest" => Imports::One(manifest::backend_alone(&node.origin)),
        _ => Imports::default(),
    })
}

fn importer(
    kind: &str,
    node: &Node,
    fields: &mut Fields,
    hosts: Vec<String>,
) -> Result<Importer, Problem> {
    Ok(match kind {
        "agent" => {
            let arguments = fields.get("arguments", request::words).unwrap_or_default();
            let request = AgentRequest {
                only: fields.flag("only"),
                without_personal: fields.get("personal", Node::flag) == Some(false),
                arguments: arguments.iter().map(Node::plain).collect(),
                ..AgentRequest::default()
            };
            Importer::Agent { name: node.text()?, request }
        }
        "compose" => Importer::Compose(ComposeChoice {
            service: fields.get("service", Node::text),
            profiles: fields.get("profiles", Node::names).unwrap_or_default(),
            companions: Companions {
                with: fields.get("with", Node::names).unwrap_or_default(),
                without: fields.get("without", Node::names).unwrap_or_default(),
                hosts,
            },
            env_files: fields.get("env_file", |node| node.each(path)).unwrap_or_default(),
            is_exact: node.is_list(),
        }),
        "devcontainer" => Importer::Devcontainer { lifecycle: fields.flag("lifecycle") },
        "manifest" => Importer::Manifest(manifest::Choice {
            name: fields.get("name", Node::text),
            container: fields.get("container", Node::text),
        }),
        "mcp" => Importer::Mcp { server: fields.get("server", Node::text) },
        _ => Importer::DockerRun(node.clone()),
    })
}

fn path(node: &Node) -> Result<PathBuf, Problem> {
    paths::read(node).map(Into::into)
}

fn import(
    mut request: Request,
    files: &[Node],
    problems: &mut Problems,
) -> Result<Imports, Problem> {
    let mut glob = None;
    for (index, file) in files.iter().enumerate() {
        request.files.push(path(file)?);
        if let Some(its_own) = Glob::of(file)?
            && glob.replace((index, its_own)).is_some()
        {
            return Err(file.problem("only one file of a list can be a glob"));
        }
    }
    if let Some((index, glob)) = glob {
        return Ok(Imports::Rows(of_glob(&request, index, &glob)?));
    }
    let mut parts = request.read()?;
    for problem in parts.iter_mut().flat_map(|part| part.problems.0.drain(..)) {
        problems.add(problem.or_at(&request.origin));
    }
    if parts.len() == 1 {
        return Ok(Imports::One(parts.remove(0).posture));
    }
    Ok(Imports::Rows(parts.into_iter().map(|part| ImportedRow::of("", part)).collect()))
}

/// Each match takes the place of the request's file at `index`.
fn of_glob(request: &Request, index: usize, glob: &Glob) -> Result<Vec<ImportedRow>, Problem> {
    let mut matches = glob.matches()?;
    // An override is read with its file, and is no project of its own.
    if matches!(&request.importer, Importer::Compose(choice) if !choice.is_exact) {
        let overrides =
            matches.iter().flat_map(|it| compose::with_overrides(&it.path).split_off(1));
        let overrides = Vec::from_iter(overrides);
        matches.retain(|found| !overrides.contains(&found.path));
    }
    let mut requests = Vec::new();
    let mut places = Vec::new();
    for found in matches {
        let mut its_own = request.clone();
        its_own.files[index] = found.path;
        requests.push(its_own);
        places.push(found.place);
    }
    Ok(rows::read(&requests, &places))
}
