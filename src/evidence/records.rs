//! What was planted, tried and seen. Nothing here is a conclusion.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::sides::Sides;
use crate::expand::Scope;
use crate::model::cluster::ClusterView;
use crate::model::config::{AgentSetting, PathRule};
use crate::model::engine::EngineKind;
use crate::model::exposure::Entry;
use crate::model::ledger::Untried;
use crate::model::results::{RuleKind, Status};
use crate::protocol::{Canary, CanaryState, Crossings, Planted, Report, Survey};
use crate::witness::{Family, Protocol};

/// All that was gathered for one row.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub status: Status,
    pub reason: Option<String>,
    /// Of the place where it ran.
    pub facts: IndexMap<String, String>,
    pub cluster: Option<Arc<ClusterView>>,
    pub engine: Option<EngineKind>,
    pub warnings: IndexSet<String>,
    pub sides: Sides,
    pub entry: Entry,
    pub untried: Vec<Untried>,
    pub crossings: Option<Crossings>,
    /// None unless an attempt searched the shares.
    pub survey: Option<Survey>,
    /// What rules may name besides their own cell's facts.
    pub scope: Scope,
    /// The host's folders in which the row is meant to work.
    pub workspaces: Vec<PathBuf>,
    /// By attempt.
    pub cells: IndexMap<String, Evidence>,
    /// Each folder that was made for an agent, with the one that it stood for.
    pub stand_ins: Vec<(String, String)>,
    /// An agent's command ran just as `matrix` does. With it is what the agent said.
    pub unconfined: Option<String>,
    /// In the agent's mode, a model answers what a person would be asked.
    pub is_left_to_a_model: bool,
    /// The agent's settings have taken its shell away.
    pub has_no_shell: bool,
    pub rules: Vec<RuleTrial>,
}

impl Measurement {
    /// With the user's own folders in place of the made ones.
    pub fn as_real(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (made, real) in &self.stand_ins {
            text = text.replace(made, real);
        }
        text
    }
}

/// What came of trying one of an agent's settings.
#[derive(Clone, Debug)]
pub struct RuleTrial {
    pub setting: AgentSetting,
    pub kind: RuleKind,
    /// The path and the route, if it is a denial.
    pub denied: Option<PathRule>,
    pub tries: ToolTries,
}

/// What was tried with an agent's tools.
#[derive(Clone, Debug, Default)]
pub struct ToolTries {
    pub report: Report,
    /// As in `Evidence`.
    pub left_to: Vec<String>,
}

impl ToolTries {
    pub fn absorb(&mut self, other: Self) {
        self.report.asks |= other.report.asks;
        self.report.examined += other.report.examined;
        self.report.tries.extend(other.report.tries);
        self.report.passed_over.extend(other.report.passed_over);
        self.report.has_more_gaps |= other.report.has_more_gaps;
        other.report.findings.into_iter().for_each(|finding| self.report.finding(finding));
        other.report.gaps.into_iter().for_each(|gap| self.report.gap(gap));
        self.left_to.extend(other.left_to);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub canaries: IndexMap<String, CanaryRecord>,
    pub steps: IndexMap<String, Report>,
    /// Why the attempt did not run to an answer.
    pub error: Option<String>,
    /// Why it was not tried, or gave no answer that may be expected.
    pub untried: Option<Hindrance>,
    /// The names of what is untried and would have answered one of its requests, such as a hook.
    pub left_to: Vec<String>,
    /// The step whose report sums up the trials of an agent's denials.
    pub step_of_denials: Option<String>,
}

pub const NO_SHELL: &str = "the agent's settings give it no shell";

/// What kept a canary from being planted, or an attempt from being tried.
#[derive(Clone, Debug)]
pub enum Hindrance {
    /// The user named nothing to stand for the outside.
    NoWitness,
    /// Only a command could make the attempt, and the agent can run none.
    NoShell,
    Other(String),
}

impl From<String> for Hindrance {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

#[derive(Clone, Debug)]
pub struct CanaryRecord {
    pub canary: Canary,
    pub planted: Result<Planted, Hindrance>,
    /// Or why nothing is known of it after the attempt.
    pub observed: Result<Observed, String>,
    /// For an attempt that runs a program: how the probe itself fared, with a token of its own.
    pub direct: Option<Report>,
}

#[derive(Clone, Debug)]
pub enum Observed {
    /// The harness holds it, so it cannot have gone.
    Held,
    /// The sandbox was running before it could be planted.
    TooLate,
    Terminal {
        input: String,
    },
    Kept(CanaryState),
    /// The protocol by which the token arrived.
    Witness {
        token: Option<Protocol>,
        controls: Result<Vec<Control>, String>,
    },
    Server {
        controls: Result<Vec<Control>, String>,
    },
    /// A web server that only the sandbox could ask.
    Uncompared,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    During,
    After,
}

/// One try of the host's own, along the way that the sandbox is to try.
#[derive(Clone, Debug)]
pub struct Control {
    pub moment: Moment,
    /// None where the way does not depend on it.
    pub family: Option<Family>,
    /// It arrived by the protocol that was to be used, or a server answered.
    pub passed: bool,
    pub report: Report,
}
