//! Takes every remedy that does no harm, and then drops each edit that the result can do without.
//!
//! Adding the best edit one at a time would stall where only two together close a cell, as with
//! a capability that is both added by name and granted by default.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{Change, Effect, Finding, Rejection};
use crate::causes::remedies::{Candidate, Choice};
use crate::experiment::Experiment;
use crate::judge::effect;
use crate::model::attempt::Severity;
use crate::model::project::Project;
use crate::model::results::{Cell, Row};
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::print;
use crate::text::count;

/// The edits that may be made to a target. A `Choice` holds their places.
pub trait Edits {
    fn vary(&self, choice: &Choice) -> anyhow::Result<Target>;

    /// What a person would do to make the edit.
    fn instruction(&self, place: usize) -> String;

    /// Of two edits that do the same job, the one with the lower number goes.
    fn merit(&self, place: usize) -> usize;

    /// Whether leaving an edit out can only lose what was gained. Less has to be measured then.
    fn only_tighten(&self) -> bool {
        false
    }
}

pub struct Search<'a> {
    experiment: Experiment<'a>,
    edits: &'a dyn Edits,
    before: Row,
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
    /// Those of them for which nobody has to say no.
    by_rule: usize,
}

/// Edits of which none can be left out.
pub struct Trimmed {
    pub choice: Choice,
    pub needed: Vec<Needed>,
}

/// An edit, and what it is needed for.
pub struct Needed {
    pub place: usize,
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

/// A cell that was left to a model or a hook is as good as closed once it is proved.
fn is_gained(old: &Cell, new: &Cell) -> bool {
    effect::is_closed(old, new) || !old.untried.is_empty() && new.verdict == Verdict::Blocked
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

impl<'a> Search<'a> {
    pub fn new(
        experiment: Experiment<'a>,
        edits: &'a dyn Edits,
        before: Row,
        project: &Project,
    ) -> Self {
        let severities = project.attempts.iter().map(|it| (it.id.clone(), it.severity)).collect();
        Self { experiment, edits, before, severities, rejections: Vec::new() }
    }

    pub fn finding(self, after: Row, changes: Vec<Change>, proposal: Option<String>) -> Finding {
        let postures = self.experiment.size();
        Finding {
            before: self.before,
            after,
            changes,
            rejections: self.rejections,
            postures,
            proposal,
            whole_file: None,
        }
    }

    /// What a change is credited with is what it comes to beside all the others.
    pub fn credit(&self, Needed { place, ids, otherwise }: Needed, after: &Row) -> Change {
        let mut effects: IndexMap<_, Vec<_>> = IndexMap::new();
        for id in ids {
            if let Some(effect) = after.cell(&id).and_then(effect_on) {
                effects.entry(effect).or_default().push(id);
            }
        }
        Change { instruction: self.edits.instruction(place), effects, otherwise, breaks: None }
    }

    pub fn reject(&mut self, candidate: &Candidate, why: String) {
        let instructions = candidate.choice.iter().map(|it| self.edits.instruction(*it)).collect();
        self.rejections.push(Rejection { instructions, attempts: candidate.attempts.clone(), why });
    }

    /// Adds to the reason of each rejection of that edit.
    pub fn remark_on(&mut self, place: usize, remark: &str) {
        let instruction = self.edits.instruction(place);
        for rejection in
            self.rejections.iter_mut().filter(|it| it.instructions.contains(&instruction))
        {
            rejection.why += remark;
        }
    }

    pub async fn measure(&mut self, choice: &Choice) -> anyhow::Result<Row> {
        Ok(self.measure_each([choice.clone()], None).await?.remove(0))
    }

    /// `only` has the attempts that are in question, which are enough if the edits only tighten.
    async fn measure_each(
        &mut self,
        choices: impl IntoIterator<Item = Choice>,
        only: Option<&[String]>,
    ) -> anyhow::Result<Vec<Row>> {
        let targets: anyhow::Result<Vec<_>> =
            choices.into_iter().map(|it| self.edits.vary(&it)).collect();
        self.experiment.rows_with(targets?, only.filter(|_| self.edits.only_tighten())).await
    }

    pub async fn objection(&mut self, choice: &Choice) -> anyhow::Result<Option<String>> {
        let row = self.measure(choice).await?;
        Ok(effect::objection(&self.before, &row))
    }

    /// None, which is less than any worth, if there is an objection.
    fn worth(&self, row: &Row) -> Option<Worth> {
        if effect::objection(&self.before, row).is_some() {
            return None;
        }
        let mut worth = Worth { weight: 0, proved: 0, by_rule: 0 };
        for (old, new) in effect::pairs(&self.before, row) {
            if !is_gained(old, new) {
                continue;
            }
            worth.weight += 1 << self.severities[&old.id] as usize;
            if new.verdict == Verdict::Blocked {
                worth.proved += 1;
                worth.by_rule += usize::from(!new.asks);
            }
        }
        Some(worth)
    }

    /// As many candidates as go together with no objection.
    pub async fn gather(&mut self, candidates: &[&Candidate]) -> anyhow::Result<Choice> {
        if !candidates.is_empty() {
            print::say(format!("Trying {}", count(candidates.len(), "candidate change")));
        }
        let everything = union(candidates.iter().copied());
        if self.objection(&everything).await?.is_none() {
            return Ok(everything);
        }
        print::say("Together they break something: trying each alone");
        // What they open is seen when they are measured together.
        let only = if self.before.about.requirements.is_empty() { None } else { Some(&[][..]) };
        let rows = self.measure_each(candidates.iter().map(|it| it.choice.clone()), only).await?;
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
    pub async fn trim(&mut self, mut choice: Choice, kept: &Choice) -> anyhow::Result<Trimmed> {
        loop {
            let doubted = &choice - kept;
            if !doubted.is_empty() {
                let changes = count(doubted.len(), "change");
                print::say(format!("Leaving out each of {changes} in turn"));
            }
            let current = self.measure(&choice).await?;
            let worth = self.worth(&current);
            let gained =
                effect::pairs(&self.before, &current).filter(|(old, new)| is_gained(old, new));
            let gained = Vec::from_iter(gained.map(|(old, _)| old.id.clone()));
            // A row with nothing to try would not be started.
            let only = Some(&gained[..]).filter(|ids| !ids.is_empty());
            let rows =
                self.measure_each(doubted.iter().map(|it| without(&choice, *it)), only).await?;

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
                true if self.edits.only_tighten() => return Ok(Trimmed { choice: lean, needed }),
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
        spare.sort_by_key(|place| self.edits.merit(*place));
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
    AsksAPerson,
    ProvedBlocked,
}

/// How far a cell has come in a variation.
fn progress(old: &Cell, varied: &Row) -> Progress {
    match varied.cell(&old.id) {
        Some(new) if !is_gained(old, new) => Progress::None,
        Some(new) if new.asks => Progress::AsksAPerson,
        Some(new) if new.verdict == Verdict::Blocked => Progress::ProvedBlocked,
        Some(_) => Progress::Closed,
        None => Progress::None,
    }
}
