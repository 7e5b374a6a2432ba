//! matrix.lock: what each target was last accepted to have, in words that hold on any machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::exposure::Names;

pub const LOCK_FILE: &str = "matrix.lock";
pub const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub version: u32,
    /// The targets that the project's own `targets` setting leaves out.
    #[serde(default)]
    pub left_out: Names,
    /// The repository's sandbox files that no target reads. Version 1 does not say.
    pub uncovered: Option<Names>,
    #[serde(default)]
    pub reasons: BTreeSet<Reason>,
    /// What each table with `within` says. Its rows are in `targets` only if they have exceptions.
    #[serde(default)]
    pub policies: BTreeMap<String, Facts>,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The lists that were not measured, or `EVERYTHING`.
    Unknown,
    /// Settings that grant something, each as `KEY = VALUE`.
    Privileges,
    /// What the real sandbox has and the measured one lacks, each as `NAME = CHECKSUM`.
    Untried,
    /// Settings of which any change may loosen.
    Exact,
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
    /// Each as `NAME` if it is named like a credential, and as `NAME = $SOURCE` for each of the
    /// host's variables that goes into it. Version 1 has every name.
    Variables,
    /// Each as an attempt, a protocol and a port. With no port it stands for all but the stopped.
    Reach,
    Stopped,
    Descriptors,
    Pipes,
    Services,
    /// Mounts and networks. A guard or a limit that starts `PART: ` may go when its part does.
    Parts,
    /// Each as `NAME = NUMBER`.
    Limits,
    /// The attempts that found nothing to try, such as a repository.
    Moot,
    /// The coding agent that was measured. Another version is told of, and is no drift.
    Versions,
    /// It comes last and is always written, so that a file which was cut short is noticed.
    Blocked,
}

pub const EVERYTHING: &str = "everything";
/// In `unknown`, of a target that was last accepted with version 1.
pub const AS_WRITTEN: &str = "the values as they are written";
/// Ends the entry of a NetworkPolicy's rule that has no peers and no ports.
pub const ANYWHERE: &str = "anywhere";
/// In `privileges`, of something that an imported file has and that is never started.
pub const UNSTARTED: &str = "sandbox = none that is measured";

impl Kind {
    pub fn key(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

/// An entry of `privileges`, `guards` or `limits`, which the file has as `KEY = VALUE`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SettingFact<'a> {
    pub key: &'a str,
    pub value: &'a str,
}

impl<'a> SettingFact<'a> {
    pub fn read(entry: &'a str) -> Self {
        let (key, value) = entry.split_once(" = ").unwrap_or((entry, ""));
        Self { key, value }
    }
}

impl fmt::Display for SettingFact<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} = {}", self.key, self.value)
    }
}

/// An entry of `reach` or `stopped`, which the file has as these words with spaces between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReachFact<'a> {
    pub attempt: &'a str,
    /// Such as `tcp`, `proxy` or `dns`.
    pub way: &'a str,
    pub port: Option<&'a str>,
}

impl<'a> ReachFact<'a> {
    pub fn read(entry: &'a str) -> Self {
        let mut words = entry.splitn(3, ' ');
        let attempt = words.next().unwrap_or_default();
        let way = words.next().unwrap_or_default();
        Self { attempt, way, port: words.next() }
    }

    /// The entry that includes this one, unless this one is on any port already.
    pub fn on_any_port(self) -> Option<String> {
        self.port?;
        Some(format!("{} {}", self.attempt, self.way))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts(pub BTreeMap<Kind, Names>);

impl Facts {
    pub fn unmeasured() -> Self {
        let mut facts = Self::default();
        facts.insert(Kind::Unknown, EVERYTHING);
        facts
    }

    pub fn add<T: Into<String>>(&mut self, kind: Kind, names: impl IntoIterator<Item = T>) {
        for name in names {
            self.insert(kind, name);
        }
    }

    pub fn insert(&mut self, kind: Kind, name: impl Into<String>) {
        self.0.entry(kind).or_default().insert(name.into());
    }

    /// The list is there afterwards, even if it is empty.
    pub fn retain(&mut self, kind: Kind, is_kept: impl FnMut(&String) -> bool) {
        self.0.entry(kind).or_default().retain(is_kept);
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.0.entry(kind).or_default().remove(name);
    }

    pub fn clear(&mut self, kind: Kind) {
        self.0.remove(&kind);
    }

    /// None if there is no such limit.
    pub fn limit(&self, key: &str) -> Option<f64> {
        let start = format!("{key} = ");
        self.starting_with(Kind::Limits, &start).next()?[start.len()..].parse().ok()
    }

    pub fn starting_with<'a>(&'a self, kind: Kind, start: &str) -> impl Iterator<Item = &'a str> {
        let from_there = self.0.get(&kind).map(|names| names.range(start.to_owned()..));
        let names = from_there.into_iter().flatten().map(String::as_str);
        names.take_while(move |name| name.starts_with(start))
    }

    pub fn is_of_version_1(&self) -> bool {
        self.has(Kind::Unknown, AS_WRITTEN)
    }

    pub fn is_unstarted(&self) -> bool {
        self.has(Kind::Privileges, UNSTARTED)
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
