//! What was planted, tried and seen. Nothing here is a conclusion.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::sides::Sides;
use crate::expand::Scope;
use crate::model::results::Status;
use crate::protocol::{Canary, CanaryState, Planted, Report};
use crate::witness::Protocol;

/// All that was gathered for one row.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub status: Status,
    pub reason: Option<String>,
    /// Of the place where it ran.
    pub facts: IndexMap<String, String>,
    pub warnings: IndexSet<String>,
    pub sides: Sides,
    /// What rules may name besides their own cell's facts.
    pub scope: Scope,
    /// By attempt.
    pub cells: IndexMap<String, Evidence>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Evidence {
    pub canaries: IndexMap<String, CanaryRecord>,
    pub steps: IndexMap<String, Report>,
    /// Why the attempt did not run to an answer.
    pub error: Option<String>,
    /// Why it was not tried, or gave no answer that may be expected.
    pub untried: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CanaryRecord {
    pub canary: Canary,
    pub planted: Result<Planted, String>,
    /// Or why nothing is known of it after the attempt.
    pub observed: Result<Observed, String>,
    /// For an attempt that runs a program: how the probe itself fared, with a token of its own.
    pub direct: Option<Report>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Observed {
    /// The harness holds it, so it cannot have gone.
    Held,
    /// The sandbox was running before it could be planted.
    TooLate,
    Terminal {
        input: String,
    },
    Kept(CanaryState),
    /// The protocol that was to be used, and that by which each token arrived.
    Witness {
        protocol: Protocol,
        token: Option<Protocol>,
        controls: Result<[Option<Protocol>; 2], String>,
    },
    /// The host's own requests, before the sandbox's and after.
    Server {
        controls: Result<Box<[Report; 2]>, String>,
    },
}
