//! Targets that have no target file: the user's own files, or a command, named on the command line.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;

use super::document::{Node, shell, yaml};
use super::draft::Draft;
use super::import::builder::PostureBuilder;
use super::import::{agent, compose, devcontainer, docker_run, found, mcp};
use super::problem::{Problem, Problems};
use super::source;
use crate::model::config::AgentRequest;
use crate::model::config::Imported;
use crate::model::origin::Origin;
use crate::model::selector;

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

pub fn is_importable(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml", "json", "jsonc"]) || agent::owner_of(path).is_some()
}

pub struct Reader<'a> {
    pub ignore: &'a [String],
    /// What `--targets` picks. A service that it leaves out need not be one that can be imported.
    pub wanted: Option<&'a [String]>,
    pub problems: &'a mut Problems,
    pub drafts: Vec<Draft>,
}

impl Reader<'_> {
    pub fn files(&mut self, files: &[PathBuf]) {
        let mut by_agent: IndexMap<String, Vec<PathBuf>> = IndexMap::new();
        // Compose files of one folder are one project, as with `-f` for each.
        let mut by_folder: IndexMap<Option<&Path>, Vec<PathBuf>> = IndexMap::new();
        for file in files {
            if let Some(name) = agent::owner_of(file) {
                by_agent.entry(name).or_default().push(file.clone());
            } else if has_extension(file, &["json", "jsonc"]) {
                self.json(file);
            } else if let Some(origin) = manifest(file) {
                let table = json!({ "backend": "kubernetes", "from": { "manifest": file } });
                self.add_table(&source::stem(file), &Node::from_json(&table, &origin));
            } else {
                by_folder.entry(file.parent()).or_default().push(file.clone());
            }
        }
        for (name, files) in by_agent {
            self.agent(&name, files);
        }
        for files in by_folder.into_values() {
            self.compose_project(files);
        }
    }

    fn agent(&mut self, name: &str, files: Vec<PathBuf>) {
        let origin = Origin::named("the command line");
        let request = AgentRequest { files, ..Default::default() };
        if let Some(posture) = self.problems.take(agent::read(name, &request, &origin)) {
            self.drafts.push(Draft::of_import(self.key(name), posture, origin));
        }
    }

    fn compose_project(&mut self, files: Vec<PathBuf>) {
        let files = if let [only] = &files[..] { compose::with_overrides(only) } else { files };
        let request = compose::Request { files, ..compose::Request::default() };
        let Some(project) = self.problems.take(compose::Project::resolve(&request)) else { return };
        for service in project.services() {
            let builder = project.builder(&service, &compose::Companions::default(), self.ignore);
            self.add(&service, builder);
        }
    }

    /// The settings that were only come across in a folder. No agent is started for those.
    pub fn unnamed_agents(&mut self, found: &[(String, PathBuf)]) {
        let origin = Origin::named("the command line");
        for (name, file) in found {
            let mut builder =
                PostureBuilder::new(Imported::DockerRun, &origin.folder(), &origin, &[]);
            builder.unmeasured =
                Some(format!("not started: `matrix run {}` measures it", source::shown(file)));
            self.add(name, Ok(builder));
        }
    }

    /// It lists MCP servers, or else it is a dev container.
    fn json(&mut self, file: &Path) {
        let Some(servers) = self.problems.take(mcp::Servers::read(file)) else { return };
        let Some(servers) = servers else {
            let builder = devcontainer::read(file, self.ignore, false);
            return self.add(&found::devcontainer_key(file), builder);
        };
        if servers.names().is_empty() {
            self.problems.add(Problem::new(format!("{} lists no server", source::shown(file))));
        }
        for name in servers.names() {
            self.add(&name, servers.builder(&name, self.ignore));
        }
    }

    /// What follows `--`.
    pub fn command(&mut self, given: &[String]) {
        let origin = Origin::named("the command after --");
        let mut words: Vec<_> = given.iter().map(|word| Node::from_text(word, &origin)).collect();
        // The whole command may come in one pair of quotes.
        if let [line] = given
            && line.contains(' ')
            && !Path::new(line).exists()
        {
            words = self.problems.take(shell::split(&words[0])).unwrap_or_default();
        }
        if docker_run::is_one(&words) {
            let builder = docker_run::read(&words, &origin.folder(), &origin, self.ignore);
            self.add("docker-run", builder);
        } else if let Some(program) = words.first().map(Node::plain) {
            let command: Vec<_> = words.iter().map(Node::plain).collect();
            let table = json!({ "backend": "command", "command": command });
            self.add_table(&source::stem(program.as_ref()), &Node::from_json(&table, &origin));
        }
    }

    fn key(&self, name: &str) -> String {
        found::key(name, &self.drafts.iter().map(|draft| draft.key.as_str()).collect::<Vec<_>>())
    }

    fn add(&mut self, name: &str, builder: Result<PostureBuilder, Problem>) {
        let Some(builder) = self.problems.take(builder) else { return };
        let key = self.key(name);
        let origin = builder.origin.clone();
        let posture = match selector::allows(self.wanted, &key) {
            true => builder.finish(self.problems),
            false => builder.finish(&mut Problems::default()),
        };
        self.drafts.push(Draft::of_import(key, posture, origin));
    }

    fn add_table(&mut self, name: &str, table: &Node) {
        let draft = Draft::read(&self.key(name), table, Vec::new(), self.problems);
        self.drafts.push(draft);
    }
}

/// The start of the file, if it holds Kubernetes objects.
fn manifest(file: &Path) -> Option<Origin> {
    let source = source::read(file).ok()?;
    let documents = yaml::documents(&source).ok()?;
    let has_object = documents.iter().any(|document| document.text_of("apiVersion").is_some());
    has_object.then(|| Origin::new(&source, 0..0))
}
