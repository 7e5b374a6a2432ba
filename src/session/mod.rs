//! From a plan to results: run, judge, and note where and on what it was measured.

mod progress;
mod results;
mod signals;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::backend::process::first_line;
use crate::host::outside::Note;
use crate::host::places::Places;
use crate::model::config::SandboxKind;
use crate::model::exposure::Exposure;
use crate::model::project::Project;
use crate::model::results::{Results, Row, Status};
use crate::model::settings::Settings;
use crate::plan::{Plan, RowPlan};
use crate::print;
use crate::run::Runner;
use crate::{causes, judge};
pub use progress::Detail;
use progress::Progress;
use results::Circumstances;

/// Measures the sandbox in which this process runs. It writes nothing, and starts only the probe.
pub async fn inside(settings: &Settings, plan: &Plan) -> anyhow::Result<Results> {
    let watch = signals::Watch::start()?;
    let runner = Runner::inside(settings, watch.interrupt.clone()).await;
    let selectors = settings.attempts.as_deref().unwrap_or_default();
    let judge = |row: &_, seen: &_| judge::inside::row(row, seen, selectors, today());
    let rows = runner.measure(&plan.rows, &|_| {}, judge).await;
    let circumstances = Circumstances { commit: None, notes: runner.notes(), repeat: 1 };
    // This kernel is the sandbox's, and the host may have another.
    Ok(Results {
        kernel: "an unknown kernel".into(),
        ..results::assemble(plan, rows, circumstances)
    })
}

/// Any number of plans, measured against one witness.
pub struct Session {
    runner: Runner,
    root: PathBuf,
    repeat: usize,
    watch: signals::Watch,
}

pub fn today() -> jiff::civil::Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

/// An agent sees the host's paths, so a socket that is not there afterwards went with the agent.
fn note_own_sockets(exposure: &mut Exposure) {
    let is_gone = |socket: &&String| Path::new(socket).try_exists().is_ok_and(|exists| !exists);
    exposure.own_sockets = exposure.sockets.iter().flatten().filter(is_gone).cloned().collect();
}

impl Session {
    pub async fn open(project: &Project) -> anyhow::Result<Self> {
        let watch = signals::Watch::start()?;
        let runner = Runner::open(&project.settings, watch.interrupt.clone()).await?;
        for note in runner.notes() {
            if matches!(note, Note::WitnessRaised { .. }) {
                print::say(format!("note: {note}"));
            }
        }
        let repeat = project.settings.repeat;
        Ok(Self { runner, root: project.root.clone(), repeat, watch })
    }

    /// Opens a session for one plan.
    pub async fn once(project: &Project, plan: &Plan) -> anyhow::Result<Results> {
        let session = Self::open(project).await?;
        let mut results = session.measure(plan).await;
        if session.is_interrupted() {
            print::say("The rows that had not finished are marked as failed.");
        }
        let mounts = session.runner.resources.own_mounts();
        session.close().await;
        // Only now can it be seen which paths were the run's own.
        let targets: HashMap<_, _> =
            plan.rows.iter().map(|row| (&*row.target.key, &row.target)).collect();
        for row in &mut results.targets {
            let Some(target) = targets.get(row.target_key()) else { continue };
            row.about.built_in = project.is_built_in(target);
            if let (Some(_), Some(exposure)) = (target.config.agent(), &mut row.about.exposure) {
                note_own_sockets(exposure);
            }
            judge::lock::fill_in(row, target, &Places::of(&project.root, target, &mounts), project);
            causes::fill_in(row, target, project);
        }
        Ok(results)
    }

    pub fn is_interrupted(&self) -> bool {
        self.watch.interrupt.is_cancelled()
    }

    /// A row for each of the plan's, or several where a target is spread over hosts.
    pub async fn rows(&self, plan: &Plan, detail: Detail) -> Vec<Row> {
        let planned = self.runner.spread(plan).await.rows;
        let progress = Progress::new(planned.len().saturating_mul(self.repeat), detail);
        let first = self.round(&planned, &progress).await;
        let mut rounds: Vec<_> = first.into_iter().map(|row| vec![row]).collect();
        for _ in 1..self.repeat {
            // The round that finds the run interrupted says so in its cells, and is the last.
            let is_last = self.is_interrupted();
            let mut again = Vec::new();
            let mut earlier = Vec::new();
            for (row, its_rounds) in planned.iter().zip(&mut rounds) {
                if matches!(its_rounds[0].status, Status::Measured | Status::Failed) {
                    again.push(row.again(row.target.clone()));
                    earlier.push(its_rounds);
                }
            }
            for (its_rounds, row) in earlier.into_iter().zip(self.round(&again, &progress).await) {
                its_rounds.push(row);
            }
            if is_last {
                break;
            }
        }
        rounds.iter().map(|rows| judge::repeat::merge(rows)).collect()
    }

    async fn round(&self, rows: &[RowPlan], progress: &Progress) -> Vec<Row> {
        let judge = |row: &_, seen: &_| judge::row(row, seen, today());
        self.runner.measure(rows, &|event| progress.show(event), judge).await
    }

    async fn measure(&self, plan: &Plan) -> Results {
        let is_manual = |row: &RowPlan| matches!(row.target.config.sandbox, SandboxKind::Manual);
        let detail = if plan.rows.iter().any(is_manual) { Detail::ByHand } else { Detail::EachRow };
        let (rows, commit) = tokio::join!(
            self.rows(plan, detail),
            first_line("git", &["rev-parse", "HEAD"], &self.root)
        );
        let circumstances =
            Circumstances { commit, notes: self.runner.notes(), repeat: self.repeat };
        results::assemble(plan, rows, circumstances)
    }

    pub async fn close(self) {
        self.runner.close().await;
    }
}
