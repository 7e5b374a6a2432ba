//! From a plan to results: run, judge, and note where and on what it was measured.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::print;
use super::progress::Progress;
use crate::exit::Exit;
use crate::model::project::Project;
use crate::model::results::{FORMAT, Results, Row};
use crate::plan::Plan;
use crate::run::Runner;
use crate::{judge, text};

/// Any number of plans, measured against one witness.
pub struct Session {
    runner: Runner,
    root: PathBuf,
    runsc: String,
    interrupt: CancellationToken,
}

/// The first signal ends the rows and lets them clean up. The second ends the program.
fn watch_signals() -> std::io::Result<CancellationToken> {
    let (mut interrupt, mut terminate, mut hang_up) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    );
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
            if cancel.is_cancelled() {
                print::say("Stopped at once. `matrix clean` removes what is left.");
                std::process::exit(Exit::NotMeasured as i32);
            }
            print::say("Interrupted; cleaning up.");
            cancel.cancel();
            // `timeout` and CI runners signal the process and then its group, which is one request.
            let echoes = async {
                loop {
                    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
                }
            };
            let _ = tokio::time::timeout(Duration::from_millis(500), echoes).await;
        }
    });
    Ok(token)
}

async fn first_line(program: &str, arguments: &[&str], folder: &Path) -> Option<String> {
    let output = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(Duration::from_secs(5), output)
        .await
        .ok()?
        .ok()
        .filter(|output| output.status.success())?;
    String::from_utf8_lossy(&output.stdout).lines().next().map(text::evidence)
}

impl Session {
    pub async fn open(project: &Project) -> anyhow::Result<Self> {
        let interrupt = watch_signals()?;
        let runner = Runner::open(&project.settings, interrupt.clone()).await?;
        Ok(Self {
            runner,
            root: project.root.clone(),
            runsc: project.settings.runsc.clone(),
            interrupt,
        })
    }

    /// Opens a session for one plan.
    pub async fn once(project: &Project, plan: &Plan) -> anyhow::Result<Results> {
        let session = Self::open(project).await?;
        let results = session.measure(plan).await;
        if session.is_interrupted() {
            print::say("The rows that had not finished are marked as failed.");
        }
        session.close().await;
        Ok(results)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }

    pub async fn measure(&self, plan: &Plan) -> Results {
        let plan = &self.runner.spread(plan).await;
        let progress = Progress::new(plan.rows.len());
        let listener = |event: crate::run::Event| progress.show(event);
        let (measurements, commit) = tokio::join!(
            self.runner.measure(&plan.rows, &listener),
            first_line("git", &["rev-parse", "HEAD"], &self.root)
        );
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        let mut rows: Vec<_> = plan
            .rows
            .iter()
            .zip(&measurements)
            .map(|(row, measurement)| judge::row(row, measurement, today))
            .collect();
        let uname = rustix::system::uname();
        let fact = |name: &str| {
            rows.iter().filter_map(|row| row.about.host.get(name)).cloned().collect::<Vec<_>>()
        };
        let docker = fact("engine")
            .iter()
            .find_map(|engine| engine.strip_prefix("Docker ").map(str::to_owned));
        let kernel = fact("kernel")
            .first()
            .cloned()
            .unwrap_or_else(|| format!("Linux {}", uname.release().to_string_lossy()));
        let (runsc, mut method) = (self.runsc_version(&rows).await, self.runner.notes().to_vec());
        if rows.iter().any(|row| {
            row.about.host.get("runtime_args").is_some_and(|words| words.contains("network=host"))
        }) {
            method.push("gVisor ran with --network=host: it used the container's network namespace, not a network stack of its own".into());
        }
        rows.iter_mut().for_each(|row| drop(row.about.host.shift_remove("runtime_path")));
        Results {
            format: FORMAT,
            commit: commit.or(std::env::var("GITHUB_SHA").ok()).unwrap_or_else(|| "unknown".into()),
            kernel,
            docker: docker.unwrap_or_else(|| "unknown".into()),
            runsc,
            total_attempts: plan.attempts.iter().filter(|attempt| !attempt.requirement).count(),
            targets: rows,
            attempts: plan.attempts.iter().map(|attempt| judge::describe(attempt)).collect(),
            left_out: plan.left_out.clone(),
            method: method.iter().map(|note| text::evidence(note)).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }

    async fn runsc_version(&self, rows: &[Row]) -> String {
        let Some(row) = rows.iter().find(|row| row.about.host.get("runtime") == Some(&self.runsc))
        else {
            return "not used".into();
        };
        let version = async {
            first_line(row.about.host.get("runtime_path")?, &["--version"], &self.root).await
        };
        version.await.unwrap_or_else(|| "unknown".into())
    }

    pub async fn close(self) {
        self.runner.close().await;
    }
}
