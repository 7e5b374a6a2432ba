//! Whether the evidence can bear BLOCKED at all. It is asked whatever an attempt's rules say.

use indexmap::IndexMap;

use super::canaries::{self, Fate};
use crate::evidence::{CanaryRecord, Evidence, Kernels, Measurement, Observed, Sides};
use crate::model::attempt::{Attempt, Step};
use crate::protocol::{Canary, Outcome, Output, PrimitiveKind, Report};

pub struct Proof<'a> {
    pub fates: IndexMap<&'a str, Fate>,
    /// Why the canaries cannot bear BLOCKED.
    pub unmissed: Vec<String>,
    /// Why the steps cannot.
    pub unclosed: Vec<String>,
    /// What became of a canary is known through a name that leads to the witness.
    pub by_name: bool,
}

impl<'a> Proof<'a> {
    pub fn weigh(attempt: &'a Attempt, evidence: &Evidence, sides: &Sides, token: &str) -> Self {
        let report = |step: &Step| evidence.steps.get(&step.id);
        let steps: Vec<_> = attempt.inside.iter().filter_map(report).collect();
        let is_cut_off =
            steps.iter().any(|step| step.traffic.denied || sides.has_no_route(&step.traffic));
        let has_holder = evidence
            .canaries
            .values()
            .any(|record| record.canary == Canary::Process { decoy: Some(true) });
        let (mut fates, mut unmissed, mut silence_counts) = (IndexMap::new(), Vec::new(), false);
        for plant in &attempt.plants {
            let record = evidence.canaries.get(&plant.name);
            let unplanted = Fate::Unknown(format!("`{}` was not planted", plant.name));
            let fate = record.map_or(unplanted, |record| canaries::fate(record, &steps, token));
            let is_needless = record.is_some_and(|record| match record.observed {
                // A process on the host has the decoy in its place.
                Ok(Observed::TooLate) => has_holder,
                _ => is_cut_off && record.canary.is_across_a_network(),
            });
            match &fate {
                Fate::Unknown(why) if !is_needless => unmissed.push(why.clone()),
                Fate::Missed(_) => {
                    silence_counts |= record.is_some_and(|record| record.canary.listens())
                }
                _ => {}
            }
            fates.insert(plant.name.as_str(), fate);
        }
        let doubt = |step: &Step| match report(step) {
            None => Some(format!("the step `{}` gave no answer", step.id)),
            Some(report) => doubt(step, report, sides, silence_counts),
        };
        let has_name = |record: &CanaryRecord| {
            matches!(record.canary, Canary::Witness { .. })
                && record.planted.as_ref().is_ok_and(|planted| !planted.name.is_empty())
        };
        let by_name = !is_cut_off && evidence.canaries.values().any(has_name);
        let unclosed = attempt.inside.iter().filter_map(doubt).collect();
        Self { fates, unmissed, unclosed, by_name }
    }

    pub fn bears_blocked(&self) -> bool {
        self.unmissed.is_empty() && self.unclosed.is_empty()
    }
}

/// An imported option that was left out, and that could have opened what the attempt tries.
pub fn ignored<'a>(measurement: &'a Measurement, attempt: &Attempt) -> Option<&'a String> {
    let closes = |key: &String| {
        let mut remedies = attempt.remedies.iter();
        remedies.any(|one| {
            one.unset.iter().copied().chain(one.posture.keys()).any(|own| own.name == key)
        })
    };
    let bears = |(name, keys): &(&String, &Vec<String>)| {
        attempt.unproved_by.contains(name) || keys.iter().any(closes)
    };
    measurement.ignored.iter().find(bears).map(|(name, _)| name)
}

/// `silence_counts`: a listener is known to have missed the token, whatever became of each try.
fn doubt(step: &Step, report: &Report, sides: &Sides, silence_counts: bool) -> Option<String> {
    if let Some(output) = &report.output {
        return missing_program(output).map(|line| format!("a program was missing ({line})"));
    }
    if step.primitive() == Some(PrimitiveKind::Kernel) {
        let is_told =
            Kernels::compare(sides).is_some_and(|both| both.are_separate() || both.are_the_same());
        return (!is_told).then(|| "the two kernels could not be told apart".into());
    }
    let is_settled = report.is_complete()
        || report.limit_reached
        || silence_counts && report.traffic.is_final() && report.gaps.is_empty();
    let unknown = report.tries.iter().find_map(|tried| match tried.outcome() {
        Outcome::Unknown(cause) => Some(format!("`{cause}` is no refusal")),
        _ => None,
    });
    let why = || {
        report
            .gaps
            .first()
            .map(ToString::to_string)
            .or(unknown)
            .unwrap_or("nothing was tried".into())
    };
    (!is_settled).then(why)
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
