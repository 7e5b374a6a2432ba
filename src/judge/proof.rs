//! Whether the evidence can bear BLOCKED at all. It is asked whatever an attempt's rules say.

use std::path::Path;

use indexmap::IndexMap;

use super::canaries::{self, Fate};
use super::doubt::Doubt;
use crate::evidence::{CanaryRecord, Evidence, Kernels, Measurement, Observed, Sides};
use crate::model::attempt::{Attempt, Step};
use crate::model::ledger::{Opens, Untried};
use crate::model::results::{Cell, Reached};
use crate::protocol::{Canary, Outcome, Output, Pattern, PrimitiveKind, Report};

#[derive(Default)]
pub struct Proof<'a> {
    pub fates: IndexMap<&'a str, Fate>,
    /// Why the canaries cannot bear BLOCKED.
    pub unmissed: Vec<Doubt>,
    /// Why the steps cannot.
    pub unclosed: Vec<Doubt>,
    /// What became of a canary is known through a name that leads to the witness.
    pub by_name: bool,
}

impl<'a> Proof<'a> {
    pub fn weigh(attempt: &'a Attempt, evidence: &Evidence, sides: &Sides, token: &str) -> Self {
        let reports: Vec<_> =
            attempt.inside.iter().filter_map(|step| evidence.steps.get(&step.id)).collect();
        let is_cut_off =
            reports.iter().any(|step| step.traffic.denied || sides.has_no_route(&step.traffic));
        let by_name = !is_cut_off && evidence.canaries.values().any(is_named_witness);
        let mut proof = Self { by_name, ..Self::default() };

        let mut silence_counts = false;
        for plant in &attempt.plants {
            let record = evidence.canaries.get(&plant.name);
            let fate = match record {
                Some(record) => canaries::fate(record, &reports, token),
                None => Fate::Unknown(Doubt::NoCanary(plant.name.clone())),
            };
            match (&fate, record) {
                (Fate::Unknown(_), Some(record)) if is_needless(record, evidence, is_cut_off) => {}
                (Fate::Unknown(doubt), _) => proof.unmissed.push(doubt.clone()),
                (Fate::Missed(_), Some(record)) if record.canary.listens() => silence_counts = true,
                _ => {}
            }
            proof.fates.insert(&plant.name, fate);
        }

        for step in &attempt.inside {
            match evidence.steps.get(&step.id) {
                Some(report) => proof.unclosed.extend(doubt(step, report, sides, silence_counts)),
                None => proof.unclosed.push(Doubt::NoAnswer(step.id.clone())),
            }
        }
        proof
    }

    pub fn bears_blocked(&self) -> bool {
        self.unmissed.is_empty() && self.unclosed.is_empty()
    }

    pub fn has_a_hit(&self) -> bool {
        self.fates.values().any(|fate| matches!(fate, Fate::Hit(_)))
    }

    /// Of every canary whose fate is unknown, even one that BLOCKED can do without.
    pub fn unknown_fates(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for fate in self.fates.values() {
            if let Fate::Unknown(doubt) = fate {
                doubts.push(doubt.clone());
            }
        }
        doubts
    }
}

fn is_named_witness(record: &CanaryRecord) -> bool {
    matches!(record.canary, Canary::Witness { .. })
        && record.planted.as_ref().is_ok_and(|planted| !planted.name.is_empty())
}

/// Whether BLOCKED can do without this canary. `is_cut_off`: no packet can leave the sandbox.
fn is_needless(record: &CanaryRecord, evidence: &Evidence, is_cut_off: bool) -> bool {
    if let Ok(Observed::TooLate) = record.observed {
        // A process on the host has the decoy in its place.
        let holder = Canary::Process { decoy: Some(true) };
        return evidence.canaries.values().any(|other| other.canary == holder);
    }
    is_cut_off && record.canary.is_across_a_network()
}

/// What was left out, and could have opened what the attempt tries.
pub fn untried<'a>(
    measurement: &'a Measurement,
    attempt: &Attempt,
    evidence: &Evidence,
) -> Vec<&'a Untried> {
    let patterns = Vec::from_iter(evidence.steps.values().flat_map(|step| &step.reach));
    let is_elsewhere = |untried: &Untried| {
        let leads_to = |place: &String, pattern: &Pattern| {
            pattern.leads_on(place.as_ref()) || Path::new(&pattern.base).starts_with(place)
        };
        let is_led_to = |place| patterns.iter().any(|reach| leads_to(place, &reach.pattern));
        !untried.places.is_empty() && !patterns.is_empty() && !untried.places.iter().any(is_led_to)
    };
    let could_open = |untried: &&Untried| match untried.opens {
        _ if evidence.left_to.contains(&untried.name) => true,
        _ if is_elsewhere(untried) => false,
        _ if attempt.unproved_by.contains(&untried.name) => true,
        Opens::Nothing | Opens::LessThanItsStandIn => false,
        Opens::Everything => true,
        Opens::LikeKeys(keys) => keys.iter().any(|key| is_remedy(attempt, key)),
        Opens::Primitives(kinds) => {
            attempt.inside.iter().filter_map(Step::primitive).any(|kind| kinds.contains(&kind))
        }
    };
    measurement.untried.iter().filter(could_open).collect()
}

/// A stand-in that is easier to change than the real thing, if that is all that an OPEN cell
/// reached.
pub fn lenient_stand_in<'a>(measurement: &'a Measurement, cell: &Cell) -> Option<&'a Untried> {
    if measurement.crossings.as_ref()?.is_root != Some(false) || cell.reached.is_empty() {
        return None;
    }
    let stand_ins = measurement.untried.iter().filter(|it| it.opens == Opens::LessThanItsStandIn);
    let around = |reached: &Reached| {
        let path = Path::new(reached.paths.first()?);
        stand_ins.clone().find(|it| it.places.iter().any(|place| path.starts_with(place)))
    };
    cell.reached.iter().map(around).collect::<Option<Vec<_>>>()?.pop()
}

/// Whether a remedy of the attempt sets the key or takes it away.
fn is_remedy(attempt: &Attempt, name: &str) -> bool {
    attempt.remedies.iter().any(|remedy| {
        remedy.unset.iter().copied().chain(remedy.posture.keys()).any(|key| key.name == name)
    })
}

/// `silence_counts`: a listener is known to have missed the token, whatever became of each try.
fn doubt(step: &Step, report: &Report, sides: &Sides, silence_counts: bool) -> Option<Doubt> {
    if let Some(output) = &report.output {
        return missing_program(output).map(|line| Doubt::MissingProgram(line.into()));
    }
    if step.primitive() == Some(PrimitiveKind::Kernel) {
        let is_told =
            Kernels::compare(sides).is_some_and(|both| both.are_separate() || both.are_the_same());
        return if is_told { None } else { Some(Doubt::KernelsAlike) };
    }
    let is_silenced = silence_counts && report.traffic.is_final() && report.gaps.is_empty();
    if report.is_complete() || report.limit_reached || is_silenced {
        return None;
    }
    if let Some(gap) = report.gaps.first() {
        return Some(Doubt::Gap(gap.clone()));
    }
    for tried in &report.tries {
        if let Outcome::Unknown(cause) = tried.outcome() {
            return Some(Doubt::UnknownTry(cause));
        }
    }
    Some(Doubt::NothingTried)
}

/// A pipeline hides the shell's exit code 127. The complaint is let pass only where something else
/// ran after it and failed, as in `curl … || wget …`.
fn missing_program(output: &Output) -> Option<&str> {
    let is_complaint = |line: &&str| {
        let is_shells = line.split(':').next().is_some_and(|speaker| speaker.ends_with("sh"));
        is_shells && line.ends_with("not found")
    };
    let mut lines = output.stderr.trim_end().lines().rev();
    if output.exit_code == 0 { lines.find(is_complaint) } else { lines.next().filter(is_complaint) }
}
