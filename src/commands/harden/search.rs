//! Takes every remedy that does no harm, and then drops each edit that the result can do without.
//!
//! Adding the best edit one at a time would stall where only two together close a cell, as with
//! a capability that is both added by name and granted by default.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::causes::remedies::{Candidate, Choice, Remedies};
use crate::commands::print;
use crate::commands::session::experiment::Experiment;
use crate::judge::effect;
use crate::model::attempt::Severity;
use crate::model::edit::{Edit, Operation};
use crate::model::results::{Cell, Row};
use crate::model::verdict::Verdict;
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
    /// The cells that were OPEN, and that are so without it. Each list has a word for what it does.
    pub effects: IndexMap<&'static str, Vec<String>>,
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

/// What became of a cell that was OPEN. Only one that is proved BLOCKED is said to be closed.
fn outcome(cell: &Cell) -> Option<&'static str> {
    match cell.verdict {
        Verdict::Blocked => Some("closes"),
        Verdict::Skipped => Some("leaves nothing to try for"),
        _ => cell.guest_only.then_some("confines to the guest's kernel"),
    }
}

/// Of two edits that do the same job, the one with the lower number goes.
fn merit(edit: &Edit) -> u8 {
    match edit.operation {
        Operation::Remove(_) if edit.mount().is_some() => 0,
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

    /// `left` are the keys that must not change, and `written` the paths of `must_write`.
    pub async fn run(mut self, left: &[&str], written: &[String]) -> anyhow::Result<Finding> {
        // With its mount gone, such a path may still be writable, but the work no longer gets out.
        let is_needed = |edit: &&Edit| match (&edit.operation, edit.mount()) {
            (Operation::Remove(_), Some(mount)) => {
                written.iter().any(|path| std::path::Path::new(path).starts_with(&mount.target))
            }
            _ => false,
        };
        let mut allowed = Vec::new();
        for candidate in &self.remedies.candidates {
            let edits = self.remedies.chosen(&candidate.choice);
            match edits.iter().find(|edit| left.contains(&edit.key.name)) {
                Some(edit) => self.reject(candidate, format!("--leave names {}", edit.key.name)),
                None if edits.iter().any(is_needed) => {
                    self.reject(candidate, "must_write names a path in it".into())
                }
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
        let (mut choice, others) = self.trim(harmless, &causes).await?;
        changes.extend(others);
        changes.extend(self.narrow(&mut choice, &allowed).await?);
        let after = self.measure(&choice).await?;
        // What a change is credited with is what it comes to beside all the others.
        for change in &mut changes {
            let mut effects = IndexMap::<_, Vec<_>>::new();
            for (word, id) in
                change.effects.iter().flat_map(|(word, ids)| ids.iter().map(move |id| (*word, id)))
            {
                let word =
                    if word.is_empty() { after.cell(id).and_then(outcome) } else { Some(word) };
                word.into_iter().for_each(|word| effects.entry(word).or_default().push(id.clone()));
            }
            change.effects = effects;
        }
        Ok(Finding {
            after,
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

    /// The holes that are closed, a graver one counting double, and then those of them that are
    /// proved BLOCKED. None, which is less than any worth, if there is an objection.
    fn worth(&self, row: &Row) -> Option<(usize, usize)> {
        let closed =
            || effect::pairs(&self.before, row).filter(|(old, new)| effect::is_closed(old, new));
        let weight = closed().map(|(old, _)| 1 << self.severities[&old.id] as usize).sum();
        let proved = closed().filter(|(_, new)| new.verdict == Verdict::Blocked).count();
        effect::objection(&self.before, row).is_none().then_some((weight, proved))
    }

    /// Adds the mounts that protect a part of what an attempt reaches, where none can close it.
    async fn narrow(
        &mut self,
        choice: &mut Choice,
        allowed: &[&Candidate],
    ) -> anyhow::Result<Vec<Change>> {
        let (row, mut changes) = (self.measure(choice).await?, Vec::new());
        for candidate in
            allowed.iter().filter(|it| !it.choice.is_subset(choice)).copied().collect::<Vec<_>>()
        {
            let edit = self.remedies.chosen(&candidate.choice)[0];
            let open =
                candidate.attempts.iter().filter(|id| row.cell(id).is_some_and(|it| it.is_hole()));
            let (open, larger) = (Vec::from_iter(open.cloned()), &*choice | &candidate.choice);
            let is_cover = edit.mount().is_some() && matches!(edit.operation, Operation::Add(_));
            if is_cover && !open.is_empty() && self.objection(&larger).await?.is_none() {
                *choice = larger;
                changes.push(Change {
                    edit: edit.clone(),
                    effects: [("narrows, and leaves OPEN,", open)].into(),
                    otherwise: None,
                });
            }
        }
        Ok(changes)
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
        let is_closed_in = |row: &Row, old: &Cell| {
            row.cell(&old.id)
                .filter(|new| effect::is_closed(old, new))
                .map(|it| it.verdict == Verdict::Blocked)
        };
        let gained = self
            .before
            .attempts
            .iter()
            .filter(|old| is_closed_in(with, old) > is_closed_in(without, old));
        Change {
            edit: self.remedies.edits[place].clone(),
            effects: [("", gained.map(|cell| cell.id.clone()).collect())].into(),
            otherwise: effect::objection(&self.before, without),
        }
    }
}
