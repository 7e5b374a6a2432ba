//! Files to the model: parse, merge, validate. Nothing is started here.

pub mod attempts;
mod built_in;
mod canonical;
mod container;
mod direct;
mod discovery;
pub mod document;
mod expectations;
pub mod import;
pub mod lock;
mod manifest;
pub mod pages;
pub mod paths;
pub mod posture;
pub mod problem;
mod references;
pub mod results;
pub mod settings;
pub mod source;
mod targets;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::attempt::Attempt;
use crate::model::lock::LOCK_FILE;
use crate::model::origin::Origin;
use crate::model::project::{Own, Project};
use crate::model::selector::{self, AGENT_TAG, EXTENDED, any_picks};
pub use discovery::PROJECT_FILE;
use discovery::{find_root, parse, read_drafts, toml_files};
use document::{Fields, Node};
use problem::Problems;
use targets::{Catalog, Draft};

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
    root.iter().for_each(|root| source::note_input(&root.join(LOCK_FILE)));
    let project_file =
        root.as_ref().map(|root| root.join(PROJECT_FILE)).filter(|path| path.exists());
    let document = project_file.and_then(|path| parse(&path, &mut problems));
    let [settings_table, in_place, page_tables] =
        document.as_ref().map(|document| sections(document, &mut problems)).unwrap_or_default();
    let settings = settings::read(settings_table, &request.flags, &mut problems);
    let attempts = read_attempts(
        root.as_deref(),
        settings.adopt.as_deref().unwrap_or_default(),
        &mut problems,
    );

    let built_in: Vec<_> = built_in::targets()
        .filter_map(|(key, file)| {
            problems
                .take(Node::parse(&file))
                .map(|node| Draft::read(&key, &node, Vec::new(), &mut problems))
        })
        .collect();
    let (own, named) = read_drafts(root.as_deref(), in_place, &files, &mut problems);
    let mut direct = direct::Reader {
        ignore: &request.ignore,
        wanted: settings.targets.as_deref(),
        problems: &mut problems,
        drafts: Vec::new(),
    };
    direct.files(&named.importable);
    direct.unnamed_agents(&named.agents);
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
        if !settings.image_replaces {
            problems.take(manifest::check_image(target));
        }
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
        let Some(page) = problems.take(pages::read(node, settings_table, &mut templates)) else {
            continue;
        };
        let names = page.attempts.as_deref().unwrap_or_default();
        references::check_attempts(names, &node.origin, &attempts, &mut problems);
        let built_in = built_in_targets.iter().map(|target| &target.key).filter(|_| own.is_empty());
        let known: Vec<_> = project_keys.iter().chain(built_in).map(String::as_str).collect();
        let names = page.targets.as_deref().unwrap_or_default();
        references::check_targets(names, &node.origin, &known, &mut problems);
        pages.push(page);
    }
    let keys: Vec<_> = targets.iter().map(|target| target.key.as_str()).collect();
    let names = settings.targets.as_deref().unwrap_or_default();
    references::check_targets(names, &Origin::named("--targets"), &keys, &mut problems);
    let selected = settings.attempts.as_deref().unwrap_or_default();
    let adopted = settings.adopt.as_deref().unwrap_or_default();
    for (flag, names) in
        [("--attempts", selected), ("--opt-in", &settings.opt_in), ("adopt", adopted)]
    {
        references::check_attempts(names, &Origin::named(flag), &attempts, &mut problems);
    }
    let chosen = |key| settings_table?.field(key)?.names().ok();
    problems.or(Project {
        own: Own {
            exists: root.is_some(),
            targets: if own.is_empty() { Vec::new() } else { project_keys },
            chosen_targets: chosen("targets"),
            chosen_attempts: chosen("attempts"),
        },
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

fn sections<'a>(document: &'a Node, problems: &mut Problems) -> [Option<&'a Node>; 3] {
    let mut fields = Fields::new(document, problems);
    let sections = ["settings", "targets", "pages"].map(|name| fields.node(name));
    fields.finish();
    sections
}

fn read_attempts(
    root: Option<&Path>,
    adopted: &[String],
    problems: &mut Problems,
) -> Vec<Arc<Attempt>> {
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
    for attempt in attempts.iter_mut().filter(|attempt| attempt.built_in) {
        let is_new = [EXTENDED, AGENT_TAG].iter().any(|tag| selector::picks(tag, attempt));
        attempt.unadopted = is_new && !any_picks(adopted, attempt);
    }
    attempts.sort_by(|one, other| (one.order, &one.id).cmp(&(other.order, &other.id)));
    attempts.into_iter().map(Arc::new).collect()
}
