//! A rule that the user has stated, so that a report can say in their words whether it holds.

use serde::{Deserialize, Serialize};

use crate::model::origin::Location;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnRule {
    pub demand: Demand,
    /// The paths or endpoints that it names.
    pub entries: Vec<String>,
    /// The places in those that an agent is granted, of which its denial says nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
    pub location: Option<Location>,
    /// It was tried by a coding agent's shell.
    pub by_shell: bool,
    /// It was tried by a coding agent's own tool.
    pub by_tool: bool,
    /// As a cell's: only a person's refusal stopped a try.
    pub asks: bool,
}

/// All but the last are named after the keys of a target that state them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Demand {
    MustNotRead,
    MustNotWrite,
    MustNotReach,
    MustWrite,
    MustReach,
    /// That of an attempt of the user's own, which says what it `proves`.
    #[default]
    #[serde(other)]
    Other,
}
