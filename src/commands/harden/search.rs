//! Takes every remedy that does no harm, and then drops each edit that the result can do without.
//!
//! Adding the best edit one at a time would stall where only two together close a cell, as with
//! a capability that is both added by name and granted by default.

use std::collections::HashMap;

use crate::commands::print;
use crate::commands::session::experiment::Experiment;
use crate::judge::effect;
use crate::model::attempt::Severity;
use crate::model::results::{Row, Score};
use crate::model::verdict::Verdict;
use crate::plan::edit::{Edit, Operation};
use crate::plan::remedies::{Candidate, Choice, Remedies};
use crate::text::count;

pub struct Finding {
    pub before: Row,
    /// Measured with exactly the changes.
    pub after: Row,
    pub changes: Vec<Change>,
    pub rejections: Vec<Rejection>,
    pub postures: usize,
}

pub struct Change {
    pub edit: Edit,
    /// The cells that are in a better state for it.
    pub closes: Vec<String>,
    /// Why the other changes cannot do without it, if it is there for their sake.
    pub otherwise: Option<String>,
}

pub struct Rejection {
    pub edits: Vec<Edit>,
    pub attempts: Vec<String>,
    pub why: String,
}

pub struct Search<'a> {
    experiment: Experiment<'a>,
    remedies: &'a Remedies,
    before: Row,
    severities: HashMap<String, Severity>,
    rejections: Vec<Rejection>,
}

fn union<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> Choice {
    candidates.into_iter().flat_map(|candidate| &candidate.choice).copied().collect()
}

/// Of two edits that do the same job, the one with the lower number goes.
fn merit(edit: &Edit) -> u8 {
    match edit.operation {
        Operation::Remove(_) if edit.key == "volumes" => 0,
        Operation::Set(_) | Operation::Add(_) => 1,
        Operation::Unset | Operation::Remove(_) | Operation::Replace { .. } => 2,
    }
}

impl<'a> Search<'a> {
    pub fn new(
        experiment: Experiment<'a>,
        remedies: &'a Remedies,
        before: Row,
        severities: HashMap<String, Severity>,
    ) -> Self {
        Self { experiment, remedies, before, severities, rejections: Vec::new() }
    }

    /// `left` are the keys that must not change.
    pub async fn run(mut self, left: &[&str]) -> anyhow::Result<Finding> {
        let mut allowed = Vec::new();
        for candidate in &self.remedies.candidates {
            let edits = self.remedies.chosen(&candidate.choice);
            match edits.iter().find(|edit| left.contains(&edit.key)) {
                Some(edit) => self.reject(candidate, format!("--leave names {}", edit.key)),
                None => allowed.push(candidate),
            }
        }
        if !allowed.is_empty() {
            print::say(format!("Trying {}", count(allowed.len(), "candidate change")));
        }
        let harmless = self.gather(&allowed).await?;
        // A grant that opens a cell goes even where a new restriction would cover for it: nobody
        // should be left with the engine's socket mounted, and only its file mode in the way.
        let mut removals = harmless.clone();
        removals.retain(|place| {
            !matches!(self.remedies.edits[*place].operation, Operation::Set(_) | Operation::Add(_))
        });
        if self.objection(&removals).await?.is_some() {
            removals.clear();
        }
        let (causes, mut changes) = self.trim(removals, &Choice::new()).await?;
        let (choice, others) = self.trim(harmless, &causes).await?;
        changes.extend(others);
        Ok(Finding {
            after: self.measure(&choice).await?,
            before: self.before,
            changes,
            rejections: self.rejections,
            postures: self.experiment.size(),
        })
    }

    fn reject(&mut self, candidate: &Candidate, why: String) {
        let edits = self.remedies.chosen(&candidate.choice).into_iter().cloned().collect();
        self.rejections.push(Rejection { edits, attempts: candidate.attempts.clone(), why });
    }

    async fn measure(&mut self, choice: &Choice) -> anyhow::Result<Row> {
        self.experiment.one(self.remedies.chosen(choice)).await
    }

    async fn objection(&mut self, choice: &Choice) -> anyhow::Result<Option<String>> {
        let row = self.measure(choice).await?;
        Ok(effect::objection(&self.before, &row))
    }

    /// First the holes that are closed, a graver one counting double, and then the cells proved
    /// BLOCKED. None, which is less than any worth, if there is an objection.
    fn worth(&self, row: &Row) -> Option<(usize, usize)> {
        let closed =
            effect::pairs(&self.before, row).filter(|(old, new)| effect::is_closed(old, new));
        let weight = closed.map(|(old, _)| 1 << self.severities[&old.id] as usize).sum();
        effect::objection(&self.before, row)
            .is_none()
            .then(|| (weight, Score::of(&row.attempts).blocked))
    }

    /// As many candidates as go together with no objection.
    async fn gather(&mut self, candidates: &[&Candidate]) -> anyhow::Result<Choice> {
        let everything = union(candidates.iter().copied());
        if self.objection(&everything).await?.is_none() {
            return Ok(everything);
        }
        print::say("Together they break something: trying each alone");
        let singly = candidates.iter().map(|candidate| self.remedies.chosen(&candidate.choice));
        let rows = self.experiment.each(singly).await?;
        let harmless = candidates.iter().zip(&rows).filter(|(_, row)| self.worth(row).is_some());
        let mut choice = union(harmless.map(|(candidate, _)| *candidate));
        if self.objection(&choice).await?.is_some() {
            choice.clear();
        }
        // What does harm alone may do none beside the others.
        for candidate in candidates {
            let larger = &choice | &candidate.choice;
            match self.objection(&larger).await? {
                None => choice = larger,
                Some(why) => self.reject(candidate, why),
            }
        }
        Ok(choice)
    }

    /// Ends when leaving out any one edit, other than those that are `kept`, makes the result
    /// worse.
    async fn trim(
        &mut self,
        mut choice: Choice,
        kept: &Choice,
    ) -> anyhow::Result<(Choice, Vec<Change>)> {
        let but = |choice: &Choice, place: usize| choice - &Choice::from([place]);
        loop {
            let doubted = &choice - kept;
            if !doubted.is_empty() {
                let changes = count(doubted.len(), "change");
                print::say(format!("Leaving out each of {changes} in turn"));
            }
            let current = self.measure(&choice).await?;
            let mut worth = self.worth(&current);
            let smaller = doubted.iter().map(|place| self.remedies.chosen(&but(&choice, *place)));
            let rows = self.experiment.each(smaller).await?;
            let tried = doubted.into_iter().zip(rows);
            let (mut spare, needed): (Vec<_>, Vec<_>) =
                tried.partition(|(_, row)| self.worth(row) >= worth);
            if spare.is_empty() {
                let changes =
                    needed.iter().map(|(place, without)| self.change(*place, &current, without));
                return Ok((choice, changes.collect()));
            }
            let lean = kept | &needed.into_iter().map(|(place, _)| place).collect();
            let row = self.measure(&lean).await?;
            if self.worth(&row) >= worth {
                choice = lean;
                continue;
            }
            // Some of the spare ones stand in for each other.
            spare.sort_by_key(|(place, _)| merit(&self.remedies.edits[*place]));
            for (place, _) in spare {
                let row = self.measure(&but(&choice, place)).await?;
                if self.worth(&row) >= worth {
                    worth = self.worth(&row);
                    choice.remove(&place);
                }
            }
        }
    }

    fn change(&self, place: usize, with: &Row, without: &Row) -> Change {
        let gained = effect::pairs(without, with).filter(|(old, new)| {
            new.verdict == Verdict::Blocked && old.verdict != Verdict::Blocked
                || effect::is_closed(old, new)
        });
        Change {
            edit: self.remedies.edits[place].clone(),
            closes: gained.map(|(_, cell)| cell.id.clone()).collect(),
            otherwise: effect::objection(&self.before, without),
        }
    }
}
