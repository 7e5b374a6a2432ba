//! Targets that have no target file: the user's own files, or a command, named on the command line.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;

use super::document::Node;
use super::document::yaml;
use super::import::builder::PostureBuilder;
use super::import::{agent, compose, devcontainer, docker_run, found, mcp, shell};
use super::problem::{Problem, Problems};
use super::source;
use super::targets::Draft;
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
        // Compose files of one folder are one project, as with `-f` for each.
        let (mut projects, mut agents) =
            (IndexMap::<_, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
        for file in files {
            if let Some(name) = agent::owner_of(file) {
                agents.entry(name).or_default().push(file.clone());
            } else if has_extension(file, &["json", "jsonc"]) {
                self.json(file);
            } else if let Some(origin) = manifest(file) {
                let table = json!({ "backend": "kubernetes", "from": { "manifest": file } });
                self.add_table(&source::stem(file), &Node::from_json(table, origin));
            } else {
                projects.entry(file.parent()).or_default().push(file.clone());
            }
        }
        for (name, files) in agents {
            let origin = Origin::named("the command line");
            let posture = self.problems.take(agent::read(
                &name,
                &agent::Request { files, ..Default::default() },
                &origin,
            ));
            self.drafts.extend(posture.map(|it| Draft::of_import(self.key(&name), it, origin)));
        }
        for files in projects.into_values() {
            let files = if let [only] = &files[..] { compose::with_overrides(only) } else { files };
            let request = compose::Request { files, ..compose::Request::default() };
            let project = compose::Project::resolve(&request);
            let Some(project) = self.problems.take(project) else { continue };
            for service in project.services() {
                let builder = project.builder(&service, &Default::default(), self.ignore);
                self.add(&service, builder);
            }
        }
    }

    /// The settings that were only come across in a folder. No agent is started for those.
    pub fn unnamed_agents(&mut self, found: &[(String, PathBuf)]) {
        for (name, file) in found {
            let origin = Origin::named("the command line");
            let mut builder =
                PostureBuilder::new(Imported::DockerRun, &origin.folder(), &origin, &[]);
            builder.unmeasured =
                Some(format!("not started: `matrix run {}` measures it", source::shown(file)));
            self.add(name, Ok(builder));
        }
    }

    fn json(&mut self, file: &Path) {
        match self.problems.take(mcp::Servers::read(file)) {
            Some(Some(servers)) if servers.names().is_empty() => {
                self.problems.add(Problem::new(format!("{} lists no server", source::shown(file))))
            }
            Some(Some(servers)) => servers
                .names()
                .iter()
                .for_each(|name| self.add(name, servers.builder(name, self.ignore))),
            Some(None) => self
                .add(&found::devcontainer_key(file), devcontainer::read(file, self.ignore, false)),
            None => {}
        }
    }

    /// What follows `--`.
    pub fn command(&mut self, words: &[String]) {
        let origin = Origin::named("the command after --");
        let words = match words {
            [] => return,
            [line] if line.contains(' ') && !Path::new(line).exists() => {
                self.problems.take(shell::split(line, &origin)).unwrap_or_default()
            }
            _ => words.to_vec(),
        };
        if docker_run::is_one(&words) {
            self.add("docker-run", docker_run::read(&words, &origin, self.ignore));
        } else if let Some(program) = words.first() {
            let table = json!({ "backend": "command", "command": words });
            self.add_table(&source::stem(program.as_ref()), &Node::from_json(table, origin));
        }
    }

    fn key(&self, name: &str) -> String {
        found::key(name, &self.drafts.iter().map(|draft| draft.key.as_str()).collect::<Vec<_>>())
    }

    fn add(&mut self, name: &str, builder: Result<PostureBuilder, Problem>) {
        let Some(builder) = self.problems.take(builder) else { return };
        let (key, origin, mut ignored) =
            (self.key(name), builder.origin.clone(), Problems::default());
        let is_wanted = selector::allows(self.wanted, &key);
        let posture = builder.finish(if is_wanted { self.problems } else { &mut ignored });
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
    let is_object = |document: &serde_json::Value| document["apiVersion"].is_string();
    yaml::documents(&source).ok()?.iter().any(is_object).then_some(Origin { source, span: 0..0 })
}
