//! Loads everything that one command line stands for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::catalog::{self, Catalog, check_unique};
use super::discovery::{self, Named, PROJECT_FILE};
use super::document::{Fields, Node, toml};
use super::draft::Draft;
use super::problem::Problems;
use super::{
    attempts, baseline, built_in, direct, manifest, pages, posture, references, settings, source,
    uncovered,
};
use crate::model::attempt::Attempt;
use crate::model::lock::LOCK_FILE;
use crate::model::origin::Origin;
use crate::model::project::{Own, Project};
use crate::model::selector::{self, AGENT_RULES_TAG, AGENT_TAG, EXTENDED, any_picks};
use crate::model::settings::Settings;
use crate::model::target::{Target, Within};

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

/// The parts of matrix.toml.
#[derive(Default)]
struct Sections {
    settings: Option<Node>,
    targets: Option<Node>,
    pages: Vec<Node>,
}

/// The targets, by where they come from.
struct Targets {
    built_in: Vec<Target>,
    /// The project's. If it has none and nothing is named, the built-in ones take their place.
    usual: Vec<Target>,
    has_own: bool,
    /// From the command line.
    outside: Vec<Target>,
    named: Named,
}

impl Request {
    fn names_nothing(&self) -> bool {
        self.files.is_empty() && self.command.is_empty()
    }
}

pub fn project(request: &Request) -> Result<Project, Problems> {
    let mut problems = Problems::default();
    let mut files = request.files.clone();
    for path in files.iter_mut().filter(|path| *path != Path::new(source::STANDARD_INPUT)) {
        *path = source::absolute(path);
    }
    let root = discovery::find_root(&files);
    let sections = root.as_ref().map(|it| Sections::read(it, &mut problems)).unwrap_or_default();
    let settings = settings::read(sections.settings.as_ref(), &request.flags, &mut problems);
    let attempts = read_attempts(root.as_deref(), &settings, &mut problems);
    let loader =
        Loader { request, root: root.as_deref(), sections: &sections, settings: &settings };
    let mut found = loader.targets(&files, &mut problems);
    leave_neighbours_to_their_targets(&mut found.usual);
    baseline::link(found.usual.iter_mut().chain(&mut found.outside).collect(), &mut problems);
    for target in found.usual.iter_mut().chain(&mut found.outside) {
        check(target, &settings, &mut problems);
        references::check_target(target, &attempts, &mut problems);
    }
    check_unique(&found.usual, &mut problems);

    let own = Own {
        exists: root.is_some(),
        targets: if found.has_own { keys_of(&found.usual) } else { Vec::new() },
        unreadable: keys_of(found.usual.iter().filter(|target| target.unreadable().is_some())),
        held_rows: keys_of(found.usual.iter().filter(|target| target.within.is_some())),
        policies: found.usual.iter().filter_map(policy_of).collect(),
        chosen_targets: sections.chosen("targets"),
        chosen_attempts: sections.chosen("attempts"),
        has_lock: sections.setting("lock").is_some_and(|node| node.flag().unwrap_or(false)),
        uncovered: root
            .as_deref()
            .filter(|_| found.has_own)
            .map(uncovered::files)
            .unwrap_or_default(),
    };
    let is_named = |target: &Target| request.names_nothing() || found.named.covers(target);
    let named = found.usual.iter().filter(|target| is_named(target)).chain(&found.outside);
    let baselines: HashSet<_> = named.filter_map(|target| target.baseline().cloned()).collect();
    let is_covered = |target: &Target| is_named(target) || baselines.contains(&target.key);
    let (mut targets, left_out): (Vec<_>, Vec<_>) = found.usual.into_iter().partition(is_covered);
    targets.extend(found.outside);
    check_unique(&targets, &mut problems);

    let mut project = Project {
        own,
        templates: pages::templates(root.as_deref(), &mut problems),
        root: root.unwrap_or_else(|| source::absolute(".".as_ref())),
        settings,
        targets: targets.into_iter().map(Arc::new).collect(),
        left_out: keys_of(&left_out),
        built_in_targets: found.built_in.into_iter().map(Arc::new).collect(),
        attempts,
        pages: Vec::new(),
    };
    add_pages(&mut project, &sections, &mut problems);
    check_selection(&project, &mut problems);
    problems.or(project)
}

/// What is wrong in the file of one row among many fails that row alone.
fn check(target: &mut Target, settings: &Settings, problems: &mut Problems) {
    if target.unreadable().is_some() {
        return;
    }
    let mut found = Problems::default();
    posture::check(target, &mut found);
    if !settings.image_replaces {
        found.take(manifest::check_image(target));
    }
    for problem in found.0 {
        let file = problem.origin.as_ref().map(|origin| &origin.source.path);
        if target.member.is_some() && file != Some(&target.origin.source.path) {
            catalog::fail(target, &problem);
        } else {
            problems.add(problem);
        }
    }
}

fn policy_of(target: &Target) -> Option<(String, Within)> {
    Some((target.written_as.clone(), target.within.clone()?))
}

/// The target of one file that extends no other, outside any project.
pub fn lone_target(file: &Path) -> Result<Target, Problems> {
    let mut problems = Problems::default();
    let draft = discovery::read_draft(file, &mut problems);
    let mut targets = Catalog::new(&draft, &[]).targets(&draft, &mut problems);
    targets.iter().for_each(|target| posture::check(target, &mut problems));
    problems.or(()).map(|()| targets.remove(0))
}

/// A service with a target of its own has its own part of the lock, which says more.
fn leave_neighbours_to_their_targets(targets: &mut [Target]) {
    let mut measured = HashSet::new();
    for import in targets.iter().filter_map(|target| target.posture.imported()) {
        for (name, _) in import.defined.iter().filter(|(_, is_measured)| **is_measured) {
            measured.insert((name.clone(), import.defined_at[name].source.name.clone()));
        }
    }
    for target in targets {
        let import = target.posture.import.clone();
        target.posture.ledger_mut().facts.retain(|fact| {
            let Some(name) = fact.neighbour.clone() else { return true };
            let defined_at = import.as_ref().and_then(|it| it.value.defined_at.get(&name));
            let file = defined_at.unwrap_or(&fact.origin).source.name.clone();
            !measured.contains(&(name, file))
        });
    }
}

fn keys_of<'a>(targets: impl IntoIterator<Item = &'a Target>) -> Vec<String> {
    targets.into_iter().map(|target| target.key.clone()).collect()
}

impl Sections {
    fn read(root: &Path, problems: &mut Problems) -> Self {
        source::note_input(&root.join(LOCK_FILE));
        let path = root.join(PROJECT_FILE);
        if !path.exists() {
            return Self::default();
        }
        let Some(document) = discovery::parse(&path, problems) else { return Self::default() };
        let mut fields = Fields::new(&document, problems);
        let sections = Self {
            settings: fields.node("settings").cloned(),
            targets: fields.node("targets").cloned(),
            pages: fields.items("pages").to_vec(),
        };
        fields.finish();
        sections
    }

    /// As `[settings]` itself has it, whatever flags and variables say.
    fn setting(&self, key: &str) -> Option<&Node> {
        self.settings.as_ref()?.field(key)
    }

    fn chosen(&self, key: &str) -> Option<Vec<String>> {
        self.setting(key)?.names().ok()
    }
}

struct Loader<'a> {
    request: &'a Request,
    root: Option<&'a Path>,
    sections: &'a Sections,
    settings: &'a Settings,
}

impl Loader<'_> {
    /// `files` are those of the request, made absolute.
    fn targets(&self, files: &[PathBuf], problems: &mut Problems) -> Targets {
        let built_in_drafts = built_in_drafts(problems);
        let own_files = files_of(self.root, "targets", problems);
        let own = self.own_drafts(&own_files, problems);
        let named = Named::read(files, &own_files, problems);
        let direct = self.direct_drafts(&named, problems);

        let catalog = Catalog::new(own.iter().chain(&named.outside), &built_in_drafts);
        let built_in = catalog.targets(&built_in_drafts, problems);
        let usual = match own.is_empty() && self.request.names_nothing() {
            true => built_in.clone(),
            false => catalog.targets(&own, problems),
        };
        let outside = catalog.targets(named.outside.iter().chain(&direct), problems);
        Targets { built_in, usual, has_own: !own.is_empty(), outside, named }
    }

    fn own_drafts(&self, files: &[PathBuf], problems: &mut Problems) -> Vec<Draft> {
        let mut drafts = Vec::new();
        for path in files {
            drafts.extend(discovery::read_draft(path, problems));
        }
        let Some(tables) = &self.sections.targets else { return drafts };
        for entry in problems.take(tables.entries()).unwrap_or_default() {
            let table = vec!["targets".into(), entry.key.clone()];
            drafts.push(Draft::read(&entry.key, &entry.node, table, problems));
        }
        drafts
    }

    fn direct_drafts(&self, named: &Named, problems: &mut Problems) -> Vec<Draft> {
        let mut reader = direct::Reader {
            ignore: &self.request.ignore,
            wanted: self.settings.targets.as_deref(),
            problems,
            drafts: Vec::new(),
        };
        reader.files(named);
        reader.command(&self.request.command);
        reader.drafts
    }
}

fn files_of(root: Option<&Path>, folder: &str, problems: &mut Problems) -> Vec<PathBuf> {
    root.map(|root| discovery::toml_files(&root.join(folder), problems)).unwrap_or_default()
}

fn built_in_drafts(problems: &mut Problems) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (key, file) in built_in::targets() {
        if let Some(node) = problems.take(toml::parse(&file)) {
            drafts.push(Draft::read(&key, &node, Vec::new(), problems));
        }
    }
    drafts
}

/// A project's own hide the built-in ones.
pub(super) fn read_attempts(
    root: Option<&Path>,
    settings: &Settings,
    problems: &mut Problems,
) -> Vec<Arc<Attempt>> {
    let mut sources: IndexMap<_, _> = built_in::attempts().collect();
    for path in files_of(root, "attempts", problems) {
        if let Some(file) = problems.take(source::read(&path)) {
            sources.insert(source::stem(&path), file);
        }
    }
    let adopted = settings.adopt.as_deref().unwrap_or_default();
    let mut all = Vec::new();
    for (id, file) in sources {
        let Some(node) = problems.take(toml::parse(&file)) else { continue };
        let mut attempt = attempts::read(&id, &node, file.path.is_none(), problems);
        let is_new =
            [EXTENDED, AGENT_TAG, AGENT_RULES_TAG].iter().any(|tag| selector::picks(tag, &attempt));
        attempt.unadopted = attempt.built_in && is_new && !any_picks(adopted, &attempt);
        all.push(attempt);
    }
    all.sort_by(|one, other| (one.order, &one.id).cmp(&(other.order, &other.id)));
    all.into_iter().map(Arc::new).collect()
}

fn add_pages(project: &mut Project, sections: &Sections, problems: &mut Problems) {
    let known: Vec<_> = match project.own.targets.is_empty() {
        true => project.built_in_targets.iter().map(|target| target.key.as_str()).collect(),
        false => project.own.targets.iter().map(String::as_str).collect(),
    };
    for node in &sections.pages {
        let read = pages::read(node, sections.settings.as_ref(), &mut project.templates);
        let Some(page) = problems.take(read) else { continue };
        let names = page.attempts.as_deref().unwrap_or_default();
        references::check_attempts(names, &node.origin, &project.attempts, problems);
        let names = page.targets.as_deref().unwrap_or_default();
        references::check_targets(names, &node.origin, &known, problems);
        project.pages.push(page);
    }
}

pub(super) fn check_selection(project: &Project, problems: &mut Problems) {
    let settings = &project.settings;
    let keys: Vec<_> = project.targets.iter().map(|target| target.key.as_str()).collect();
    let names = settings.targets.as_deref().unwrap_or_default();
    references::check_targets(names, &Origin::named("--targets"), &keys, problems);
    for (flag, names) in [
        ("--attempts", settings.attempts.as_deref().unwrap_or_default()),
        ("--opt-in", &settings.opt_in),
        ("adopt", settings.adopt.as_deref().unwrap_or_default()),
    ] {
        references::check_attempts(names, &Origin::named(flag), &project.attempts, problems);
    }
}
