//! Targets that have no target file: the user's own files, or a command, named on the command line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::json;

use super::discovery::Named;
use super::document::{Node, shell};
use super::draft::Draft;
use super::import::builder::PostureBuilder;
use super::import::found::{self, Found, Kind};
use super::import::from::Imports;
use super::import::request::{self, Part, Request};
use super::import::rows::{self, ImportedRow};
use super::import::{agent, docker_run, mcp};
use super::problem::{Problem, Problems};
use super::{manifest, source};
use crate::model::config::Imported;
use crate::model::origin::Origin;
use crate::model::selector;

pub fn is_importable(path: &Path) -> bool {
    source::has_extension(path, &["yaml", "yml", "json", "jsonc"])
        || agent::owner_of(path).is_some()
}

pub struct Reader<'a> {
    pub ignore: &'a [String],
    /// What `--targets` picks. A service that it leaves out need not be one that can be imported.
    pub wanted: Option<&'a [String]>,
    pub problems: &'a mut Problems,
    pub drafts: Vec<Draft>,
}

/// The files that one importer reads together, and what came of them.
struct Read {
    found: Found,
    request: Request,
    outcome: Result<Vec<Part>, Problem>,
}

impl Reader<'_> {
    pub fn files(&mut self, named: &Named) {
        let mut all = Vec::new();
        for file in &named.importable {
            all.extend(self.problems.take(identify(file)));
        }
        all.extend(named.found.iter().cloned());
        // The order of the rows, and so which of two namesakes gets a number, is released.
        all.sort_by_key(|found| match found.kind {
            _ if found.is_below => 3,
            Kind::Compose => 2,
            Kind::Agent(_) => 1,
            Kind::Devcontainer | Kind::Manifest | Kind::Mcp => 0,
        });
        let all = self.read(all);
        // Only their folders tell such sandboxes apart.
        let has_namesakes = has_namesakes(&all);
        let mut many = Vec::new();
        for read in all {
            if read.found.is_below || has_namesakes {
                many.extend(read.into_rows());
            } else {
                self.add_file(read);
            }
        }
        let origin = Origin::named("the command line");
        for folder in &named.unlisted {
            let part = only_listed("not searched, since it cannot be listed".into(), &origin);
            many.push(ImportedRow::of(&place_of(folder), part));
        }
        if !many.is_empty() {
            self.drafts.push(Draft::of_import(String::new(), Imports::Rows(many), origin));
        }
    }

    /// An agent's files are its layers, and Compose files of one folder are one project, as with
    /// `-f` for each.
    fn read(&self, all: Vec<Found>) -> Vec<Read> {
        let mut together: IndexMap<_, Vec<Found>> = IndexMap::new();
        for found in all {
            let place = match &found.kind {
                Kind::Agent(_) if found.is_started => PathBuf::new(),
                Kind::Compose => found.folder.clone(),
                _ => found.file.clone(),
            };
            together.entry((found.kind.clone(), place)).or_default().push(found);
        }
        let origin = Origin::named("the command line");
        let request_for = |group: &[Found]| Request {
            importer: group[0].kind.importer(),
            files: group.iter().map(|found| found.file.clone()).collect(),
            ignore: self.ignore.to_vec(),
            origin: origin.clone(),
        };
        let (started, listed): (Vec<_>, Vec<_>) =
            together.into_values().partition(|group| group[0].is_started);
        let requests = Vec::from_iter(started.iter().map(|group| request_for(group)));
        let mut all = Vec::new();
        for (group, outcome) in started.iter().zip(request::read_all(&requests)) {
            all.push(Read { found: group[0].clone(), request: request_for(group), outcome });
        }
        for group in listed {
            let file = source::shown(&group[0].file);
            let why = format!("not started: `matrix run {file}` measures it");
            let outcome = Ok(vec![only_listed(why, &origin)]);
            all.push(Read { found: group[0].clone(), request: request_for(&group), outcome });
        }
        all
    }

    fn add_file(&mut self, read: Read) {
        let Some(parts) = self.problems.take(read.outcome) else { return };
        let is_one_of_many =
            parts.len() > 1 || read.found.file == Path::new(source::STANDARD_INPUT);
        for part in parts {
            let key = match read.found.kind {
                Kind::Manifest if is_one_of_many => self.unused(&rows::name(&[&part.name])),
                _ => self.key(&read.found.name_of(&part)),
            };
            self.add(key, part);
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
            let Some(builder) = self.problems.take(builder) else { return };
            self.add(self.key("docker-run"), Part::of("", builder));
        } else if let Some(program) = words.first().map(Node::plain) {
            let command: Vec<_> = words.iter().map(Node::plain).collect();
            let table = json!({ "backend": "command", "command": command });
            let table = Node::from_json(&table, &origin);
            let key = self.key(&source::stem(program.as_ref()));
            self.drafts.push(Draft::read(&key, &table, Vec::new(), self.problems));
        }
    }

    fn key(&self, name: &str) -> String {
        self.unused(&found::plain(name))
    }

    fn unused(&self, key: &str) -> String {
        found::unused(key, &Vec::from_iter(self.drafts.iter().map(|draft| draft.key.as_str())))
    }

    fn add(&mut self, key: String, part: Part) {
        if selector::allows_target(self.wanted, &key) {
            self.problems.0.extend(part.problems.0);
        }
        self.drafts.push(Draft::of_import(key, Imports::One(part.posture), part.origin));
    }
}

impl Read {
    fn into_rows(mut self) -> Vec<ImportedRow> {
        let mut place = place_of(&self.found.folder);
        // A folder may have several files of these kinds, and their sandboxes the same names.
        if matches!(self.found.kind, Kind::Manifest | Kind::Mcp) || self.outcome.is_err() {
            place = place_of(&self.found.file);
        }
        for part in self.outcome.iter_mut().flatten().filter(|part| part.name.is_empty()) {
            part.name = self.found.name_of(part);
        }
        rows::of_file(&self.request, &place, self.outcome)
    }
}

/// Whether files of different folders have sandboxes of one name.
fn has_namesakes(all: &[Read]) -> bool {
    let mut names = HashSet::new();
    let mut places = HashSet::new();
    for read in all.iter().filter(|read| !read.found.is_below) {
        for part in read.outcome.iter().flatten() {
            let name = read.found.name_of(part);
            if places.insert((&read.found.folder, name.clone())) && !names.insert(name) {
                return true;
            }
        }
    }
    false
}

/// A file that was named is of the kind that its content shows.
fn identify(file: &Path) -> Result<Found, Problem> {
    let kind = if let Some(name) = agent::owner_of(file) {
        Kind::Agent(name)
    } else if source::has_extension(file, &["json", "jsonc"]) {
        if mcp::Servers::read(file)?.is_some() { Kind::Mcp } else { Kind::Devcontainer }
    } else if file == Path::new(source::STANDARD_INPUT) || manifest::has_objects(file) {
        Kind::Manifest
    } else {
        Kind::Compose
    };
    Ok(Found::named(file, kind))
}

fn place_of(path: &Path) -> String {
    source::shown(path).trim_start_matches('/').into()
}

/// For what was come across in a folder, and is not measured.
fn only_listed(why: String, origin: &Origin) -> Part {
    let mut builder = PostureBuilder::new(Imported::DockerRun, &origin.folder(), origin, &[]);
    builder.unmeasured = Some(why);
    Part::of("", builder)
}
