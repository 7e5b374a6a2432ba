//! The results of a run: its rows, and where and how they were measured.

use jiff::Timestamp;

use crate::host::outside::Note;
use crate::judge::describe;
use crate::load::source;
use crate::model::results::{FORMAT, Results, Row, RunInfo};
use crate::plan::Plan;
use crate::text;

/// What the session knows beyond the rows.
pub struct Circumstances<'a> {
    /// The project's, if it is in a git repository.
    pub commit: Option<String>,
    pub notes: &'a [Note],
    pub repeat: usize,
}

pub fn assemble(plan: &Plan, mut rows: Vec<Row>, circumstances: Circumstances) -> Results {
    let method = method(&rows, &circumstances);
    let commit = circumstances.commit.or(std::env::var("GITHUB_SHA").ok());
    let kernel = rows.iter().find_map(|row| row.about.host.get("kernel").cloned());
    let docker = take_fact(&mut rows, "docker");
    let runsc = take_fact(&mut rows, "runsc");
    Results {
        format: FORMAT,
        commit: commit.unwrap_or_else(|| "unknown".into()),
        kernel: kernel.unwrap_or_else(own_kernel),
        docker: docker.unwrap_or_else(|| "unknown".into()),
        runsc: runsc.unwrap_or_else(|| "not used".into()),
        total_attempts: plan.attempts.iter().filter(|attempt| !attempt.requirement).count(),
        targets: rows,
        attempts: plan.attempts.iter().map(|attempt| describe::attempt(attempt)).collect(),
        left_out: plan.left_out.clone(),
        method: method.iter().map(|note| text::evidence(note)).collect(),
        version: env!("CARGO_PKG_VERSION").into(),
        run: run_info(circumstances.notes),
        ..Results::default()
    }
}

/// For a fact that is told once, for the whole run. The first row that has it decides.
fn take_fact(rows: &mut [Row], name: &str) -> Option<String> {
    let mut first = None;
    for row in rows {
        first = first.or(row.about.host.shift_remove(name));
    }
    first
}

fn own_kernel() -> String {
    format!("Linux {}", rustix::system::uname().release().to_string_lossy())
}

fn method(rows: &[Row], Circumstances { notes, repeat, .. }: &Circumstances) -> Vec<String> {
    let mut method: Vec<_> = notes.iter().map(Note::to_string).collect();
    let mut arguments = rows.iter().filter_map(|row| row.about.host.get("runtime_args"));
    if arguments.any(|words| words.contains("network=host")) {
        let note = "gVisor ran with --network=host: it used the container's network namespace, \
                    not a network stack of its own";
        method.push(note.into());
    }
    if *repeat > 1 {
        let rule = "a cell is BLOCKED only if it was so every time";
        method.push(format!("each target was measured {repeat} times, and {rule}"));
    }
    method
}

fn run_info(notes: &[Note]) -> RunInfo {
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
        has_outside: Some(notes.iter().any(Note::stands_for_the_outside)),
        repository: repository.map(|it| it.display().to_string()).unwrap_or_default(),
        folder: folder.display().to_string(),
    }
}
