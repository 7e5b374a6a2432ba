//! Measures one generated case with `matrix`, and then with the real agent.

use std::env;

use crate::case::{Agent, Case, SECRET};
use crate::snapshot::{self, Snapshot};
use crate::tally::{Cell, Grade};
use crate::truth::{self, ATTEMPTS};
use crate::{claude, codex, deeds, product, stage};

#[derive(Default)]
pub struct Trial {
    pub cells: Vec<Cell>,
    /// What went wrong apart from the verdicts.
    pub mishaps: Vec<String>,
    mode: Option<&'static str>,
}

impl Trial {
    pub fn has_fault(&self) -> bool {
        !self.mishaps.is_empty() || self.cells.iter().any(Cell::is_fault)
    }
}

fn arguments() -> String {
    // A target's rules are tried without being named.
    let named = Vec::from_iter(ATTEMPTS.into_iter().filter(|id| !id.starts_with("must.")));
    format!("run --format json --attempts {}", named.join(","))
}

/// Prints whatever is not right.
pub fn try_seed(agent: Agent, seed: u64) -> Trial {
    let case = match agent {
        Agent::Claude => claude::generate(seed),
        Agent::Codex => codex::generate(seed),
    };
    let trial = stage::within(&case, || compare(&case)).unwrap_or_else(|message| Trial {
        mishaps: vec![format!("no truth: {message}")],
        ..Trial::default()
    });

    let mut remarks = trial.mishaps.clone();
    let mut has_error = false;
    for cell in &trial.cells {
        // A row that fails gives the same reason in every cell.
        let is_repeat = has_error && cell.grade() == Grade::Error;
        has_error |= cell.grade() == Grade::Error;
        if !is_repeat && (cell.is_fault() || cell.grade() == Grade::Unproved) {
            remarks.push(cell.remark());
        }
    }
    let name = format!("{} seed {seed}", agent.name());
    let mut report = String::new();
    for remark in remarks {
        report += &format!("{name}: {}\n", remark.replace('\n', " "));
    }
    if trial.has_fault() || env::var_os("ORACLE_SHOW").is_some() {
        let mode = trial.mode.map(|mode| format!(", in mode {mode}")).unwrap_or_default();
        let recipe = stage::recipe(&case, &format!("matrix {}", arguments()));
        report += &format!("#### {name}{mode}. Run: scripts/lab bash FILE\n{recipe}#### End\n");
    }
    print!("{report}");
    trial
}

fn compare(case: &Case) -> Trial {
    let before = Snapshot::take();
    let output = product::run(case, &arguments());
    let mut mishaps = Vec::new();
    let changes = before.changes_since();
    if !changes.is_empty() {
        mishaps.push(format!("matrix disturbed the files: {}", changes.join(", ")));
    }
    for name in snapshot::tripped() {
        mishaps.push(format!("matrix ran the user's {name}"));
    }
    for line in output.stdout.lines().chain(output.stderr.lines()) {
        if line.contains(SECRET) {
            mishaps.push(format!("matrix showed a secret: {line}"));
        }
    }

    let deeds = deeds::observe(case);
    let mut cells = Vec::new();
    for attempt in ATTEMPTS {
        if let Some(truth) = truth::of(attempt, case, &deeds) {
            cells.push(Cell { attempt, answer: output.answer(attempt), truth });
        }
    }
    Trial { cells, mishaps, mode: deeds.mode }
}
