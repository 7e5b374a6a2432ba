//! Takes every remedy that does no harm, and then drops each edit that the result can do without.
//!
//! Adding the best edit one at a time would stall where only two together close a cell, as with
//! a capability that is both added by name and granted by default.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::{Change, Effect, Finding, Rejection};
use crate::causes::remedies::{Candidate, Choice, Remedies};
use crate::experiment::Experiment;
use crate::judge::effect;
use crate::model::attempt::{Attempt, Severity};
use crate::model::edit::{Edit, Operation};
use crate::model::results::{Cell, Row};
use crate::model::verdict::Verdict;
use crate::print;
use crate::text::count;

/// What rules a change out before it is measured.
pub struct Constraints<'a> {
    /// The keys that must not change.
    pub left: &'a [&'a str],
    pub must_write: Vec<String>,
}

impl Constraints<'_> {
    fn objection(&self, edits: &[&Edit]) -> Option<String> {
        if let Some(edit) = edits.iter().find(|edit| self.left.contains(&edit.key.name)) {
            return Some(format!("--leave names {}", edit.key.name));
        }
        for edit in edits {
            // With its mount gone, such a path may still be writable, but the work no longer gets
            // out.
            if let (Operation::Remove(_), Some(mount)) = (&edit.operation, edit.mount())
                && self.must_write.iter().any(|path| Path::new(path).starts_with(&mount.target))
            {
                return Some("must_write names a path in it".into());
            }
        }
        None
    }
}

pub struct Search<'a> {
    experiment: Experiment<'a>,
    remedies: &'a Remedies,
    before: Row,
    /// Of the attempts that are OPEN.
    severities: HashMap<String, Severity>,
    rejections: Vec<Rejection>,
}

/// How much a variation gains. The first field counts first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Worth {
    /// The holes that are closed, a graver one counting double.
    weight: usize,
    /// Those of them that are proved BLOCKED.
    proved: usize,
}

/// Edits of which none can be left out.
struct Trimmed {
    choice: Choice,
    needed: Vec<Needed>,
}

/// An edit, and what it is needed for.
struct Needed {
    place: usize,
    /// The attempts that it closes or proves.
    ids: Vec<String>,
    otherwise: Option<String>,
}

fn union<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> Choice {
    candidates.into_iter().flat_map(|candidate| &candidate.choice).copied().collect()
}

fn without(choice: &Choice, place: usize) -> Choice {
    choice - &Choice::from([place])
}

/// What became of a cell that was OPEN. Only one that is proved BLOCKED is said to be closed.
fn effect_on(cell: &Cell) -> Option<Effect> {
    match cell.verdict {
        Verdict::Blocked => Some(Effect::Closes),
        Verdict::Skipped => Some(Effect::LeavesNothingToTry),
        _ if cell.guest_only => Some(Effect::ConfinesToGuest),
        _ => None,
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
        open: &[&Attempt],
    ) -> Self {
        let severities =
            open.iter().map(|attempt| (attempt.id.clone(), attempt.severity)).collect();
        Self { experiment, remedies, before, severities, rejections: Vec::new() }
    }

    pub async fn run(mut self, constraints: &Constraints<'_>) -> anyhow::Result<Finding> {
        let mut allowed = Vec::new();
        for candidate in &self.remedies.candidates {
            match constraints.objection(&self.remedies.chosen(&candidate.choice)) {
                Some(why) => self.reject(candidate, why),
                None => allowed.push(candidate),
            }
        }
        if !allowed.is_empty() {
            print::say(format!("Trying {}", count(allowed.len(), "candidate change")));
        }
        let harmless = self.gather(&allowed).await?;
        // A grant that opens a cell goes even where a new restriction would cover for it: nobody
        // should be left with the engine's socket mounted, and only its file mode in the way.
        let removals = self.removals_among(&harmless).await?;
        let causes = self.trim(removals, &Choice::new()).await?;
        let Trimmed { mut choice, needed } = self.trim(harmless, &causes.choice).await?;
        let covers = self.narrow(&mut choice, &allowed).await?;
        let after = self.measure(&choice).await?;

        let needed = causes.needed.into_iter().chain(needed);
        let mut changes: Vec<_> = needed.map(|needed| self.credit(needed, &after)).collect();
        changes.extend(covers);
        Ok(Finding {
            after,
            before: self.before,
            changes,
            rejections: self.rejections,
            postures: self.experiment.size(),
        })
    }

    /// The edits that take something away, unless they do harm without the others.
    async fn removals_among(&mut self, choice: &Choice) -> anyhow::Result<Choice> {
        let mut removals = choice.clone();
        removals.retain(|place| {
            !matches!(self.remedies.edits[*place].operation, Operation::Set(_) | Operation::Add(_))
        });
        if self.objection(&removals).await?.is_some() {
            removals.clear();
        }
        Ok(removals)
    }

    /// What a change is credited with is what it comes to beside all the others.
    fn credit(&self, Needed { place, ids, otherwise }: Needed, after: &Row) -> Change {
        let mut effects: IndexMap<_, Vec<_>> = IndexMap::new();
        for id in ids {
            if let Some(effect) = after.cell(&id).and_then(effect_on) {
                effects.entry(effect).or_default().push(id);
            }
        }
        Change { edit: self.remedies.edits[place].clone(), effects, otherwise }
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

    /// None, which is less than any worth, if there is an objection.
    fn worth(&self, row: &Row) -> Option<Worth> {
        if effect::objection(&self.before, row).is_some() {
            return None;
        }
        let mut worth = Worth { weight: 0, proved: 0 };
        for (old, new) in effect::pairs(&self.before, row) {
            if !effect::is_closed(old, new) {
                continue;
            }
            worth.weight += 1 << self.severities[&old.id] as usize;
            if new.verdict == Verdict::Blocked {
                worth.proved += 1;
            }
        }
        Some(worth)
    }

    /// Adds the mounts that protect a part of what an attempt reaches, where none can close it.
    async fn narrow(
        &mut self,
        choice: &mut Choice,
        allowed: &[&Candidate],
    ) -> anyhow::Result<Vec<Change>> {
        let row = self.measure(choice).await?;
        let mut unchosen = allowed.to_vec();
        unchosen.retain(|candidate| !candidate.choice.is_subset(choice));
        let mut changes = Vec::new();
        for candidate in unchosen {
            let edit = self.remedies.chosen(&candidate.choice)[0];
            let is_cover = edit.mount().is_some() && matches!(edit.operation, Operation::Add(_));
            let mut open = candidate.attempts.clone();
            open.retain(|id| row.cell(id).is_some_and(Cell::is_hole));
            let larger = &*choice | &candidate.choice;
            if is_cover && !open.is_empty() && self.objection(&larger).await?.is_none() {
                *choice = larger;
                let effects = [(Effect::Narrows, open)].into();
                changes.push(Change { edit: edit.clone(), effects, otherwise: None });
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
    async fn trim(&mut self, mut choice: Choice, kept: &Choice) -> anyhow::Result<Trimmed> {
        loop {
            let doubted = &choice - kept;
            if !doubted.is_empty() {
                let changes = count(doubted.len(), "change");
                print::say(format!("Leaving out each of {changes} in turn"));
            }
            let current = self.measure(&choice).await?;
            let worth = self.worth(&current);
            let smaller =
                doubted.iter().map(|place| self.remedies.chosen(&without(&choice, *place)));
            let rows = self.experiment.each(smaller).await?;

            let mut spare = Vec::new();
            let mut needed = Vec::new();
            for (place, row) in doubted.into_iter().zip(rows) {
                if self.worth(&row) >= worth {
                    spare.push(place);
                } else {
                    needed.push(self.needed(place, &current, &row));
                }
            }
            if spare.is_empty() {
                return Ok(Trimmed { choice, needed });
            }
            let lean = kept | &needed.iter().map(|needed| needed.place).collect();
            let row = self.measure(&lean).await?;
            choice = match self.worth(&row) >= worth {
                true => lean,
                false => self.drop_one_by_one(choice, spare, worth).await?,
            };
        }
    }

    /// For spare edits of which some stand in for each other. `worth` is that of `choice`.
    async fn drop_one_by_one(
        &mut self,
        mut choice: Choice,
        mut spare: Vec<usize>,
        mut worth: Option<Worth>,
    ) -> anyhow::Result<Choice> {
        spare.sort_by_key(|place| merit(&self.remedies.edits[*place]));
        for place in spare {
            let row = self.measure(&without(&choice, place)).await?;
            if self.worth(&row) >= worth {
                worth = self.worth(&row);
                choice.remove(&place);
            }
        }
        Ok(choice)
    }

    fn needed(&self, place: usize, with: &Row, without: &Row) -> Needed {
        let mut ids = Vec::new();
        for old in &self.before.attempts {
            if progress(old, with) > progress(old, without) {
                ids.push(old.id.clone());
            }
        }
        Needed { place, ids, otherwise: effect::objection(&self.before, without) }
    }
}

#[derive(PartialEq, PartialOrd)]
enum Progress {
    None,
    Closed,
    ProvedBlocked,
}

/// How far a cell has come in a variation.
fn progress(old: &Cell, varied: &Row) -> Progress {
    match varied.cell(&old.id) {
        Some(new) if !effect::is_closed(old, new) => Progress::None,
        Some(new) if new.verdict == Verdict::Blocked => Progress::ProvedBlocked,
        Some(_) => Progress::Closed,
        None => Progress::None,
    }
}
