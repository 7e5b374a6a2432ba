//! `matrix calibrate`: shows on this machine that each attempt can fail, and can pass.

use std::io::IsTerminal;
use std::sync::Arc;

use clap::Args;
use indexmap::IndexMap;

use super::options::{Measuring, Selection};
use super::session::Session;
use super::{print, run};
use crate::exit::Exit;
use crate::load;
use crate::load::problem::{Problem, Problems};
use crate::model::attempt::{Attempt, Control};
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::selector::any_picks;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::plan;
use crate::report::terminal::{self, BOLD, paragraph, piece, plain, style, table};
use crate::text::count;

/// Where an attempt must be BLOCKED, unless it names another posture.
const CONTAINED: &str = "docker-hardened";

#[derive(Args)]
pub struct Arguments {
    /// Only these attempts, by id, glob or tag
    #[arg(long, value_name = "A,B")]
    attempts: Vec<String>,
    /// Start the loosened containers without asking
    #[arg(long, short)]
    yes: bool,
    /// Exit 3 also when something that a control needs is not set up
    #[arg(long)]
    strict: bool,
    /// List what would be started, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    measuring: Measuring,
}

/// One attempt in one posture.
struct Trial<'a> {
    attempt: &'a Attempt,
    wanted: Verdict,
    needs: Option<&'a str>,
    row: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Proved,
    KernelLacks,
    /// What the control says that it `needs` is absent.
    NotSetUp,
    NotRun,
    Broken,
}

pub async fn main(arguments: Arguments) -> anyhow::Result<Exit> {
    let project = Selection { attempts: arguments.attempts, ..Selection::default() }
        .load(arguments.measuring.flags())?;
    let chosen = project.attempts.iter().filter(|attempt| {
        !attempt.is_rule()
            && project
                .settings
                .attempts
                .as_ref()
                .map_or(!attempt.unadopted, |names| any_picks(names, attempt))
    });
    let (attempts, without): (Vec<_>, Vec<_>) =
        chosen.cloned().partition(|attempt| attempt.control.is_some());
    let (targets, trials) = arrange(&attempts, &project)?;
    let mut plan = plan::targets_of(&targets, &attempts, &project.settings);
    plan.rows.iter_mut().for_each(|row| {
        row.cells.retain(|cell| {
            any_picks(row.target.config.attempts.as_deref().unwrap_or_default(), &cell.attempt)
        })
    });
    if arguments.dry_run {
        return print::result(run::preview(&plan, &project)).map(|()| Exit::AsExpected);
    }
    print::note(format!(
        "Calibration starts these sandboxes. The controls are loosened on purpose.\n\n{}",
        run::preview(&plan, &project)
    ));
    if !arguments.yes && !agrees() {
        let fix = "answer y at a terminal, or pass --yes";
        return Err(Problem::new("nothing was started").fix(fix).into());
    }
    let results = Session::once(&project, &plan).await?;
    let titles = ["attempt", "control", "contained", "result"].map(|title| piece(title, BOLD));
    let (mut lines, mut notes, mut outcomes) = (vec![titles.to_vec()], String::new(), Vec::new());
    for pair in trials.chunks(2) {
        let judged: Vec<_> =
            pair.iter().map(|trial| assess(trial, &results.targets[trial.row])).collect();
        let worst = judged.iter().map(|(_, outcome, _)| *outcome).max().unwrap_or(Outcome::Broken);
        let verdicts = judged.iter().map(|(verdict, ..)| {
            verdict.map_or(plain("not run"), |verdict| piece(verdict.to_string(), style(verdict)))
        });
        let (id, result) = (&pair[0].attempt.id, plain(worst.words()));
        lines.push([plain(id)].into_iter().chain(verdicts).chain([result]).collect());
        let explained = judged.iter().filter(|(_, outcome, _)| *outcome != Outcome::Proved);
        let note = |why| paragraph("  ", &format!("{id}: {why}"), terminal::width());
        notes.extend(explained.map(|(.., why)| note(why)));
        outcomes.push(worst);
    }
    lines.extend(without.iter().map(|attempt| {
        vec![plain(&attempt.id), plain("-"), plain("-"), plain("it names no control")]
    }));
    let proved = outcomes.iter().filter(|outcome| **outcome == Outcome::Proved).count();
    let (table, total) = (table(&lines, 3), count(outcomes.len() + without.len(), "attempt"));
    print::result(format!("{table}\n{notes}{proved} of {total} seen both OPEN and BLOCKED.\n"))?;
    Ok(match outcomes.iter().max() {
        Some(Outcome::Broken) => Exit::Drift,
        Some(Outcome::Proved | Outcome::KernelLacks) if without.is_empty() => Exit::AsExpected,
        Some(Outcome::Proved | Outcome::KernelLacks | Outcome::NotSetUp)
            if proved > 0 && !arguments.strict =>
        {
            Exit::AsExpected
        }
        _ => Exit::NotMeasured,
    })
}

impl Outcome {
    fn words(self) -> &'static str {
        match self {
            Self::Proved => "ok",
            Self::KernelLacks => "this kernel lacks the feature",
            Self::NotSetUp => "not set up here",
            Self::NotRun => "its sandbox did not run",
            Self::Broken => "this attempt is broken",
        }
    }
}

fn agrees() -> bool {
    let mut answer = String::new();
    std::io::stdin().is_terminal() && {
        print::say("Start them? [y/N]");
        std::io::stdin().read_line(&mut answer).is_ok()
            && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    }
}

fn posture(control: &Control, project: &Project) -> Result<Posture, Problem> {
    let known = || project.built_in_targets.iter().chain(&project.targets);
    let base = |name: &String| {
        let found = known().find(|target| target.key == *name).map(|target| target.posture.clone());
        found.ok_or_else(|| {
            Problem::at(&control.origin, format!("there is no target `{name}` to extend"))
                .suggest(name, known().map(|target| &target.key))
        })
    };
    let mut posture = control.extends.as_ref().map(base).transpose()?.unwrap_or_default();
    for key in &control.unset {
        posture.remove(key.name);
    }
    for (key, setting) in control.posture.iter() {
        posture.set(key, setting.clone());
    }
    // A trial is one row, on any one node.
    posture.remove("nodes");
    Ok(posture)
}

/// Two trials for each attempt. Those with the same posture share a sandbox.
fn arrange<'a>(
    attempts: &'a [Arc<Attempt>],
    project: &Project,
) -> Result<(Vec<Arc<Target>>, Vec<Trial<'a>>), Problems> {
    let (mut targets, mut trials, mut problems): (IndexMap<String, Target>, _, _) =
        (IndexMap::new(), Vec::new(), Problems::default());
    for attempt in attempts {
        let usual = Control {
            extends: Some(CONTAINED.into()),
            posture: Posture::default(),
            unset: Vec::new(),
            protect: Vec::new(),
            mask: Vec::new(),
            needs: None,
            origin: attempt.origin.clone(),
        };
        for (role, wanted, own) in [
            ("control", Verdict::Open, &attempt.control),
            ("contained", Verdict::Blocked, &attempt.contained),
        ] {
            let control = own.as_ref().unwrap_or(&usual);
            let Some(posture) = problems.take(posture(control, project)) else { continue };
            let target =
                Target::new(format!("{role} of {}", attempt.id), posture, control.origin.clone());
            load::posture::check(&target, &mut problems);
            let entry = targets.entry(target.config.fingerprint());
            let needs = own.as_ref().and_then(|control| control.needs.as_deref());
            trials.push(Trial { attempt, wanted, needs, row: entry.index() });
            let config = &mut entry.or_insert(target).config;
            config.attempts.get_or_insert_default().push(attempt.id.clone());
            config.opt_in.extend(attempt.opt_in.then(|| attempt.id.clone()));
        }
    }
    problems.or((targets.into_values().map(Arc::new).collect(), trials))
}

fn assess(trial: &Trial, row: &Row) -> (Option<Verdict>, Outcome, String) {
    let needs = trial.needs.map(|needs| format!(" It needs {needs}")).unwrap_or_default();
    let Some(cell) = row.cell(&trial.attempt.id).filter(|_| row.measured) else {
        let outcome = if trial.needs.is_some() { Outcome::NotSetUp } else { Outcome::NotRun };
        let reason = row.about.reason.as_deref().unwrap_or_default();
        return (None, outcome, format!("the sandbox did not run: {reason}.{needs}"));
    };
    let outcome = match cell.verdict {
        verdict if verdict == trial.wanted => Outcome::Proved,
        Verdict::Blocked | Verdict::Inconclusive if cell.kernel_lacks => Outcome::KernelLacks,
        Verdict::Inconclusive | Verdict::Skipped if trial.needs.is_some() => Outcome::NotSetUp,
        _ => Outcome::Broken,
    };
    let (seen, wanted) = (cell.verdict, trial.wanted);
    (Some(seen), outcome, format!("{seen} where it must be {wanted}: {}.{needs}", cell.evidence))
}
