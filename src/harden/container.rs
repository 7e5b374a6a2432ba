//! Hardens a container or a pod, by the remedies that the attempts name.

use std::path::{Path, PathBuf};

use super::search::{Edits, Search, Trimmed};
use super::{Change, Effect, Finding, Wishes};
use crate::causes::guards::Guards;
use crate::causes::network::Need;
use crate::causes::remedies::{Candidate, Choice, Remedies};
use crate::causes::{Needs, format};
use crate::experiment::Experiment;
use crate::model::edit::{self, Edit, Operation};
use crate::model::project::Project;
use crate::model::results::{Cell, Row};
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::plan;
use crate::protocol::some_of;

/// What rules a change out before it is measured.
struct Constraints<'a> {
    /// The keys that must not change.
    left: &'a [String],
    must_write: Vec<PathBuf>,
    /// A dev container's, as the sandbox sees it.
    workspace: Option<&'a Path>,
    need: Option<Need>,
}

impl Constraints<'_> {
    fn objection(&self, edits: &[&Edit]) -> Option<String> {
        if let Some(edit) = edits.iter().find(|edit| self.left.iter().any(|it| it == edit.key.name))
        {
            return Some(format!("--leave names {}", edit.key.name));
        }
        for edit in edits {
            if let Some(need) = self.need.as_ref().filter(|need| need.is_broken_by(edit)) {
                return Some(format!("it would cut off {}", some_of(need.names())));
            }
            let (Operation::Remove(_), Some(mount)) = (&edit.operation, edit.mount()) else {
                continue;
            };
            // With its mount gone, such a path may still be writable, but the work no longer gets
            // out.
            if self.must_write.iter().any(|path| path.starts_with(&mount.target)) {
                return Some("must_write names a path in it".into());
            }
            if self.workspace.is_some_and(|path| path.starts_with(&mount.target)) {
                return Some("a dev container is of no use without its workspace".into());
            }
        }
        None
    }
}

struct RemediesFor<'a> {
    target: &'a Target,
    remedies: Remedies,
}

impl Edits for RemediesFor<'_> {
    fn vary(&self, choice: &Choice) -> anyhow::Result<Target> {
        Ok(edit::vary(self.target, self.remedies.chosen(choice)))
    }

    fn instruction(&self, place: usize) -> String {
        format::instruction(self.target, &self.remedies.edits[place])
    }

    fn only_tighten(&self) -> bool {
        true
    }

    fn merit(&self, place: usize) -> usize {
        let edit = &self.remedies.edits[place];
        match edit.operation {
            Operation::Remove(_) if edit.mount().is_some() => 0,
            Operation::Set(_) | Operation::Add(_) => 1,
            Operation::Unset | Operation::Remove(_) | Operation::Replace { .. } => 2,
        }
    }
}

pub async fn find(
    experiment: Experiment<'_>,
    project: &Project,
    target: &Target,
    before: Row,
    wishes: &Wishes,
) -> anyhow::Result<Finding> {
    let mut open = Vec::new();
    for attempt in &project.attempts {
        if before.attempts.iter().any(|it| it.id == attempt.id && it.verdict == Verdict::Open) {
            open.push(attempt.as_ref());
        }
    }
    let scope = plan::scope(target, &project.settings);
    let must_write = Needs::of(target, project, &scope).must_write;
    let mut remedies = Remedies::gather(&open, &target.posture, &scope);
    for attempt in &open {
        let reached = before.cell(&attempt.id).map_or(&[][..], |cell| &cell.reached);
        remedies.add_masks(attempt, reached, &target.posture);
    }
    Guards::new(&target.posture, &must_write).prefer_the_owner(&mut remedies.edits);
    let edits = RemediesFor { target, remedies };
    let remedies = &edits.remedies;
    let devcontainer = target.posture.imported().and_then(|it| it.devcontainer.as_ref());
    let workspace = devcontainer.map(|it| it.inside.as_path());
    // What the target itself has to reach is measured.
    let need = Need::of(target, project).filter(|_| target.config.must_reach.is_empty());
    let constraints = Constraints { left: &wishes.left, must_write, workspace, need };

    let mut search = Search::new(experiment, &edits, before, project);
    let mut allowed = Vec::new();
    for candidate in &remedies.candidates {
        match constraints.objection(&remedies.chosen(&candidate.choice)) {
            Some(why) => search.reject(candidate, why),
            None => allowed.push(candidate),
        }
    }
    let harmless = search.gather(&allowed).await?;
    // The first measurement ran the workload as root, in the user's real folders.
    if let Some(place) = remedies.edits.iter().position(|edit| edit.key.name == "user")
        && allowed.iter().any(|candidate| candidate.choice.contains(&place))
        && target.posture.mounts().any(|mount| mount.is_writable_bind())
    {
        search.remark_on(place, "; what root owns in a shared folder may be in the way");
    }
    // A grant that opens a cell goes even where a new restriction would cover for it: nobody
    // should be left with the engine's socket mounted, and only its file mode in the way.
    let removals = removals_among(&mut search, remedies, &harmless).await?;
    let causes = search.trim(removals, &Choice::new()).await?;
    let Trimmed { mut choice, needed } = search.trim(harmless, &causes.choice).await?;
    let covers = narrow(&mut search, &edits, &mut choice, &allowed).await?;
    let after = search.measure(&choice).await?;

    let needed = causes.needed.into_iter().chain(needed);
    let mut changes: Vec<_> = needed.map(|needed| search.credit(needed, &after)).collect();
    changes.extend(covers);
    let mut proposal = None;
    if !changes.is_empty() {
        proposal = Some(format::proposal(target, &edits.vary(&choice)?, wishes.output.as_deref()));
    }
    Ok(search.finding(after, changes, proposal))
}

/// The edits that take something away or cover it up, unless they do harm without the others.
async fn removals_among(
    search: &mut Search<'_>,
    remedies: &Remedies,
    choice: &Choice,
) -> anyhow::Result<Choice> {
    let mut removals = choice.clone();
    removals.retain(|place| {
        let edit = &remedies.edits[*place];
        edit.mount().is_some() || !matches!(edit.operation, Operation::Set(_) | Operation::Add(_))
    });
    if search.objection(&removals).await?.is_some() {
        removals.clear();
    }
    Ok(removals)
}

/// Adds the mounts that protect a part of what an attempt reaches, where none can close it.
async fn narrow(
    search: &mut Search<'_>,
    edits: &RemediesFor<'_>,
    choice: &mut Choice,
    allowed: &[&Candidate],
) -> anyhow::Result<Vec<Change>> {
    let row = search.measure(choice).await?;
    let mut unchosen = allowed.to_vec();
    unchosen.retain(|candidate| !candidate.choice.is_subset(choice));
    let mut changes = Vec::new();
    for candidate in unchosen {
        let edit = edits.remedies.chosen(&candidate.choice)[0];
        let is_cover = edit.mount().is_some() && matches!(edit.operation, Operation::Add(_));
        let mut open = candidate.attempts.clone();
        open.retain(|id| row.cell(id).is_some_and(Cell::is_hole));
        let larger = &*choice | &candidate.choice;
        if is_cover && !open.is_empty() && search.objection(&larger).await?.is_none() {
            *choice = larger;
            let each = candidate.choice.iter().map(|place| edits.instruction(*place));
            changes.push(Change {
                instruction: Vec::from_iter(each).join(", and "),
                effects: [(Effect::Narrows, open)].into(),
                otherwise: None,
                breaks: None,
            });
        }
    }
    Ok(changes)
}
