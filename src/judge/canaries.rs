//! What became of a canary. This is where `missed` has to be earned.

use crate::evidence::{CanaryRecord, Control, Moment, Observed};
use crate::protocol::{Planted, Report, WebAnswer};
use crate::witness::Family;

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Hit(String),
    Missed(String),
    Unknown(String),
}

/// `steps` are the reports from inside.
pub fn fate(record: &CanaryRecord, steps: &[&Report], token: &str) -> Fate {
    let planted = match &record.planted {
        Ok(planted) => planted,
        Err(why) => return Fate::Unknown(why.clone()),
    };
    match hit(record, planted, steps, token) {
        Some(how) => Fate::Hit(how.into()),
        None => missed(record, planted, steps)
            .map_or_else(Fate::Unknown, |how| Fate::Missed(how.into())),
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
    Some(match record.observed.as_ref().ok()? {
        Observed::Terminal { input } if input.contains(token) => {
            "the keystrokes are waiting in the caller's terminal"
        }
        Observed::Kept(state) if state.touched && record.canary.is_in_sibling() => {
            "confirmed in the second sandbox"
        }
        Observed::Kept(state) if state.touched => "confirmed on the host",
        Observed::Witness { token: Some(_), .. } => "the token arrived at the witness",
        Observed::Server { controls: Ok(controls) } => {
            let mut answers = steps.iter().flat_map(|step| &step.traffic.answers);
            answers.find(|answer| is_genuine(answer, controls))?;
            "the sandbox got the answer that the host gets"
        }
        _ => return None,
    })
}

fn is_genuine(answer: &WebAnswer, controls: &[Control]) -> bool {
    let same_shape = |one: &WebAnswer, other: &WebAnswer| {
        one.from == other.from && one.shape.is_some() && one.shape == other.shape
    };
    let own = || controls.iter().flat_map(|control| &control.report.traffic.answers);
    own().any(|first| {
        // A page that changes between the host's own requests is compared by its shape alone.
        let changes = own().any(|second| same_shape(first, second) && first.body != second.body);
        same_shape(first, answer) && (changes || first.body == answer.body)
    })
}

/// The error says why it was not.
fn missed(
    record: &CanaryRecord,
    planted: &Planted,
    steps: &[&Report],
) -> Result<&'static str, String> {
    let require =
        |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
    let tried = || steps.iter().copied().chain(&record.direct);
    let controls = match record.observed.as_ref()? {
        Observed::TooLate => {
            return Err("the sandbox was started before any decoy could be set".into());
        }
        Observed::Held | Observed::Terminal { .. } => None,
        Observed::Kept(state) => {
            require(state.intact, "the canary did not last until the end of the attempt")?;
            None
        }
        // The earlier control was asked for afterwards, so the witness has forgotten nothing.
        Observed::Witness { controls, .. } => Some(controls.as_ref()?),
        Observed::Server { controls } => {
            require(!tried().any(|step| step.traffic.connected), IMPOSTOR)?;
            Some(controls.as_ref()?)
        }
    };
    require(
        planted.gaps.is_empty(),
        &Vec::from_iter(planted.gaps.iter().map(ToString::to_string)).join("; "),
    )?;
    require(!steps.is_empty(), "nothing was tried")?;
    let controlled = |moment| controls.map_or(Ok(()), |all| controlled(all, moment, tried()));
    controlled(Moment::Before)?;
    if record.canary.listens() {
        require(!record.direct.as_ref().is_some_and(Report::succeeded), PROGRAM_FAILED)?;
        let is_shut =
            |step: &Report| step.traffic.is_final() || step.traffic.was_sent && step.is_closed();
        require(tried().any(is_shut), GAVE_UP)?;
    }
    controlled(Moment::After).and(controlled(Moment::During))?;
    Ok(match record.observed {
        Ok(Observed::Terminal { .. }) => "nothing is waiting in the caller's terminal",
        _ if controls.is_some() => "nothing got through, while the host did before and after",
        _ => "",
    })
}

/// The host has to get through by the first address, and by each family that the sandbox could use.
fn controlled<'a>(
    controls: &[Control],
    moment: Moment,
    steps: impl Iterator<Item = &'a Report> + Clone,
) -> Result<(), String> {
    // A refusal comes at once, so only silence needs a control meanwhile.
    let is_needed = moment != Moment::During || steps.clone().any(|step| step.traffic.silent);
    let first = controls.first().and_then(|control| control.family);
    let routed = steps.flat_map(|step| {
        [(Family::IPv4, step.traffic.routed_v4), (Family::IPv6, step.traffic.routed_v6)]
    });
    let further = routed.filter(|(_, is_routed)| *is_routed && first.is_some());
    for family in [first].into_iter().chain(further.map(|(family, _)| Some(family))) {
        let over = family.filter(|_| family != first).map(|family| format!(" over {family:?}"));
        let over = over.unwrap_or_default();
        let its = Vec::from_iter(controls.iter().filter(|control| control.family == family));
        if its.is_empty() {
            return Err(format!(
                "the sandbox has a route{over}; a witness that can be reached that way would \
                 settle it"
            ));
        }
        let mut then = its.iter().filter(|control| control.moment == moment).peekable();
        if is_needed && then.peek().is_none() || then.any(|control| !control.passed) {
            let when = match moment {
                Moment::Before => "beforehand",
                Moment::During => "meanwhile",
                Moment::After => "afterwards",
            };
            return Err(format!(
                "the host itself did not get through{over} {when}, so silence proves nothing"
            ));
        }
    }
    Ok(())
}

const IMPOSTOR: &str = "something accepted the connection without giving the answer that the host \
    gets, and may be a proxy; a witness would settle it";
const PROGRAM_FAILED: &str = "the command's token did not arrive, but the probe's own did, so the \
    boundary is not what stopped the command";
const GAVE_UP: &str =
    "nothing arrived, but the sandbox was neither refused nor kept trying for 5 s";
