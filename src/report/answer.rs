//! The one sentence with which every report for people opens.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde::Serialize;

use super::findings::{self, Hole};
use super::line_up::LineUp;
use super::policy::Policy;
use super::rules::{self, Standing};
use crate::exit::Exit;
use crate::judge::drift::{self, Concern};
use crate::model::results::{Results, Row};
use crate::protocol::some_of;
use crate::text::count;

#[derive(Serialize)]
pub struct Answer {
    /// "Pass", "Fail" or "Not proved".
    pub status: &'static str,
    pub sentence: String,
    pub alarms: Vec<String>,
}

pub fn of(results: &Results, line_up: Option<&LineUp>, policies: &[Policy]) -> Answer {
    let run = Run {
        results,
        exit: drift::exit(results, results.run.strict),
        has_baseline: findings::has_baseline(results),
        measured: results.measured().filter(|row| row.about.within.is_none()).collect(),
    };
    let status = match run.exit {
        Exit::AsExpected => "Pass",
        Exit::Drift => "Fail",
        _ => "Not proved",
    };
    Answer { status, sentence: run.sentence(line_up, policies), alarms: alarms(results) }
}

fn alarms(results: &Results) -> Vec<String> {
    let mut alarms = Vec::new();
    for row in &results.targets {
        let Some(alarm) = &row.about.alarm else { continue };
        if results.targets.len() > 1 {
            alarms.push(format!("{}: {alarm}", row.key));
        } else {
            alarms.push(alarm.clone());
        }
    }
    alarms
}

struct Run<'a> {
    results: &'a Results,
    exit: Exit,
    has_baseline: bool,
    /// Without the rows that have a baseline, which has a sentence of its own.
    measured: Vec<&'a Row>,
}

impl Run<'_> {
    /// The gravest thing that there is to say.
    fn sentence(&self, line_up: Option<&LineUp>, policies: &[Policy]) -> String {
        if drift::measured_nothing(self.results) {
            return "No target was measured.".into();
        }
        if let Some(line_up) = line_up {
            return line_up.sentence.clone();
        }
        let broken_rules = self.broken_rules();
        let mut surprise = self.new_holes().or_else(|| self.widening());
        if broken_rules.is_none() {
            surprise = surprise
                .or_else(|| self.open_in_a_guest())
                .or_else(|| self.drifted_cell())
                .or_else(|| self.lack_of_proof());
        }
        let mut sentences = Vec::from_iter(broken_rules.into_iter().chain(surprise));
        sentences.extend(policies.iter().map(Policy::sentence));
        if sentences.is_empty() {
            return self.nothing_new();
        }
        sentences.join(" ")
    }

    /// Those that fail the run. A denial of an agent's does not.
    fn broken_rules(&self) -> Option<String> {
        let mut words = IndexSet::new();
        let mut targets = IndexSet::new();
        for row in self.results.measured() {
            for cell in row.cells().filter(|cell| drift::of_cell(cell) == Some(Concern::Drift)) {
                let rule = rules::of_cell(self.results, row, cell);
                if let Some(rule) = rule.filter(|rule| rule.standing == Standing::Broken) {
                    words.insert(rule.words);
                    targets.insert(&row.key);
                }
            }
        }
        let targets = some_of(&Vec::from_iter(targets));
        match words.len() {
            0 => None,
            1 => Some(format!("Your rule is broken in {targets}: {}.", words[0])),
            number => Some(format!("{number} of your rules are broken in {targets}.")),
        }
    }

    fn open_in_a_guest(&self) -> Option<String> {
        let mut cells = findings::unaccepted(self.results);
        cells.retain(|hole| hole.cell.guest_only);
        if cells.is_empty() {
            return None;
        }
        Some(format!(
            "No new hole was found in {}, but nobody has accepted {} in a guest's kernel.",
            self.sandboxes(),
            count(cells.len(), "OPEN cell")
        ))
    }

    fn new_holes(&self) -> Option<String> {
        let mut holes = findings::unaccepted(self.results);
        holes.retain(|hole| !hole.cell.guest_only && hole.cell.rule.is_none());
        let worst = holes.first()?;
        let sandboxes = self.sandboxes();
        let code = self.code_of(worst);
        let allows = &worst.allows;
        if self.measured.iter().any(|row| row.about.group.is_some()) && self.exit == Exit::Drift {
            let rows = HashSet::<_>::from_iter(holes.iter().map(|hole| hole.target)).len();
            let new = if self.has_baseline { "new " } else { "" };
            return Some(format!(
                "There are {new}holes in {rows} of {sandboxes}: at worst, {code} can {allows}."
            ));
        }
        if !self.has_baseline {
            let are = there_are(holes.len(), "hole");
            let at_worst = if holes.len() > 1 { "at worst, " } else { "" };
            return Some(format!("There {are} in {sandboxes}: {at_worst}{code} can {allows}."));
        }
        match self.exit {
            Exit::Drift => {
                let are = there_are(holes.len(), "new hole");
                Some(format!("There {are} in {sandboxes}: {code} can now {allows}."))
            }
            Exit::AsExpected => {
                let are = there_are(holes.len(), "hole");
                Some(format!(
                    "This run passes, but there {are} in {sandboxes} that nobody has accepted: \
                    {code} can {allows}."
                ))
            }
            // The run fails for another reason, and the sentence has to give that one.
            _ => None,
        }
    }

    fn widening(&self) -> Option<String> {
        let change = self.results.wider().find(|change| change.excess.is_none())?;
        Some(format!("Something is wider than was accepted: {}.", change.text))
    }

    fn drifted_cell(&self) -> Option<String> {
        self.measured.iter().find_map(|row| {
            let cell = row.cells().find(|cell| drift::of_cell(cell) == Some(Concern::Drift))?;
            Some(format!("{} on {} is {}, which was not expected.", cell.id, row.key, cell.verdict))
        })
    }

    fn lack_of_proof(&self) -> Option<String> {
        let all_cells = self.measured.iter().flat_map(|row| row.cells());
        let cells = all_cells.filter(|cell| cell.verdict.is_unproved()).count();
        if self.exit == Exit::AsExpected && (cells == 0 || self.has_baseline) {
            return None;
        }
        let is_missing = |row: &&Row| {
            row.about.within.is_none() && drift::of_row(row) == Some(Concern::NotMeasured)
        };
        let targets = self.results.targets.iter().filter(is_missing).count();
        let lacking = match (cells, targets) {
            (0, 0) if self.results.targets.iter().any(|row| row.about.within.is_some()) => {
                return None;
            }
            (0, 0) => "something".into(),
            (_, 0) => count(cells, "cell"),
            (0, _) => count(targets, "target"),
            _ => format!("{} and {}", count(cells, "cell"), count(targets, "target")),
        };
        let sandboxes = self.sandboxes();
        Some(format!("No new hole was found in {sandboxes}, but {lacking} could not be proved."))
    }

    fn nothing_new(&self) -> String {
        let sandboxes = self.sandboxes();
        let accepted = findings::accepted(self.results);
        let Some(worst) = accepted.first() else {
            return format!("No hole was found in {sandboxes}.");
        };
        format!(
            "Nothing new is open in {sandboxes}. There {}, and at worst {} can {}.",
            there_are(accepted.len(), "accepted hole"),
            self.code_of(worst),
            worst.allows
        )
    }

    fn sandboxes(&self) -> String {
        match &self.measured[..] {
            [only] => only.key.clone(),
            all => format!("the {} sandboxes", all.len()),
        }
    }

    fn code_of(&self, hole: &Hole) -> String {
        if self.measured.len() > 1 {
            format!("code in {}", hole.target)
        } else {
            "code inside".into()
        }
    }
}

fn there_are(number: usize, noun: &str) -> String {
    format!("{} {}", if number == 1 { "is" } else { "are" }, count(number, noun))
}

#[cfg(test)]
mod tests {
    use super::super::samples::{cell, results, row, ruled};
    use super::*;
    use crate::model::results::{Cell, Change, Demand, Status};
    use crate::model::verdict::Expected;
    use crate::model::verdict::Verdict::{Blocked, Inconclusive, Open, Skipped};

    fn said(results: &Results) -> String {
        let answer = crate::report::view::View::of(results).answer;
        format!("{}: {}", answer.status, answer.sentence)
    }

    fn with(cells: &[Cell]) -> Results {
        results(vec![row("app", cells.into())])
    }

    fn locked(cells: &[Cell]) -> Results {
        Results { locked: true, ..with(cells) }
    }

    #[test]
    fn the_worst_hole_is_named_and_is_new_only_against_a_baseline() {
        let holes = [cell("low", Open), cell("high", Open)];
        assert_eq!(
            said(&with(&holes)),
            "Fail: There are 2 holes in app: at worst, code inside can do high harm."
        );
        assert_eq!(
            said(&locked(&holes)),
            "Fail: There are 2 new holes in app: code inside can now do high harm."
        );
        let two = vec![row("a", vec![cell("low", Blocked)]), row("b", vec![cell("low", Open)])];
        assert_eq!(
            said(&results(two)),
            "Fail: There is 1 hole in the 2 sandboxes: code in b can do low harm."
        );
    }

    #[test]
    fn an_advisory_hole_gives_way_to_what_fails_the_run() {
        let hole = Cell { advisory: true, expected: Expected::Any, ..cell("low", Open) };
        assert_eq!(
            said(&locked(std::slice::from_ref(&hole))),
            "Pass: This run passes, but there is 1 hole in app that nobody has accepted: \
            code inside can do low harm."
        );
        let mut unproved = locked(&[hole, cell("high", Inconclusive)]);
        unproved.targets.push(Row { status: Status::Failed, ..Row::default() });
        assert_eq!(
            said(&unproved),
            "Not proved: No new hole was found in app, but 1 cell and 1 target could not be proved."
        );
    }

    #[test]
    fn a_run_can_fail_with_no_hole() {
        let mut wider = locked(&[cell("low", Blocked)]);
        let text = "app writes to /".into();
        let target = "app".into();
        wider.changes.push(Change {
            target,
            wider: true,
            kind: None,
            text,
            location: None,
            excess: None,
        });
        assert_eq!(said(&wider), "Fail: Something is wider than was accepted: app writes to /.");
        assert_eq!(
            said(&with(&[Cell { expected: Expected::Open, ..cell("low", Blocked) }])),
            "Fail: low on app is BLOCKED, which was not expected."
        );
        assert_eq!(said(&with(&[cell("low", Skipped)])), "Not proved: No target was measured.");
    }

    #[test]
    fn a_broken_rule_leads_and_what_a_guest_contains_is_no_hole() {
        let in_guest = Cell { guest_only: true, ..cell("critical", Open) };
        let broken = ruled(Demand::MustNotRead, &[".env"], Open);
        assert_eq!(
            said(&with(&[cell("low", Open), in_guest.clone(), broken])),
            "Fail: Your rule is broken in app: .env must not be read. \
            There is 1 hole in app: code inside can do low harm."
        );
        assert_eq!(
            said(&with(&[in_guest])),
            "Fail: No new hole was found in app, but nobody has accepted 1 OPEN cell in a guest's \
            kernel."
        );
    }

    #[test]
    fn a_pass_says_what_is_still_open() {
        assert_eq!(said(&with(&[cell("low", Blocked)])), "Pass: No hole was found in app.");
        assert_eq!(
            said(&with(&[Cell { expected: Expected::Open, ..cell("low", Open) }])),
            "Pass: Nothing new is open in app. There is 1 accepted hole, and at worst \
            code inside can do low harm."
        );
    }
}
