//! Why a cell is not proved. Each reason gets its words here, and nothing is read back from them.
//!
//! `{:#}` gives the whole of one, with its lists and its rules.

use std::fmt::{self, Display, Formatter};

use crate::evidence::wording::Length;
use crate::evidence::{Moment, Obstacle};
use crate::model::ledger::Untried;
use crate::model::results::{DoubtInfo, DoubtKind};
use crate::protocol::{Gap, HostDoubt, NetworkDoubt, PathDoubt};
use crate::witness::Family;

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// An imported option of this name was left out.
    IgnoredOption(String),
    /// Something else that the real sandbox has.
    LeftOut {
        note: String,
        settle: Option<String>,
    },
    /// Why the attempt as a whole was not tried.
    Untried(String),

    NoWitness,
    /// There is no record of the canary of this name.
    NoCanary(String),
    PlantingFailed(String),
    PartlyPlanted(Vec<Gap>),
    PlantedTooLate,
    /// Why nothing is known of a canary after the attempt.
    NotObserved(String),
    DidNotLast,
    /// Something other than the server took the connection.
    Impostor,
    /// The probe got through where the attempt's own command did not.
    CommandFailed,
    GaveUp,

    /// Why the host made no tries of its own.
    NoControls(String),
    /// Nobody but the sandbox asked the server.
    Uncompared,
    /// In these two, the family is None for the way to the address that the user named.
    RouteUncontrolled(Option<Family>),
    ControlFailed(Option<Family>, Moment),

    /// The step of this id sent no report.
    NoAnswer(String),
    /// With the shell's complaint.
    MissingProgram(String),
    KernelsAlike,
    Gap(Gap),
    /// With the error in which it ended.
    UnknownTry(String),
    NothingTried,
    Host(Obstacle),

    BothRulesHold,
    NeitherRuleHolds {
        open: String,
        blocked: String,
    },
    /// Neither holds, and the attempt's `settle` says this.
    Advice(String),
}

impl Doubt {
    pub fn about(untried: &Untried) -> Self {
        match untried.is_ignored {
            true => Self::IgnoredOption(untried.name.clone()),
            false => Self::LeftOut { note: untried.note.clone(), settle: untried.settle.clone() },
        }
    }

    pub fn info(&self) -> DoubtInfo {
        DoubtInfo { kind: self.kind(), text: self.to_string() }
    }

    fn kind(&self) -> DoubtKind {
        use Doubt::*;
        match self {
            IgnoredOption(_) | LeftOut { .. } => DoubtKind::IgnoredOption,
            NoWitness => DoubtKind::NoWitness,
            NoCanary(_) | PlantingFailed(_) | PartlyPlanted(_) | PlantedTooLate => {
                DoubtKind::NotPlanted
            }
            NotObserved(_) | DidNotLast | Impostor | CommandFailed | GaveUp => DoubtKind::NotMissed,
            NoControls(_) | Uncompared | RouteUncontrolled(_) | ControlFailed(..) => {
                DoubtKind::FailedControl
            }
            Untried(_) | NoAnswer(_) | MissingProgram(_) | NothingTried => DoubtKind::Untried,
            Gap(_) => DoubtKind::Gap,
            UnknownTry(_) => DoubtKind::UnknownTry,
            KernelsAlike | Host(_) => DoubtKind::Host,
            BothRulesHold | NeitherRuleHolds { .. } | Advice(_) => DoubtKind::Undecided,
        }
    }

    /// The evidence tells each of these once, however many doubts have it.
    pub fn sentences(&self, length: Length) -> Vec<String> {
        match self {
            Self::PartlyPlanted(gaps) => gaps.iter().map(|gap| length.of(gap)).collect(),
            _ => vec![length.of(self)],
        }
    }

    /// Those of its sentences that say what would settle it. The message of a failure on the host
    /// does if it can.
    pub fn with_advice(&self) -> Vec<String> {
        use Doubt::*;
        match self {
            PartlyPlanted(gaps) => {
                gaps.iter().filter(|gap| has_advice(gap)).map(ToString::to_string).collect()
            }
            Gap(gap) if has_advice(gap) => vec![self.to_string()],
            NoWitness | Impostor | RouteUncontrolled(_) | Advice(_) | LeftOut { .. } => {
                vec![self.to_string()]
            }
            Untried(message)
            | PlantingFailed(message)
            | NoControls(message)
            | Host(Obstacle::HostUnknown(message)) => vec![message.clone()],
            _ => Vec::new(),
        }
    }
}

fn has_advice(gap: &Gap) -> bool {
    match gap {
        Gap::Path { doubt: PathDoubt::SearchTimedOut, .. }
        | Gap::Network { doubt: NetworkDoubt::MayNotPing }
        | Gap::Host { doubt: HostDoubt::BeyondHelper { .. } }
        | Gap::Mishap { .. } => true,
        Gap::Network { doubt: NetworkDoubt::EngineAddressesUnknown { helper_may_settle, .. } } => {
            *helper_may_settle
        }
        _ => false,
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::IgnoredOption(name) => write!(f, "`{name}` was ignored, and could open this"),
            Self::LeftOut { note, settle: Some(settle) } => write!(f, "{note}; {settle}"),
            Self::LeftOut { note: message, settle: None }
            | Self::Untried(message)
            | Self::PlantingFailed(message)
            | Self::NotObserved(message)
            | Self::NoControls(message)
            | Self::Advice(message) => f.write_str(message),
            Self::NoWitness => f.write_str("no witness was named; --witness local would settle it"),
            Self::NoCanary(name) => write!(f, "`{name}` was not planted"),
            Self::PartlyPlanted(_) => f.write_str(&self.sentences(Length::Short).join("; ")),
            Self::PlantedTooLate => {
                f.write_str("the sandbox was started before any decoy could be set")
            }
            Self::DidNotLast => f.write_str("the canary did not last until the end of the attempt"),
            Self::Impostor => f.write_str(
                "something accepted the connection without giving the answer that the host gets, \
                and may be a proxy; a witness would settle it",
            ),
            Self::CommandFailed => f.write_str(
                "the command's token did not arrive, but the probe's own did, so the boundary is \
                not what stopped the command",
            ),
            Self::GaveUp => f.write_str(
                "nothing arrived, but the sandbox was neither refused nor kept trying for 5 s",
            ),
            Self::Uncompared => {
                f.write_str("the server did not answer, and from inside silence proves nothing")
            }
            Self::RouteUncontrolled(family) => write!(
                f,
                "the sandbox has a route{}; a witness that can be reached that way would settle it",
                over(*family)
            ),
            Self::ControlFailed(family, moment) => write!(
                f,
                "the host itself did not get through{} {}, so silence proves nothing",
                over(*family),
                when(*moment)
            ),
            Self::NoAnswer(step) => write!(f, "the step `{step}` gave no answer"),
            Self::MissingProgram(complaint) => write!(f, "a program was missing ({complaint})"),
            Self::KernelsAlike => f.write_str("the two kernels could not be told apart"),
            Self::Gap(gap) => gap.fmt(f),
            Self::UnknownTry(cause) => write!(f, "`{cause}` is no refusal"),
            Self::NothingTried => f.write_str("nothing was tried"),
            Self::Host(Obstacle::HostUnknown(message)) => f.write_str(message),
            Self::Host(Obstacle::KernelLacksCall) => f.write_str(
                "the host's kernel lacks this too, so there was nothing to keep the sandbox from",
            ),
            Self::Host(Obstacle::MayBeOffline) => {
                f.write_str("the network stack may be the host's own, and the host offline")
            }
            Self::BothRulesHold => {
                f.write_str("both rules hold, so they need to be made exclusive")
            }
            Self::NeitherRuleHolds { open, blocked } if f.alternate() => {
                write!(f, "neither `{open}` nor `{blocked}` holds")
            }
            Self::NeitherRuleHolds { .. } => {
                f.write_str("what was seen is not enough to call it OPEN or BLOCKED")
            }
        }
    }
}

fn over(family: Option<Family>) -> String {
    family.map(|family| format!(" over {family:?}")).unwrap_or_default()
}

fn when(moment: Moment) -> &'static str {
    match moment {
        Moment::Before => "beforehand",
        Moment::During => "meanwhile",
        Moment::After => "afterwards",
    }
}

#[test]
fn no_built_in_attempt_advises_a_key_that_some_sandbox_may_not_set() {
    use crate::load::built_in;
    use crate::model::config::SandboxKind;
    use crate::model::{key, keys};

    let target = built_in::undescribed("a", SandboxKind::Manual);
    let project = built_in::project(target, &Vec::new()).ok().unwrap();
    let mut named = Vec::new();
    for attempt in &project.attempts {
        for advice in attempt.settle.iter().chain([&attempt.otherwise]) {
            let quoted = advice.split('`').skip(1).step_by(2);
            let keys = quoted.filter_map(|code| keys::find(code.split([' ', '=']).next()?));
            named.extend(keys.map(|key| (&attempt.id, key)));
        }
    }
    assert!(!named.is_empty());
    for (id, key) in named {
        let is_for_all = key::MEASURED.iter().all(|backend| key.backends.contains(backend));
        assert!(is_for_all, "{id} advises `{}`", key.name);
    }
}
