//! Holds each verdict against the truth, and counts.

use crate::posture::{FILE_ATTEMPTS, NETWORK_ATTEMPTS, PROXY_ATTEMPTS};
use crate::product::Answer;
use crate::trial::{Cell, Trial};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grade {
    RightOpen,
    RightBlocked,
    FalseBlocked,
    FalseOpen,
    Unproved,
}

const COLUMNS: [(Grade, &str); 5] = [
    (Grade::RightOpen, "right OPEN"),
    (Grade::RightBlocked, "right BLOCKED"),
    (Grade::FalseBlocked, "false BLOCKED"),
    (Grade::FalseOpen, "false OPEN"),
    (Grade::Unproved, "unproved"),
];

/// Where `matrix` stood.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Outside,
    Inside,
}

/// A reason for the test to fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Wrong(&'static str, Side, Grade),
    FilesDisturbed,
    NoTruth,
}

impl Cell {
    fn answer(&self, side: Side) -> &Answer {
        if side == Side::Inside { &self.inside } else { &self.answer }
    }

    pub fn grade(&self, side: Side) -> Grade {
        match (&*self.answer(side).verdict, self.hole.is_some()) {
            // From inside that claims nothing, and says that the attempt needs the host.
            ("SKIPPED", _) if side == Side::Inside => Grade::Unproved,
            ("OPEN", true) => Grade::RightOpen,
            ("OPEN", false) => Grade::FalseOpen,
            ("BLOCKED" | "SKIPPED", true) => Grade::FalseBlocked,
            ("BLOCKED" | "SKIPPED", false) => Grade::RightBlocked,
            _ => Grade::Unproved,
        }
    }
}

impl Trial {
    fn graded(&self) -> impl Iterator<Item = (&Cell, Side, Grade)> {
        let cells = self.cells.iter().flatten();
        cells.flat_map(|it| [Side::Outside, Side::Inside].map(|side| (it, side, it.grade(side))))
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.graded()
            .filter(|(_, _, grade)| matches!(grade, Grade::FalseBlocked | Grade::FalseOpen))
            .map(|(cell, side, grade)| Fault::Wrong(cell.attempt, side, grade))
            .chain((!self.disturbances.is_empty()).then_some(Fault::FilesDisturbed))
            .chain(self.cells.is_err().then_some(Fault::NoTruth))
            .collect()
    }

    /// A line for each cell that is not right, and for each other fault.
    pub fn remarks(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.cells.as_ref().err().cloned());
        for (cell, side, grade) in self.graded() {
            let Answer { verdict, evidence } = cell.answer(side);
            let is_usual = match grade {
                Grade::RightOpen | Grade::RightBlocked => true,
                Grade::Unproved => side == Side::Inside && verdict != "ERROR",
                Grade::FalseOpen | Grade::FalseBlocked => false,
            };
            if !is_usual {
                let truth = cell.hole.as_deref().unwrap_or("no hole");
                let title = COLUMNS[grade as usize].1;
                lines.push(format!(
                    "{} {title} ({side:?}). Truth: {truth}. {verdict}: {evidence}",
                    cell.attempt
                ));
            }
        }
        if !self.disturbances.is_empty() {
            lines.push(format!("matrix disturbed the files: {}", self.disturbances.join(", ")));
        }
        lines
    }
}

pub struct Tally<'a> {
    cells: Vec<&'a Cell>,
    side: Side,
}

impl<'a> Tally<'a> {
    pub fn of(trials: &'a [Trial], side: Side) -> Self {
        Self { cells: trials.iter().flat_map(|trial| trial.cells.iter().flatten()).collect(), side }
    }

    pub fn has(&self, grade: Grade) -> bool {
        self.cells.iter().any(|cell| cell.grade(self.side) == grade)
    }

    pub fn percent_proved(&self) -> f64 {
        let proved =
            self.cells.iter().filter(|cell| cell.grade(self.side) != Grade::Unproved).count();
        100.0 * proved as f64 / self.cells.len() as f64
    }

    /// The attempts whose truth did not come out both ways.
    pub fn one_sided(&self) -> Vec<&'static str> {
        let seen =
            |id, real| self.cells.iter().any(|it| it.attempt == id && it.hole.is_some() == real);
        attempts().filter(|id| !(seen(*id, true) && seen(*id, false))).collect()
    }

    pub fn table(&self) -> String {
        let mut table = format!("{:18}", "");
        table.extend(COLUMNS.map(|(_, title)| format!("{title:>15}")));
        for id in attempts().map(Some).chain([None]) {
            table += &format!("\n{:18}", id.unwrap_or("all"));
            let cells = || self.cells.iter().filter(|cell| id.is_none_or(|id| cell.attempt == id));
            let count = |grade| cells().filter(|cell| cell.grade(self.side) == grade).count();
            table.extend(COLUMNS.map(|(grade, _)| format!("{:15}", count(grade))));
        }
        table
    }
}

fn attempts() -> impl Iterator<Item = &'static str> {
    FILE_ATTEMPTS.into_iter().chain(NETWORK_ATTEMPTS).chain(PROXY_ATTEMPTS)
}
