//! matrix.lock: what each target was last accepted to have, in words that hold on any machine.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::exposure::Names;

pub const LOCK_FILE: &str = "matrix.lock";
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub version: u32,
    /// The targets that the project's own `targets` setting leaves out.
    #[serde(default)]
    pub left_out: Names,
    #[serde(default)]
    pub reasons: BTreeSet<Reason>,
    pub targets: BTreeMap<String, Facts>,
}

/// Why a widening was accepted, and until when.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub target: String,
    pub kind: Kind,
    pub name: String,
    pub reason: String,
    pub expires: Option<Date>,
}

/// The lists of a target, in the file's order, which is also from the gravest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The lists that were not measured, or `EVERYTHING`.
    Unknown,
    /// Settings that grant something, each as `KEY = VALUE`.
    Privileges,
    Namespaces,
    /// For these three, the nearest path above a file decides.
    Write,
    Read,
    Hidden,
    Sockets,
    Devices,
    Capabilities,
    /// Those in the bounding set that are not held.
    CapabilitiesInReach,
    Filter,
    /// Settings whose removal loosens.
    Guards,
    Variables,
    /// Each as an attempt, a protocol and a port. With no port it stands for all but the stopped.
    Reach,
    Stopped,
    Descriptors,
    Pipes,
    Services,
    /// Each as `NAME = NUMBER`.
    Limits,
    /// It comes last and is always written, so that a file which was cut short is noticed.
    Blocked,
}

pub const EVERYTHING: &str = "everything";

impl Kind {
    pub fn key(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts(pub BTreeMap<Kind, Names>);

impl Facts {
    pub fn unmeasured() -> Self {
        let mut facts = Self::default();
        facts.add(Kind::Unknown, [EVERYTHING]);
        facts
    }

    pub fn add<T: Into<String>>(&mut self, kind: Kind, names: impl IntoIterator<Item = T>) {
        for name in names {
            self.0.entry(kind).or_default().insert(name.into());
        }
    }

    pub fn list(&self, kind: Kind) -> impl Iterator<Item = &str> + Clone {
        self.0.get(&kind).into_iter().flatten().map(String::as_str)
    }

    pub fn has(&self, kind: Kind, name: &str) -> bool {
        self.0.get(&kind).is_some_and(|names| names.contains(name))
    }

    pub fn knows(&self, kind: Kind) -> bool {
        !self.0.contains_key(&Kind::Unknown)
            || !self.has(Kind::Unknown, EVERYTHING) && !self.has(Kind::Unknown, &kind.key())
    }
}
