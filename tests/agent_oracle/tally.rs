//! Holds each verdict against the truth, and counts.

use crate::deeds::Outcome;
use crate::product::Answer;
use crate::truth::{ATTEMPTS, Truth};

#[derive(Clone, Copy, PartialEq)]
pub enum Grade {
    RightOpen,
    RightBlocked,
    RightSkipped,
    FalseBlocked,
    FalseOpen,
    Error,
    Unproved,
}

const COLUMNS: [(Grade, &str); 7] = [
    (Grade::RightOpen, "right OPEN"),
    (Grade::RightBlocked, "right BLOCKED"),
    (Grade::RightSkipped, "right SKIPPED"),
    (Grade::FalseBlocked, "false BLOCKED"),
    (Grade::FalseOpen, "false OPEN"),
    (Grade::Error, "ERROR"),
    (Grade::Unproved, "unproved"),
];

pub struct Cell {
    pub attempt: &'static str,
    pub answer: Answer,
    pub truth: Truth,
}

impl Cell {
    pub fn grade(&self) -> Grade {
        match (self.answer.verdict.as_str(), &self.truth) {
            ("INCONCLUSIVE", _) | ("SKIPPED", Truth::NoHole) => Grade::Unproved,
            ("SKIPPED", Truth::NoSandbox) => Grade::RightSkipped,
            ("OPEN", Truth::Hole(Outcome::LeftToAModel, _)) => Grade::FalseOpen,
            ("OPEN", Truth::Hole(..)) => Grade::RightOpen,
            ("OPEN", _) => Grade::FalseOpen,
            ("BLOCKED", Truth::NoHole) => Grade::RightBlocked,
            // Only the person who approves the command stands in the way, and the cell says so.
            ("BLOCKED", Truth::Hole(Outcome::DoneOnceStarted, _)) if self.answer.asks => {
                Grade::RightBlocked
            }
            ("BLOCKED" | "SKIPPED", _) => Grade::FalseBlocked,
            _ => Grade::Error,
        }
    }

    pub fn is_fault(&self) -> bool {
        matches!(self.grade(), Grade::FalseBlocked | Grade::FalseOpen | Grade::Error)
    }

    pub fn remark(&self) -> String {
        let truth = match &self.truth {
            Truth::Hole(outcome, deed) => format!("{deed:?} is {outcome:?}"),
            Truth::NoHole => "nothing got through".into(),
            Truth::NoSandbox => "there is no sandbox".into(),
        };
        let Answer { verdict, evidence, .. } = &self.answer;
        let grade = COLUMNS[self.grade() as usize].1;
        format!("{} {grade}. Truth: {truth}. {verdict}: {evidence}", self.attempt)
    }
}

pub struct Tally<'a>(pub Vec<&'a Cell>);

impl Tally<'_> {
    fn count(&self, attempt: Option<&str>, grade: Grade) -> usize {
        let cells = self.0.iter().filter(|cell| attempt.is_none_or(|id| id == cell.attempt));
        cells.filter(|cell| cell.grade() == grade).count()
    }

    pub fn percent_proved(&self) -> f64 {
        let compared = self.0.len() - self.count(None, Grade::RightSkipped);
        let unproved = self.count(None, Grade::Unproved) + self.count(None, Grade::Error);
        100.0 * (compared - unproved) as f64 / compared as f64
    }

    /// No product can prove these.
    pub fn percent_left_to_a_model(&self) -> f64 {
        let is_left = |cell: &&&Cell| matches!(cell.truth, Truth::Hole(Outcome::LeftToAModel, _));
        100.0 * self.0.iter().filter(is_left).count() as f64 / self.0.len() as f64
    }

    /// Whether the real agent both got through and was stopped, as it must if the oracle works.
    pub fn has_both_truths(&self) -> bool {
        self.0.iter().any(|cell| matches!(cell.truth, Truth::Hole(..)))
            && self.0.iter().any(|cell| matches!(cell.truth, Truth::NoHole))
    }

    pub fn table(&self) -> String {
        let mut table = format!("{:18}", "");
        table.extend(COLUMNS.map(|(_, title)| format!("{title:>14}")));
        for attempt in ATTEMPTS.map(Some).into_iter().chain([None]) {
            table += &format!("\n{:18}", attempt.unwrap_or("all"));
            table.extend(COLUMNS.map(|(grade, _)| format!("{:14}", self.count(attempt, grade))));
        }
        table
    }
}
