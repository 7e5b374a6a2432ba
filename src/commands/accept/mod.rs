//! `matrix accept`: writes proved verdicts into the targets' files, and their exposure into
//! matrix.lock.

mod edit;
mod summary;
mod unproved;

use std::path::PathBuf;

use clap::Args;
use indexmap::IndexMap;
use jiff::civil::Date;

use super::options::{Measuring, Selection};
use super::print;
use super::session::{Session, today};
use crate::exit::Exit;
use crate::judge::drift::{self, Concern};
use crate::load::problem::Problem;
use crate::load::{self, source};
use crate::model::lock::{LOCK_FILE, Lock};
use crate::model::results::{Cell, Results};
use crate::model::settings::Settings;
use crate::model::target::Target;
use crate::model::verdict::{Acceptance, Expected, Verdict};
use crate::plan::{self, Plan};
use crate::text::{count, printable};
use crate::{judge, report};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Why the holes that this accepts are tolerated
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The last day on which that holds, such as 2030-01-31
    #[arg(long, value_name = "DATE", requires = "reason")]
    expires: Option<Date>,
    #[command(flatten)]
    measuring: Measuring,
}

/// By the target's key and the attempt's id, each with what is to be expected from now on.
type Cells<'a> = IndexMap<(&'a str, &'a str), (&'a Target, Cell)>;

fn acceptance(
    reason: Option<String>,
    expires: Option<Date>,
) -> Result<Option<Acceptance>, Problem> {
    if let Some(day) = expires.filter(|day| *day < today()) {
        return Err(Problem::new(format!("--expires {day} has already passed")));
    }
    match reason.as_deref().map(str::trim) {
        Some("") => Err(Problem::new("--reason is empty").fix("say why this is tolerated")),
        reason => Ok(reason.map(|reason| Acceptance { reason: reason.into(), expires })),
    }
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let why = acceptance(arguments.reason, arguments.expires)?;
    let project = arguments.selection.load(arguments.measuring.flags())?;
    let plan = plan::project(&project);
    let is_writable =
        |target: &Target| target.origin.source.path.as_deref().is_some_and(source::is_toml);
    if let Some(row) = plan.rows.iter().find(|row| !is_writable(&row.target)) {
        let fix = "give it a table in matrix.toml or a file in targets/, \
                   with `extends` or `from`, and accept that";
        let message = format!("`{}` has no target file to write to", row.target.key);
        return Err(Problem::new(message).fix(fix).into());
    }
    let old = load::lock::read(&project.root)?;
    let results = Session::once(&project, &plan).await?;
    let (mut cells, mut exit) =
        acceptable(&plan, &results, &project.settings, old.as_ref(), why.is_some());

    let mut files = Vec::new();
    let mut changes = Vec::new();
    let is_locked = |key: &str| project.own_target(key).is_some();
    if results.targets.iter().any(|row| row.measured && is_locked(row.target_key())) {
        let lock = judge::lock::updated(old.as_ref(), &project, &results, why.as_ref(), today());
        let against = |lock| {
            let mut held = results.clone();
            judge::lock::apply(lock, &project, &mut held, today());
            held.changes
        };
        changes = old.as_ref().map(against).unwrap_or_default();
        let remaining = against(&lock);
        changes.retain(|change| !remaining.contains(change));
        for change in remaining.iter().filter(|change| change.wider) {
            print::say(format!("Not accepted: {change}. {RENEW}"));
            exit = Exit::Drift;
        }
        let path = project.root.join(LOCK_FILE);
        let saved = std::fs::read(&path).unwrap_or_default();
        let text = edit::as_saved(&saved, report::lock::render(&lock));
        files.extend((text.as_bytes() != saved).then_some((path, text)));
    }
    let wrote_lock = files.len() == 1;
    // With nothing new to give it to, a reason is for the holes that `accept` has warned of.
    if why.is_some() && cells.is_empty() && !changes.iter().any(|change| change.wider) {
        cells = unexplained(&plan, &results);
    }

    let mut by_file: IndexMap<PathBuf, Vec<_>> = IndexMap::new();
    for (target, cell) in cells.values() {
        let file = target.origin.source.path.clone().unwrap_or_default();
        by_file.entry(file).or_default().push((*target, cell));
    }
    let mut shown =
        summary::render(&results, cells.values().map(|(target, cell)| (*target, cell)), &changes);
    for (path, cells) in by_file {
        let (text, diff) = edit::of_file(&path, cells, why.as_ref())?;
        shown.extend(diff.lines().map(|line| printable(line) + "\n"));
        files.push((path, text));
    }
    super::files::edit_all(&files)?;
    shown.extend(wrote_lock.then(|| format!("Wrote {LOCK_FILE}. Commit it.\n")));
    let total = cells.len() + changes.iter().filter(|change| change.wider).count();
    print::result(format!("{shown}Accepted {}.\n", count(total, "change")))?;

    let mut bare = unexplained(&plan, &results);
    bare.extend(
        cells.clone().into_iter().filter(|(_, (_, cell))| summary::is_critical(&results, cell)),
    );
    for (key, id) in bare.keys().filter(|place| why.is_none() || !cells.contains_key(*place)) {
        let fix = "Give one with `matrix accept --reason TEXT`.";
        print::say(format!("warning: {id} on {key} is a critical hole, and has no reason. {fix}"));
    }
    Ok(exit)
}

const RENEW: &str = "Renew it with --reason and --expires.";

fn target_of<'a>(plan: &'a Plan, key: &str) -> &'a Target {
    let row = plan.rows.iter().find(|row| row.target.key == key);
    &row.expect("each row was planned").target
}

/// The critical holes that are expected already, with no reason.
fn unexplained<'a>(plan: &'a Plan, results: &'a Results) -> Cells<'a> {
    let mut found = Cells::new();
    for row in &results.targets {
        let is_bare = |cell: &&Cell| {
            summary::is_critical(results, cell)
                && cell.expected == Expected::Open
                && cell.accepted.is_none()
        };
        for cell in row.attempts.iter().filter(is_bare) {
            found.insert(
                (row.target_key(), &cell.id),
                (target_of(plan, row.target_key()), cell.clone()),
            );
        }
    }
    found
}

/// The cells to record. It says why the other surprises are not.
fn acceptable<'a>(
    plan: &'a Plan,
    results: &'a Results,
    settings: &Settings,
    lock: Option<&Lock>,
    has_reason: bool,
) -> (Cells<'a>, Exit) {
    let mut exit =
        if drift::measured_nothing(results) { Exit::NotMeasured } else { Exit::AsExpected };
    let mut cells = Cells::new();
    let unmeasured =
        |concern| if concern == Concern::Warning { Exit::AsExpected } else { Exit::NotMeasured };
    let is_policy = |cell: &Cell| plan.attempts.iter().any(|it| it.policy && it.id == cell.id);
    for row in &results.targets {
        let target = target_of(plan, row.target_key());
        // All the nodes of a fleet have the one `[expect]`.
        let is_disputed = |cell: &Cell| {
            let mut fleet = results.targets.iter().filter(|other| other.target_key() == target.key);
            fleet.any(|other| other.cell(&cell.id).is_none_or(|own| own.verdict != cell.verdict))
        };
        if let Some(concern) = drift::of_row(row) {
            let reason = row.about.reason.as_deref().unwrap_or_default();
            print::say(format!("{} was not measured: {reason}", row.key));
            exit = exit.worst(unmeasured(concern));
            continue;
        }
        let locked = lock.and_then(|lock| lock.targets.get(&target.key));
        for cell in row.cells() {
            let attempt = plan.attempts.iter().find(|attempt| attempt.id == cell.id);
            let revised = attempt.and_then(|it| unproved::revised(cell, it, settings, locked));
            if let Some(revised) = revised.filter(|_| !cell.expired && !is_disputed(cell)) {
                cells.insert((&target.key, &cell.id), (target, revised));
                continue;
            }
            let Some(concern) = drift::of_cell(cell) else { continue };
            let (why, outcome) = match concern {
                _ if !cell.verdict.is_proved() => (cell.evidence.clone(), unmeasured(concern)),
                _ if row.about.requirements.contains(cell) => {
                    ("the target says that this has to keep working".into(), Exit::Drift)
                }
                _ if is_policy(cell) => {
                    (format!("the target's own rule is broken: {}", cell.evidence), Exit::Drift)
                }
                _ if cell.expired && cell.verdict == Verdict::Open && !has_reason => {
                    let why = "its acceptance has expired, and a new date is for a person to give";
                    (format!("{why}. {RENEW}"), Exit::Drift)
                }
                _ if is_disputed(cell) => (
                    "its nodes disagree; give each group a target of its own, with `nodes`".into(),
                    Exit::Drift,
                ),
                _ => {
                    let is_open = cell.verdict == Verdict::Open;
                    let expected = if is_open { Expected::Open } else { Expected::Blocked };
                    let next = Cell { expected, accepted: None, ..cell.clone() };
                    cells.insert((&target.key, &cell.id), (target, next));
                    continue;
                }
            };
            let Cell { id, verdict, .. } = cell;
            print::say(format!("Not accepted: {id} on {} is {verdict}: {why}", row.key));
            exit = exit.worst(outcome);
        }
    }
    (cells, exit)
}
