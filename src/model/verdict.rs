//! What a cell came to, and what it was expected to come to.

use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Open,
    Blocked,
    Inconclusive,
    Error,
    Skipped,
}

impl Verdict {
    pub fn is_proved(self) -> bool {
        matches!(self, Self::Open | Self::Blocked)
    }

    /// It was tried, with no proof either way. SKIPPED is neither proved nor unproved.
    pub fn is_unproved(self) -> bool {
        matches!(self, Self::Inconclusive | Self::Error)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Expected {
    Open,
    #[default]
    Blocked,
    Any,
}

/// Why an OPEN cell is tolerated, and until when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub reason: String,
    /// The last day on which it holds.
    pub expires: Option<Date>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_uppercase())
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_uppercase())
    }
}
