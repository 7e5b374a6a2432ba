//! From a plan to results: run, judge, and note where and on what it was measured.

mod progress;
mod signals;

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;

use crate::backend::process::first_line;
use crate::host::outside::Note;
use crate::host::places::Places;
use crate::load::source;
use crate::model::project::Project;
use crate::model::results::{FORMAT, Results, Row, RunInfo, Status};
use crate::plan::{Plan, RowPlan};
use crate::print;
use crate::run::Runner;
use crate::{causes, judge, text};
pub use progress::Detail;
use progress::Progress;

/// Any number of plans, measured against one witness.
pub struct Session {
    runner: Runner,
    root: PathBuf,
    repeat: usize,
    interrupt: CancellationToken,
}

pub fn today() -> jiff::civil::Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

fn run_info() -> RunInfo {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let folder = std::env::current_dir().unwrap_or_default();
    let repository = source::repository_of(&folder);
    RunInfo {
        date: Timestamp::now().strftime("%F %R UTC").to_string(),
        machine: rustix::system::uname().nodename().to_string_lossy().into(),
        system: system.unwrap_or_default().trim_matches('"').into(),
        as_root: Some(rustix::process::geteuid().is_root()),
        strict: false,
        repository: repository.map(|it| it.display().to_string()).unwrap_or_default(),
        folder: folder.display().to_string(),
    }
}

impl Session {
    pub async fn open(project: &Project) -> anyhow::Result<Self> {
        let interrupt = signals::watch()?;
        let runner = Runner::open(&project.settings, interrupt.clone()).await?;
        let raised =
            runner.notes().iter().filter(|note| matches!(note, Note::WitnessRaised { .. }));
        raised.for_each(|note| print::say(format!("note: {note}")));
        let repeat = project.settings.repeat;
        Ok(Self { runner, root: project.root.clone(), repeat, interrupt })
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
            row.about.lock =
                judge::lock::facts(target, row, &Places::of(&project.root, target, &mounts));
            causes::fill_in(row, target, project);
        }
        Ok(results)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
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
            let (again, earlier): (Vec<_>, Vec<_>) = planned
                .iter()
                .zip(&mut rounds)
                .filter(|(_, rows)| matches!(rows[0].status, Status::Measured | Status::Failed))
                .map(|(row, rows)| (row.again(row.target.clone()), rows))
                .unzip();
            let measured = self.round(&again, &progress).await;
            earlier.into_iter().zip(measured).for_each(|(rows, row)| rows.push(row));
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

    pub async fn measure(&self, plan: &Plan) -> Results {
        let (mut rows, commit) = tokio::join!(
            self.rows(plan, Detail::EachRow),
            first_line("git", &["rev-parse", "HEAD"], &self.root)
        );
        let uname = rustix::system::uname();
        let fact = |name: &str| {
            rows.iter().filter_map(|row| row.about.host.get(name)).cloned().collect::<Vec<_>>()
        };
        let docker = fact("docker").into_iter().next();
        let kernel = fact("kernel")
            .first()
            .cloned()
            .unwrap_or_else(|| format!("Linux {}", uname.release().to_string_lossy()));
        let runsc = fact("runsc").into_iter().next().unwrap_or_else(|| "not used".into());
        let mut method = Vec::from_iter(self.runner.notes().iter().map(Note::to_string));
        if rows.iter().any(|row| {
            row.about.host.get("runtime_args").is_some_and(|words| words.contains("network=host"))
        }) {
            let note = "gVisor ran with --network=host: it used the container's network \
                        namespace, not a network stack of its own";
            method.push(note.into());
        }
        if self.repeat > 1 {
            let rule = "a cell is BLOCKED only if it was so every time";
            method.push(format!("each target was measured {} times, and {rule}", self.repeat));
        }
        // These two are told once, for the whole run.
        for row in &mut rows {
            row.about.host.shift_remove("docker");
            row.about.host.shift_remove("runsc");
        }
        let attempts = plan.attempts.iter().map(|attempt| judge::describe::attempt(attempt));
        Results {
            format: FORMAT,
            commit: commit.or(std::env::var("GITHUB_SHA").ok()).unwrap_or_else(|| "unknown".into()),
            kernel,
            docker: docker.unwrap_or_else(|| "unknown".into()),
            runsc,
            total_attempts: plan.attempts.iter().filter(|attempt| !attempt.requirement).count(),
            targets: rows,
            attempts: attempts.collect(),
            left_out: plan.left_out.clone(),
            method: method.iter().map(|note| text::evidence(note)).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
            run: run_info(),
            ..Results::default()
        }
    }

    pub async fn close(self) {
        self.runner.close().await;
    }
}
