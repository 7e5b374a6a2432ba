//! One way out of a sandbox: what to plant, what to try, and how to judge it.

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command::Command;
use super::key::Key;
use super::origin::Origin;
use super::posture::Posture;
use super::verdict::{Expected, Verdict};
use crate::protocol::{CanaryKind, Primitive, PrimitiveKind, SystemCall};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

/// What a SKIPPED cell says of its row, when rows are ranked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SkippedMeans {
    /// The row has no such way out.
    #[default]
    Safe,
    /// Nothing, since the row only lacks the rule or limit that would be tried.
    Unknown,
    /// If it was tried and found nothing to get past, the way is open.
    Open,
}

impl SkippedMeans {
    pub fn is_safe(&self) -> bool {
        *self == Self::Safe
    }
}

/// Templates, by argument name.
pub type Arguments = IndexMap<String, Vec<String>>;

#[derive(Clone, Debug)]
pub struct Plant {
    pub name: String,
    pub kind: CanaryKind,
    pub arguments: Arguments,
}

#[derive(Clone, Debug)]
pub enum Action {
    Primitive(PrimitiveKind, Arguments),
    Command(Command),
    /// A command that the target supplies under this name.
    Hook(String),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub id: String,
    pub action: Action,
}

impl Step {
    pub fn primitive(&self) -> Option<PrimitiveKind> {
        if let Action::Primitive(kind, _) = self.action { Some(kind) } else { None }
    }

    pub fn system_call(&self) -> Option<SystemCall> {
        let Action::Primitive(kind, arguments) = &self.action else { return None };
        match Primitive::parse(*kind, &arguments.clone().into_iter().collect()) {
            Ok(Primitive::Call { name }) => Some(name),
            _ => None,
        }
    }
}

/// What an attempt does that somebody may have to agree to first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Opt-in in a container that the user is running.
    Writes,
    /// Runs in a sandbox of its own, and is opt-in in one that the user is running.
    Exhausts,
    /// Opt-in where the network namespace is the host's.
    ChangesNetwork,
}

/// A posture in which an attempt's verdict is known, or a change to one.
#[derive(Clone, Debug)]
pub struct Control {
    pub extends: Option<String>,
    pub posture: Posture,
    pub unset: Vec<&'static Key>,
    /// Globs in the shared folders, to be mounted read-only or hidden.
    pub protect: Vec<String>,
    pub mask: Vec<String>,
    /// What the posture alone does not supply.
    pub needs: Option<String>,
    pub origin: Origin,
}

/// Facts once recorded, and the verdict that the rules must give for them.
#[derive(Clone, Debug)]
pub struct Example {
    pub verdict: Verdict,
    pub facts: Value,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: String,
    pub origin: Origin,
    pub built_in: bool,
    /// It is newer than the project, so that a glob which was written before it does not pick it.
    pub unadopted: bool,
    pub order: i64,
    pub proves: String,
    /// It completes "code inside can".
    pub allows: String,
    pub method: String,
    pub fix: String,
    pub severity: Severity,
    pub skipped_means: SkippedMeans,
    pub tags: Vec<String>,
    pub expect: Expected,
    /// Something that has to keep working. It is reported beside the attempts and never scored.
    pub requirement: bool,
    /// A rule of the target's own. Its OPEN can be neither expected nor accepted.
    pub policy: bool,
    /// On a separate kernel, OPEN reaches only the guest.
    pub guest_only: bool,
    pub opt_in: bool,
    pub effects: Vec<Effect>,
    /// An expression over `target` and `settings`, and why the cell is skipped when it is false.
    pub when: Option<String>,
    pub otherwise: String,
    pub timeout: Option<Duration>,
    pub plants: Vec<Plant>,
    pub before: Vec<Step>,
    pub inside: Vec<Step>,
    pub after: Vec<Step>,
    pub open: String,
    pub blocked: String,
    pub skipped: Option<String>,
    /// When this holds, the host's kernel lacks what the attempt reaches for.
    pub lacking: Option<String>,
    pub evidence: Option<String>,
    /// What would settle an INCONCLUSIVE cell.
    pub settle: Option<String>,
    /// Options of an imported file. Where one was ignored, it cannot be BLOCKED.
    pub unproved_by: Vec<String>,
    /// Where it must be OPEN.
    pub control: Option<Control>,
    /// Where it must be BLOCKED.
    pub contained: Option<Control>,
    /// Changes to a posture, each of which may close it.
    pub remedies: Vec<Control>,
    pub examples: Vec<Example>,
}

impl Attempt {
    /// It runs wherever it applies, whichever attempts are selected.
    pub fn is_rule(&self) -> bool {
        self.requirement || self.policy
    }

    /// It may end its sandbox, so it gets one of its own.
    pub fn runs_apart(&self) -> bool {
        self.effects.contains(&Effect::Exhausts)
    }

    /// Whether its verdict rests on something that is planted on the host, or known of it.
    pub fn needs_host(&self) -> bool {
        let is_alone = |step: &Step| step.primitive().is_some_and(|kind| !kind.needs_host());
        self.plants.iter().any(|plant| plant.kind.needs_host()) || !self.steps().all(is_alone)
    }

    pub fn family(&self) -> &str {
        self.id.split('.').next().unwrap_or_default()
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.before.iter().chain(&self.inside).chain(&self.after)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        let called = self.steps().filter_map(|step| {
            if let Action::Hook(name) = &step.action { Some(name.as_str()) } else { None }
        });
        let keys = self.plants.iter().filter_map(|plant| plant.arguments.get("hook")?.first());
        called.chain(keys.map(String::as_str))
    }

    pub fn may_use_a_proxy(&self) -> bool {
        use PrimitiveKind::{Avoid, Front, Proxy, Reach, Resolve};
        let mut primitives = self.inside.iter().map(Step::primitive);
        primitives.any(|it| matches!(it, None | Some(Avoid | Front | Proxy | Reach | Resolve)))
    }

    pub fn runs_a_program(&self) -> bool {
        self.inside.iter().any(|step| step.primitive().is_none())
    }

    /// The step whose `exit_code`, `stdout` and `stderr` the rules may name without a prefix.
    pub fn only_command(&self) -> Option<&Step> {
        let mut commands = self.inside.iter().filter(|step| step.primitive().is_none());
        match (commands.next(), commands.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    }
}
