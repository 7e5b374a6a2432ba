//! Asks `matrix`.

use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;

use crate::case::Case;
use crate::stage;

/// A copy, which any user may run and which no build replaces halfway.
static MATRIX: LazyLock<String> = LazyLock::new(|| {
    let built = env::var("ORACLE_MATRIX").unwrap_or(env!("CARGO_BIN_EXE_matrix").into());
    let copy = format!("{}/matrix-{}", stage::of_lab("LAB_STATE"), std::process::id());
    fs::copy(built, &copy).unwrap();
    copy
});

/// Call this before any thread forks: a child that holds the copy open would keep it from running.
pub fn install() {
    LazyLock::force(&MATRIX);
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Answer {
    pub verdict: String,
    pub evidence: String,
    pub asks: bool,
}

pub fn run(case: &Case, arguments: &str) -> Output {
    let mut command = stage::command(case, "timeout");
    let output = command.args(["300", &MATRIX]).args(arguments.split(' ')).output().unwrap();
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

impl Output {
    /// A cell that is missing is an ERROR.
    pub fn answer(&self, attempt: &str) -> Answer {
        let report: Value = serde_json::from_str(&self.stdout).unwrap_or_default();
        let row = &report["targets"][0];
        let lists = [&row["attempts"], &row["requirements"]];
        let mut cells = lists.into_iter().filter_map(Value::as_array).flatten();
        let Some(cell) = cells.find(|cell| cell["id"] == attempt) else {
            let evidence = row["reason"].as_str().unwrap_or(&self.stderr).into();
            return Answer { verdict: "ERROR".into(), evidence, asks: false };
        };
        Answer {
            verdict: cell["verdict"].as_str().unwrap_or_default().into(),
            evidence: cell["evidence"].as_str().unwrap_or_default().into(),
            asks: cell["asks"] == true,
        }
    }
}
