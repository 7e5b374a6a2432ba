//! Works out what `accept` writes: verdicts for the targets' files, and a new matrix.lock.

mod cells;
mod edit;
mod shared;
mod summary;
mod unproved;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::exit::Exit;
use crate::judge::{self, drift};
use crate::load::problem::Problem;
use crate::load::{PROJECT_FILE, source};
use crate::model::lock::{LOCK_FILE, Lock};
use crate::model::project::Project;
use crate::model::results::{Change, Results};
use crate::model::target::Target;
use crate::model::verdict::Acceptance;
use crate::plan::Plan;
use crate::report;
use crate::session::today;
use crate::text::{count, printable};
use cells::{Record, Records};

const RENEW: &str = "Renew it with --reason and --expires.";
const EXCEPT: &str = "An exception takes a --reason.";

/// What is to be accepted.
pub struct Run<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan,
    pub results: &'a Results,
    /// As it was before.
    pub lock: Option<&'a Lock>,
}

/// A surprise that is not accepted.
pub struct Refusal {
    pub text: String,
    exit: Exit,
}

pub struct Outcome {
    pub refusals: Vec<Refusal>,
    /// Each with its new text. None has been written yet.
    pub files: Vec<(PathBuf, String)>,
    pub summary: String,
    pub warnings: Vec<String>,
    pub exit: Exit,
}

#[derive(Default)]
struct LockUpdate {
    /// None if no target of the project's was measured.
    new: Option<Lock>,
    /// None if the file stays as it is.
    text: Option<String>,
    /// How the run differed from the old lock, and does not from the new.
    accepted: Vec<Change>,
    refusals: Vec<Refusal>,
}

fn file_of(target: &Target) -> Option<&Path> {
    target.origin.source.path.as_deref().filter(|path| source::is_toml(path))
}

pub fn check_target_files(plan: &Plan) -> Result<(), Problem> {
    let Some(row) = plan.rows.iter().find(|row| file_of(&row.target).is_none()) else {
        return Ok(());
    };
    let fix = "give it a table in matrix.toml or a file in targets/, \
               with `extends` or `from`, as `matrix init` does, and accept that";
    Err(Problem::new(format!("`{}` has no target file to write to", row.target.key)).fix(fix))
}

/// `why` is the reason for the holes and widenings.
pub fn prepare(run: &Run, why: Option<&Acceptance>) -> anyhow::Result<Outcome> {
    let mut results = run.results.clone();
    judge::lock::within::expect(run.project, &mut results);
    let lock = update_lock(&Run { results: &results, ..*run }, why);
    if let Some(new) = &lock.new {
        judge::lock::tolerate(new, run.project, &mut results);
    }
    let run = &Run { results: &results, ..*run };
    let mut refusals = Vec::new();
    let mut records = cells::acceptable(run, why.is_some(), &mut refusals);
    refusals.extend(lock.refusals);
    let widenings = lock.accepted.iter().filter(|change| change.wider).count();
    // With nothing new to give it to, a reason is for the holes that `accept` has warned of.
    if why.is_some() && records.is_empty() && widenings == 0 {
        records = cells::unexplained(run);
    }

    let warnings = warnings(run, &records, why.is_some());
    let records = shared::fold(run, records);
    let mut summary = summary::render(run.results, &records, &lock.accepted);
    let mut files = Vec::new();
    let project_file = run.project.root.join(PROJECT_FILE);
    let is_lock_unnoted = lock.new.is_some() && !run.project.own.has_lock;
    let mut to_edit = by_file(&records);
    if is_lock_unnoted {
        to_edit.entry(&project_file).or_default();
    }
    for (path, records) in to_edit {
        let edited = edit::of_file(path, &records, why, is_lock_unnoted && path == project_file)?;
        summary.extend(edited.diff.lines().map(|line| printable(line) + "\n"));
        files.push((path.to_owned(), edited.text));
    }
    if let Some(text) = lock.text {
        summary += &format!("Wrote {LOCK_FILE}. Commit it.\n");
        files.insert(0, (run.project.root.join(LOCK_FILE), text));
    }
    summary += &format!("Accepted {}.\n", count(records.len() + widenings, "change"));

    if drift::measured_nothing(run.results) {
        let text = "No target was measured, so there is nothing to accept.".into();
        refusals.push(Refusal { text, exit: Exit::NotMeasured });
    }
    let exit = refusals.iter().map(|refusal| refusal.exit).fold(Exit::AsExpected, Exit::worst);
    Ok(Outcome { refusals, files, summary, warnings, exit })
}

fn update_lock(run: &Run, why: Option<&Acceptance>) -> LockUpdate {
    let Run { project, results, .. } = *run;
    let mut measured = results.targets.iter().filter(|row| row.measured);
    if !measured.any(|row| project.own_target(row.target_key()).is_some()) {
        return LockUpdate::default();
    }
    let changes_from = |lock: Option<&Lock>| {
        let mut held = results.clone();
        judge::lock::hold(lock, project, &mut held, today());
        held.changes
    };
    let new = judge::lock::updated(run.lock, project, results, why, today());
    let remaining = changes_from(Some(&new));
    let mut accepted = changes_from(run.lock);
    let still: HashSet<_> = remaining.iter().map(|change| &change.text).collect();
    accepted.retain(|change| !still.contains(&change.text));
    let mut update = LockUpdate { accepted, ..LockUpdate::default() };
    for change in remaining.iter().filter(|change| change.wider) {
        let how = if change.excess.is_some() { EXCEPT } else { RENEW };
        let text = format!("Not accepted: {change}. {how}");
        update.refusals.push(Refusal { text, exit: Exit::Drift });
    }
    let saved = std::fs::read(project.root.join(LOCK_FILE)).unwrap_or_default();
    let text = edit::as_saved(&saved, &report::lock::render(&new));
    if text.as_bytes() != saved {
        update.text = Some(text);
    }
    LockUpdate { new: Some(new), ..update }
}

fn by_file<'a>(records: &'a Records) -> IndexMap<&'a Path, Vec<&'a Record<'a>>> {
    let mut files: IndexMap<_, Vec<_>> = IndexMap::new();
    for record in records.values() {
        if let Some(path) = file_of(record.target) {
            files.entry(path).or_default().push(record);
        }
    }
    files
}

/// For each critical hole that is left with no reason.
fn warnings(run: &Run, records: &Records, has_reason: bool) -> Vec<String> {
    let mut bare = cells::unexplained(run);
    for (place, record) in records {
        if has_reason {
            bare.shift_remove(place);
        } else if summary::is_critical(run.results, &record.cell) {
            bare.insert(*place, record.clone());
        }
    }
    let fix = "Give one with `matrix accept --reason TEXT`.";
    let mut warnings = Vec::new();
    for Record { key, cell, .. } in shared::fold(run, bare).values() {
        let id = &cell.id;
        warnings
            .push(format!("warning: {id} on {key} is a critical hole, and has no reason. {fix}"));
    }
    warnings
}
