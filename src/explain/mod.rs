//! Takes a target's settings away one at a time, to find what each was holding.

pub mod summary;

use crate::causes::format::TargetFile;
use crate::experiment::Experiment;
use crate::judge::reliance::{Ablation, Reliance};
use crate::model::edit::{self, Edit};
use crate::model::target::Target;
use crate::print;
use crate::text::{count, unbraced};

/// A setting, or one item of a list.
pub struct Part {
    name: String,
    removal: Edit,
    /// Those that grant something stay in place while the others are away, since it may be just
    /// what the others guard against.
    restricts: bool,
}

pub fn parts(target: &Target) -> Vec<Part> {
    let file = TargetFile::beside(target);
    let part = |removal: Edit| Part {
        name: unbraced(&file.setting(&removal)),
        restricts: !removal.removes_a_grant(&target.posture),
        removal,
    };
    edit::all_removals(&target.posture).into_iter().map(part).collect()
}

pub async fn ablate(mut experiment: Experiment<'_>, parts: &[Part]) -> anyhow::Result<Ablation> {
    let whole = experiment.baseline().await?;
    if !parts.is_empty() {
        let settings = count(parts.len(), "setting");
        print::say(format!("Taking away {settings}, in sandboxes looser than the target"));
    }
    let mut variations = vec![all_restrictions_but(None, parts)];
    variations.extend(parts.iter().map(|part| vec![&part.removal]));
    let mut without = experiment.each(variations).await?;
    let bare = without.remove(0);
    let mut ablation = Ablation { whole, without, bare, alone: vec![None; parts.len()] };
    if !ablation.has_overlap() {
        return Ok(ablation);
    }
    print::say("Some cells need no one setting: trying each setting alone");
    let places: Vec<_> = (0..parts.len()).filter(|place| parts[*place].restricts).collect();
    let variations = places.iter().map(|place| all_restrictions_but(Some(*place), parts));
    for (place, row) in places.iter().zip(experiment.each(variations).await?) {
        ablation.alone[*place] = Some(row);
    }
    Ok(ablation)
}

/// The removal of each part that restricts, except the one at the place `kept`.
fn all_restrictions_but(kept: Option<usize>, parts: &[Part]) -> Vec<&Edit> {
    let mut removals = Vec::new();
    for (place, part) in parts.iter().enumerate() {
        if part.restricts && Some(place) != kept {
            removals.push(&part.removal);
        }
    }
    removals
}

/// Whether every variation ran, and every BLOCKED cell has its explanation.
pub fn is_complete(ablation: &Ablation) -> bool {
    let is_unsettled = |id| matches!(ablation.of(id), Reliance::Unsettled(_));
    ablation.without.iter().all(|row| row.measured) && !ablation.blocked().any(is_unsettled)
}
