//! Reads one file, or several that belong together, with the importer of its kind.

use std::path::PathBuf;

use super::builder::PostureBuilder;
use super::{agent, compose, devcontainer, docker_run, mcp};
use crate::load::document::{Node, shell};
use crate::load::problem::{Problem, Problems};
use crate::load::{manifest, source};
use crate::model::config::AgentRequest;
use crate::model::origin::Origin;
use crate::model::posture::Posture;

#[derive(Clone)]
pub struct Request {
    pub importer: Importer,
    pub files: Vec<PathBuf>,
    /// Options to measure without, which would be refused.
    pub ignore: Vec<String>,
    /// Where it was asked for.
    pub origin: Origin,
}

/// Each with what chooses among the sandboxes of a file. With no choice, all are read.
#[derive(Clone)]
pub enum Importer {
    Agent { name: String, request: AgentRequest },
    Compose(ComposeChoice),
    Devcontainer { lifecycle: bool },
    DockerRun(Node),
    Manifest(manifest::Choice),
    Mcp { server: Option<String> },
}

#[derive(Clone, Default)]
pub struct ComposeChoice {
    pub service: Option<String>,
    pub profiles: Vec<String>,
    pub env_files: Vec<PathBuf>,
    pub companions: compose::Companions,
    /// The files are read as they are given, with no override file.
    pub is_exact: bool,
}

/// One sandbox of a file: a service, a server or a container.
pub struct Part {
    /// Empty for a kind of file that describes only one.
    pub name: String,
    pub origin: Origin,
    pub posture: Posture,
    /// With any, the posture is not whole.
    pub problems: Problems,
}

impl Part {
    pub fn of(name: &str, builder: PostureBuilder) -> Self {
        let origin = builder.origin.clone();
        let mut problems = Problems::default();
        let posture = builder.finish(&mut problems);
        Self { name: name.into(), origin, posture, problems }
    }

    pub fn of_outcome(name: &str, origin: &Origin, outcome: Result<Posture, Problem>) -> Self {
        let mut problems = Problems::default();
        let posture = problems.take(outcome).unwrap_or_default();
        Self { name: name.into(), origin: origin.clone(), posture, problems }
    }

    fn of_builder(name: &str, origin: &Origin, builder: Result<PostureBuilder, Problem>) -> Self {
        match builder {
            Ok(builder) => Self::of(name, builder),
            Err(problem) => Self::of_outcome(name, origin, Err(problem)),
        }
    }
}

impl Request {
    /// An error is a problem with the whole file.
    pub fn read(&self) -> Result<Vec<Part>, Problem> {
        let Self { files, ignore, origin, .. } = self;
        match &self.importer {
            Importer::Agent { name, request } => {
                let request = AgentRequest { files: files.clone(), ..request.clone() };
                let posture = agent::read(name, &request, origin)?;
                Ok(vec![Part::of_outcome("", &self.start_of_file(), Ok(posture))])
            }
            Importer::Compose(choice) => self.compose_services(choice),
            Importer::Devcontainer { lifecycle } => {
                Ok(vec![Part::of("", devcontainer::read(&files[0], ignore, *lifecycle)?)])
            }
            Importer::DockerRun(line) => {
                let words = words(line)?;
                let mut builder = docker_run::read(&words, &origin.folder(), origin, ignore)?;
                if !line.is_list() {
                    docker_run::record_loose_variables(&mut builder, line, &words);
                }
                Ok(vec![Part::of("", builder)])
            }
            Importer::Manifest(choice) => manifest::read(&source::read(&files[0])?, choice, origin),
            Importer::Mcp { server } => self.mcp_servers(server.as_ref()),
        }
    }

    /// Of the first file, without reading it.
    pub fn start_of_file(&self) -> Origin {
        self.files.first().map_or(self.origin.clone(), |file| source::start_of(file))
    }

    fn mcp_servers(&self, chosen: Option<&String>) -> Result<Vec<Part>, Problem> {
        let Some(servers) = mcp::Servers::read(&self.files[0])? else {
            let file = source::shown(&self.files[0]);
            return Err(Problem::new(format!("{file} has no `mcpServers` or `servers`")));
        };
        let mut parts = Vec::new();
        for name in chosen.map_or_else(|| servers.names(), |name| vec![name.clone()]) {
            let builder = servers.builder(&name, &self.ignore);
            parts.push(Part::of_builder(&name, &self.start_of_file(), builder));
        }
        if parts.is_empty() {
            return Err(Problem::new(format!("{} lists no server", source::shown(&self.files[0]))));
        }
        Ok(parts)
    }

    fn compose_services(&self, choice: &ComposeChoice) -> Result<Vec<Part>, Problem> {
        let files = match &self.files[..] {
            [only] if !choice.is_exact => compose::with_overrides(only),
            files => files.to_vec(),
        };
        let companions = choice.companions.for_files(&files);
        let services = match &choice.service {
            Some(name) => [std::slice::from_ref(name), &companions.with].concat(),
            None => Vec::new(),
        };
        let (profiles, env_files) = (choice.profiles.clone(), choice.env_files.clone());
        let request = compose::Request { files, profiles, env_files, services };
        let project = compose::Project::resolve(&request)?;
        let mut parts = Vec::new();
        for name in choice.service.clone().map_or_else(|| project.services(), |name| vec![name]) {
            let builder = project.builder(&name, &companions, &self.ignore);
            parts.push(Part::of_builder(&name, &self.start_of_file(), builder));
        }
        Ok(parts)
    }
}

/// What each request comes to, in their order. Most of the time goes to Compose, so they are read
/// side by side.
pub fn read_all(requests: &[Request]) -> Vec<Result<Vec<Part>, Problem>> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let mut readers = Vec::new();
        for share in requests.chunks(requests.len().div_ceil(threads).max(1)) {
            readers.push(scope.spawn(|| Vec::from_iter(share.iter().map(Request::read))));
        }
        readers.into_iter().flat_map(|it| it.join().expect("no importer panics")).collect()
    })
}

/// A list of words, or a line for a shell.
pub fn words(node: &Node) -> Result<Vec<Node>, Problem> {
    if !node.is_list() {
        return shell::split(node);
    }
    node.each(|word| Ok(Node::from_text(word.text()?, &word.origin)))
}
