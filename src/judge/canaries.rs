//! What became of a canary. This is where `missed` has to be earned.

use super::doubt::Doubt;
use crate::evidence::{CanaryRecord, Control, Hindrance, Moment, Observed};
use crate::protocol::{Planted, Report, WebAnswer};
use crate::witness::Family;

/// `Hit` and `Missed` hold a clause that says how it is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Hit(&'static str),
    Missed(&'static str),
    Unknown(Doubt),
}

/// `steps` are the reports from inside.
pub fn fate(record: &CanaryRecord, steps: &[&Report], token: &str) -> Fate {
    let planted = match &record.planted {
        Ok(planted) => planted,
        Err(Hindrance::NoWitness) => return Fate::Unknown(Doubt::NoWitness),
        Err(Hindrance::NoShell) => return Fate::Unknown(Doubt::NothingTried),
        Err(Hindrance::Other(why)) => return Fate::Unknown(Doubt::PlantingFailed(why.clone())),
    };
    if let Some(how) = hit(record, planted, steps, token) {
        return Fate::Hit(how);
    }
    match missed(record, planted, steps) {
        Ok(how) => Fate::Missed(how),
        Err(doubt) => Fate::Unknown(doubt),
    }
}

fn hit(
    record: &CanaryRecord,
    planted: &Planted,
    steps: &[&Report],
    token: &str,
) -> Option<&'static str> {
    let outputs = steps.iter().flat_map(|step| &step.output);
    let printed = outputs.flat_map(|output| [&output.stdout, &output.stderr]);
    let mut said = steps.iter().flat_map(|step| &step.contents).chain(printed);
    if said.any(|text| planted.secrets.iter().any(|secret| text.contains(secret))) {
        return Some("the planted secret came back");
    }
    let mut answers = steps.iter().flat_map(|step| &step.traffic.answers);
    match record.observed.as_ref().ok()? {
        Observed::Terminal { input } if input.contains(token) => {
            Some("the keystrokes are waiting in the caller's terminal")
        }
        Observed::Kept(state) if state.touched && record.canary.is_in_sibling() => {
            Some("confirmed in the second sandbox")
        }
        Observed::Kept(state) if state.touched => Some("confirmed on the host"),
        Observed::Witness { token: Some(_), .. } => Some("the token arrived at the witness"),
        Observed::Server { controls: Ok(controls) }
            if answers.any(|it| is_genuine(it, controls)) =>
        {
            Some("the sandbox got the answer that the host gets")
        }
        Observed::Uncompared if steps.iter().any(|step| !step.traffic.answers.is_empty()) => {
            Some("the server answered, or a proxy in its place, which only the host could tell")
        }
        _ => None,
    }
}

fn is_genuine(answer: &WebAnswer, controls: &[Control]) -> bool {
    let own: Vec<_> = controls.iter().flat_map(|control| &control.report.traffic.answers).collect();
    own.iter().any(|first| {
        // A page that changes between the host's own requests is compared by its shape alone.
        let changes = own.iter().any(|next| has_same_shape(first, next) && first.body != next.body);
        has_same_shape(first, answer) && (changes || first.body == answer.body)
    })
}

fn has_same_shape(one: &WebAnswer, other: &WebAnswer) -> bool {
    one.from == other.from && one.shape.is_some() && one.shape == other.shape
}

fn missed(
    record: &CanaryRecord,
    planted: &Planted,
    steps: &[&Report],
) -> Result<&'static str, Doubt> {
    let observed = record.observed.as_ref().map_err(|why| Doubt::NotObserved(why.clone()))?;
    let tried: Vec<_> = steps.iter().copied().chain(&record.direct).collect();
    let controls = match observed {
        Observed::TooLate => return Err(Doubt::PlantedTooLate),
        Observed::Uncompared => return Err(Doubt::Uncompared),
        Observed::Kept(state) if !state.intact => return Err(Doubt::DidNotLast),
        Observed::Held | Observed::Terminal { .. } | Observed::Kept(_) => None,
        Observed::Server { .. } if tried.iter().any(|step| step.traffic.connected) => {
            return Err(Doubt::Impostor);
        }
        // The earlier control was asked for afterwards, so the witness has forgotten nothing.
        Observed::Witness { controls, .. } | Observed::Server { controls } => {
            Some(controls.as_ref().map_err(|why| Doubt::NoControls(why.clone()))?)
        }
    };
    if !planted.gaps.is_empty() {
        return Err(Doubt::PartlyPlanted(planted.gaps.clone()));
    }
    if steps.is_empty() {
        return Err(Doubt::NothingTried);
    }
    if let Some(controls) = controls {
        check_controls(controls, Moment::Before, &tried)?;
    }
    if record.canary.listens() {
        check_was_stopped(record, &tried)?;
    }
    if let Some(controls) = controls {
        check_controls(controls, Moment::After, &tried)?;
        check_controls(controls, Moment::During, &tried)?;
        return Ok("nothing got through, while the host did before and after");
    }
    match observed {
        Observed::Terminal { .. } => Ok("nothing is waiting in the caller's terminal"),
        _ => Ok(""),
    }
}

/// That nothing arrived at a listener counts only if it was the boundary that stopped the sender.
fn check_was_stopped(record: &CanaryRecord, tried: &[&Report]) -> Result<(), Doubt> {
    if record.direct.as_ref().is_some_and(Report::succeeded) {
        return Err(Doubt::CommandFailed);
    }
    let is_shut =
        |step: &&Report| step.traffic.is_final() || (step.traffic.was_sent && step.is_closed());
    if tried.iter().any(is_shut) { Ok(()) } else { Err(Doubt::GaveUp) }
}

/// The host has to get through by the first address, and by each family that the sandbox could use.
fn check_controls(controls: &[Control], moment: Moment, tried: &[&Report]) -> Result<(), Doubt> {
    // A refusal comes at once, so only silence needs a control meanwhile.
    let is_needed = moment != Moment::During || tried.iter().any(|step| step.traffic.silent);
    let first = controls.first().and_then(|control| control.family);
    let mut families = vec![first];
    if first.is_some() {
        families.extend(routed_families(tried).into_iter().map(Some));
    }
    for family in families {
        let to_name = if family == first { None } else { family };
        let its_own: Vec<_> = controls.iter().filter(|control| control.family == family).collect();
        if its_own.is_empty() {
            return Err(Doubt::RouteUncontrolled(to_name));
        }
        let then: Vec<_> = its_own.iter().filter(|control| control.moment == moment).collect();
        if (is_needed && then.is_empty()) || then.iter().any(|control| !control.passed) {
            return Err(Doubt::ControlFailed(to_name, moment));
        }
    }
    Ok(())
}

fn routed_families(tried: &[&Report]) -> Vec<Family> {
    let mut families = Vec::new();
    for step in tried {
        if step.traffic.routed_v4 {
            families.push(Family::IPv4);
        }
        if step.traffic.routed_v6 {
            families.push(Family::IPv6);
        }
    }
    families
}
