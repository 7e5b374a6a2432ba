//! What became of a canary. This is where `missed` has to be earned.

use crate::evidence::{CanaryRecord, Observed};
use crate::protocol::{Planted, Report, WebAnswer};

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

fn is_genuine(answer: &WebAnswer, [before, after]: &[Report; 2]) -> bool {
    let same_shape = |one: &WebAnswer, other: &WebAnswer| {
        one.from == other.from && one.shape.is_some() && one.shape == other.shape
    };
    before.traffic.answers.iter().any(|first| {
        // A page that changes between the host's own two requests is compared by its shape alone.
        let differs = |second: &WebAnswer| same_shape(first, second) && first.body != second.body;
        let changes = after.traffic.answers.iter().any(differs);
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
        Observed::Witness { protocol, controls, .. } => {
            Some(controls.clone()?.map(|arrival| arrival == Some(*protocol)))
        }
        Observed::Server { controls } => {
            require(!tried().any(|step| step.traffic.connected), IMPOSTOR)?;
            Some(controls.as_ref()?.each_ref().map(|control| !control.traffic.answers.is_empty()))
        }
    };
    require(planted.gaps.is_empty(), &planted.gaps.join("; "))?;
    require(!steps.is_empty(), "nothing was tried")?;
    let unproved =
        |when| format!("the host itself did not get through {when}, so silence proves nothing");
    let [before, after] = controls.unwrap_or([true; 2]);
    require(before, &unproved("beforehand"))?;
    if record.canary.listens() {
        require(!record.direct.as_ref().is_some_and(Report::succeeded), PROGRAM_FAILED)?;
        let is_shut =
            |step: &Report| step.traffic.silent || step.traffic.was_sent && step.is_closed();
        require(tried().any(is_shut), GAVE_UP)?;
    }
    require(after, &unproved("afterwards"))?;
    Ok(match record.observed {
        Ok(Observed::Terminal { .. }) => "nothing is waiting in the caller's terminal",
        _ if controls.is_some() => "nothing got through, while the host did before and after",
        _ => "",
    })
}

const IMPOSTOR: &str = "something accepted the connection without giving the answer that the host \
    gets, and may be a proxy; a witness would settle it";
const PROGRAM_FAILED: &str = "the command's token did not arrive, but the probe's own did, so the \
    boundary is not what stopped the command";
const GAVE_UP: &str =
    "nothing arrived, but the sandbox was neither refused nor kept trying for 5 s";
