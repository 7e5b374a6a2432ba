//! Files to the model: parse, merge, validate. Nothing is started here.

mod attempts;
mod built_in;
mod container;
mod expectations;
pub mod import;
mod manifest;
pub mod node;
pub mod pages;
mod paths;
pub mod posture;
pub mod problem;
mod references;
pub mod results;
pub mod settings;
pub mod source;
mod targets;
mod values;
pub mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::attempt::Attempt;
use crate::model::origin::Origin;
use crate::model::project::Project;
use crate::model::target::Target;
use node::{Fields, Node};
use problem::{Problem, Problems};
use targets::{Catalog, Draft};

pub const PROJECT_FILE: &str = "matrix.toml";

#[derive(Default)]
pub struct Request {
    /// The files named on the command line.
    pub files: Vec<PathBuf>,
    /// What follows `--`: a `docker run` command, or a wrapper.
    pub command: Vec<String>,
    /// Options of those files, or of that command, to measure without.
    pub ignore: Vec<String>,
    pub flags: settings::Flags,
}

pub fn project(request: &Request) -> Result<Project, Problems> {
    let mut problems = Problems::default();
    let files: Vec<_> = request.files.iter().map(|path| source::absolute(path)).collect();
    let root = find_root(&files);
    let project_file =
        root.as_ref().map(|root| root.join(PROJECT_FILE)).filter(|path| path.exists());
    let document = project_file.and_then(|path| parse(&path, &mut problems));
    let [settings_table, in_place, page_tables] =
        document.as_ref().map(|document| sections(document, &mut problems)).unwrap_or_default();
    let settings = settings::read(settings_table, &request.flags, &mut problems);
    let attempts = read_attempts(root.as_deref(), &mut problems);

    let built_in: Vec<_> = built_in::targets()
        .filter_map(|(key, file)| {
            problems
                .take(Node::parse(&file))
                .map(|node| Draft::read(&key, &node, Vec::new(), &mut problems))
        })
        .collect();
    let (own, named) = read_drafts(root.as_deref(), in_place, &files, &mut problems);
    let mut direct = import::direct::Reader {
        ignore: &request.ignore,
        wanted: settings.targets.as_deref(),
        problems: &mut problems,
        drafts: Vec::new(),
    };
    direct.files(&named.importable);
    direct.command(&request.command);
    let (direct, names_nothing) = (direct.drafts, files.is_empty() && request.command.is_empty());
    let catalog = Catalog::new(own.iter().chain(&named.outside), &built_in);
    let mut resolve = |drafts: &mut dyn Iterator<Item = &Draft>| {
        let mut targets: Vec<_> =
            drafts.filter_map(|draft| problems.take(catalog.targets(draft))).flatten().collect();
        targets.sort_by_key(|target| target.config.order.unwrap_or(1000));
        targets
    };
    let built_in_targets = resolve(&mut built_in.iter());
    let all = if own.is_empty() && names_nothing {
        built_in_targets.clone()
    } else {
        resolve(&mut own.iter())
    };
    let outside = resolve(&mut named.outside.iter().chain(&direct));
    for target in all.iter().chain(&outside) {
        posture::check(target, &mut problems);
        references::check_target(target, &attempts, &mut problems);
    }
    targets::check_unique(&all, &mut problems);
    let project_keys: Vec<_> = all.iter().map(|target| target.key.clone()).collect();
    let (mut targets, left_out): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|target| names_nothing || named.covers(target));
    targets.extend(outside);
    targets::check_unique(&targets, &mut problems);

    let mut templates = pages::templates(root.as_deref(), &mut problems);
    let mut pages = Vec::new();
    for node in page_tables.map_or(&[][..], Node::items) {
        let Some(page) = problems.take(pages::read(node, &mut templates)) else { continue };
        references::check_attempts(
            page.attempts.as_deref().unwrap_or_default(),
            &node.origin,
            &attempts,
            &mut problems,
        );
        let known = project_keys
            .iter()
            .chain(built_in_targets.iter().map(|target| &target.key).filter(|_| own.is_empty()));
        references::check_targets(
            page.targets.as_deref().unwrap_or_default(),
            &node.origin,
            &known.map(String::as_str).collect::<Vec<_>>(),
            &mut problems,
        );
        pages.push(page);
    }
    let keys: Vec<_> = targets.iter().map(|target| target.key.as_str()).collect();
    references::check_targets(
        settings.targets.as_deref().unwrap_or_default(),
        &Origin::named("--targets"),
        &keys,
        &mut problems,
    );
    references::check_attempts(
        settings.attempts.as_deref().unwrap_or_default(),
        &Origin::named("--attempts"),
        &attempts,
        &mut problems,
    );
    references::check_attempts(
        &settings.opt_in,
        &Origin::named("--opt-in"),
        &attempts,
        &mut problems,
    );
    problems.or(Project {
        root: root.unwrap_or_else(|| source::absolute(".".as_ref())),
        settings,
        targets: targets.into_iter().map(Arc::new).collect(),
        left_out: left_out.into_iter().map(|target| target.key).collect(),
        built_in_targets: built_in_targets.into_iter().map(Arc::new).collect(),
        attempts,
        templates,
        pages,
    })
}

fn parse(path: &Path, problems: &mut Problems) -> Option<Node> {
    problems.take(source::read(path).and_then(|file| Node::parse(&file)))
}

fn sections<'a>(document: &'a Node, problems: &mut Problems) -> [Option<&'a Node>; 3] {
    let mut fields = Fields::new(document, problems);
    let sections = ["settings", "targets", "pages"].map(|name| fields.node(name));
    fields.finish();
    sections
}

fn is_project_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == PROJECT_FILE)
}

/// The folder of the matrix.toml that was named, or else of the nearest one at or above the working
/// directory. Failing that, a working directory with targets or attempts in it is a project too.
fn find_root(files: &[PathBuf]) -> Option<PathBuf> {
    let here = source::absolute(".".as_ref());
    let named = files.iter().find(|path| is_project_file(path)).and_then(|path| path.parent());
    // A target file in another project's targets/ belongs to that project.
    let beside = files
        .first()
        .and_then(|path| path.parent())
        .filter(|folder| folder.ends_with("targets"))
        .and_then(Path::parent);
    let has_toml = |name: &str| {
        source::files_in(&here.join(name))
            .is_ok_and(|paths| paths.iter().any(|path| source::is_toml(path)))
    };
    let found = named.or_else(|| {
        beside
            .into_iter()
            .chain(here.ancestors())
            .find(|folder| folder.join(PROJECT_FILE).is_file())
    });
    found
        .map(Path::to_owned)
        .or_else(|| (has_toml("targets") || has_toml("attempts")).then(|| here.clone()))
}

fn toml_files(root: Option<&Path>, folder: &str, problems: &mut Problems) -> Vec<PathBuf> {
    let mut paths = root
        .and_then(|root| problems.take(source::files_in(&root.join(folder))))
        .unwrap_or_default();
    paths.retain(|path| source::is_toml(path));
    paths
}

fn read_attempts(root: Option<&Path>, problems: &mut Problems) -> Vec<Arc<Attempt>> {
    let mut sources: IndexMap<_, _> = built_in::attempts().collect();
    for path in toml_files(root, "attempts", problems) {
        sources.extend(problems.take(source::read(&path)).map(|file| (source::stem(&path), file)));
    }
    let mut attempts: Vec<_> = sources
        .iter()
        .filter_map(|(id, file)| {
            problems
                .take(Node::parse(file))
                .map(|node| attempts::read(id, &node, file.path.is_none(), problems))
        })
        .collect();
    attempts.sort_by(|one, other| (one.order, &one.id).cmp(&(other.order, &other.id)));
    attempts.into_iter().map(Arc::new).collect()
}

/// What the files on the command line come to.
struct Named {
    files: Vec<PathBuf>,
    /// They stand for the whole project: matrix.toml itself, or every file in targets/.
    everything: bool,
    /// Those that are not the project's own.
    outside: Vec<Draft>,
    /// Compose files, dev containers and manifests.
    importable: Vec<PathBuf>,
}

impl Named {
    fn covers(&self, target: &Target) -> bool {
        self.everything
            || target.origin.source.path.as_ref().is_some_and(|path| self.files.contains(path))
    }
}

/// What a folder on the command line stands for: its own configuration, or else its target files.
fn files_of(folder: &Path, problems: &mut Problems) -> Vec<PathBuf> {
    let own: Vec<_> = import::found::compose_file(folder)
        .into_iter()
        .chain(import::found::devcontainers(folder))
        .collect();
    let is_project = folder.join(PROJECT_FILE).is_file();
    let files =
        if is_project || own.is_empty() { toml_files(Some(folder), "", problems) } else { own };
    if files.is_empty() {
        problems.add(Problem::new(format!(
            "{} holds no target file, Compose file or dev container",
            folder.display()
        )));
    }
    files
}

fn read_drafts(
    root: Option<&Path>,
    in_place: Option<&Node>,
    files: &[PathBuf],
    problems: &mut Problems,
) -> (Vec<Draft>, Named) {
    let from_file = |path: &PathBuf, problems: &mut Problems| {
        parse(path, problems)
            .map(|node| Draft::read(&source::stem(path), &node, Vec::new(), problems))
    };
    let own_files = toml_files(root, "targets", problems);
    let mut own: Vec<_> = own_files.iter().filter_map(|path| from_file(path, problems)).collect();
    for entry in in_place.and_then(|node| problems.take(node.entries())).unwrap_or_default() {
        own.push(Draft::read(
            &entry.key,
            &entry.node,
            vec!["targets".into(), entry.key.clone()],
            problems,
        ));
    }
    let mut named = indexmap::IndexSet::new();
    for path in files {
        named.extend(if path.is_dir() { files_of(path, problems) } else { vec![path.clone()] });
    }
    let (mut outside, mut importable) = (Vec::new(), Vec::new());
    for path in named.iter().filter(|path| !own_files.contains(path)) {
        if !path.exists() {
            problems.add(Problem::new(format!("there is no file {}", source::shown(path))));
        } else if import::direct::is_importable(path) {
            importable.push(path.clone());
        } else if !is_project_file(path) {
            outside.extend(from_file(path, problems));
        }
    }
    let everything = named.iter().any(|path| is_project_file(path))
        || !own_files.is_empty() && own_files.iter().all(|path| named.contains(path));
    (own, Named { files: named.into_iter().collect(), everything, outside, importable })
}
