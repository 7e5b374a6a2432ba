//! What a sandbox's files say beyond what is measured. Each value in them is applied, on the list
//! in `harmless.rs`, or here.

use super::lock::{Kind, SettingFact};
use super::origin::Origin;
use super::results::UntriedInfo;
use crate::protocol::PrimitiveKind;
use crate::text::evidence;

/// The name of an entrypoint that was not run.
pub const ENTRYPOINT: &str = "the entrypoint";

pub const SEEK_FILES: &[PrimitiveKind] = &[PrimitiveKind::SecretFiles, PrimitiveKind::SharedFiles];

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub facts: Vec<Fact>,
    /// The values of the keys, for those that turn out to depend on the host.
    pub values: Vec<WrittenValue>,
    pub variables: Vec<Variable>,
    pub untried: Vec<Untried>,
    /// Variables whose values stand in a committed file, and so are not the host's.
    pub committed_variables: Vec<String>,
}

/// An entry for one of the lock's lists.
#[derive(Clone, Debug)]
pub struct Fact {
    pub kind: Kind,
    pub entry: String,
    pub origin: Origin,
    /// The other service or server that it is about. A target of its own makes it needless.
    pub neighbour: Option<String>,
}

/// A value before its variables were expanded.
#[derive(Clone, Debug)]
pub struct WrittenValue {
    pub key: String,
    pub text: String,
    pub is_from_host: bool,
    pub origin: Origin,
}

/// One that the sandbox is given. Its value is never kept.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// The host's variables that go into it.
    pub from_host: Vec<String>,
    pub origin: Origin,
}

/// Something that the real sandbox has, and that the measured one lacks.
#[derive(Clone, Debug)]
pub struct Untried {
    pub name: String,
    /// What became of it, as a sentence.
    pub note: String,
    pub opens: Opens,
    /// The paths inside at which it lies, if it bears only on what is there.
    pub places: Vec<String>,
    /// What the user could do to have those cells proved.
    pub settle: Option<String>,
    /// Of its value. None if it is left out on this machine only, and so is not for the lock.
    pub checksum: Option<String>,
    /// The user chose to measure without it.
    pub is_ignored: bool,
    /// It is a program that runs outside the sandbox, as a hook does.
    pub runs_outside: bool,
    /// An object of a manifest, which has been tried after all if the cluster has the same.
    pub unless_applied: Option<serde_json::Value>,
    pub origin: Origin,
}

/// The cells that cannot be BLOCKED while something is untried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opens {
    Nothing,
    Everything,
    /// Those that one of these keys can close.
    LikeKeys(&'static [&'static str]),
    /// Those that use one of these.
    Primitives(&'static [PrimitiveKind]),
    /// None, but a cell cannot be OPEN for what was changed in its places, either.
    LessThanItsStandIn,
}

impl Opens {
    /// For a place in which there may be any file.
    pub const FILES: Self = Self::Primitives(SEEK_FILES);
}

impl Untried {
    pub fn new(name: impl Into<String>, note: impl Into<String>, origin: &Origin) -> Self {
        Self {
            name: name.into(),
            note: note.into(),
            opens: Opens::Nothing,
            places: Vec::new(),
            settle: None,
            checksum: None,
            is_ignored: false,
            runs_outside: false,
            unless_applied: None,
            origin: origin.clone(),
        }
    }

    pub fn locked_as(self, checksum: String) -> Self {
        Self { checksum: Some(checksum), ..self }
    }

    pub fn running_outside(self) -> Self {
        Self { runs_outside: true, ..self }
    }

    pub fn opening(self, opens: Opens, settle: impl Into<String>) -> Self {
        Self { opens, settle: Some(settle.into()), ..self }
    }

    pub fn at(self, places: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { places: places.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn info(&self) -> UntriedInfo {
        UntriedInfo {
            name: evidence(&self.name),
            note: evidence(&self.note),
            checksum: self.checksum.clone(),
            ignored: self.is_ignored,
            outside: self.runs_outside,
            location: self.origin.location(),
        }
    }
}

impl Ledger {
    pub fn add(&mut self, kind: Kind, key: &str, value: &str, origin: &Origin) {
        let entry = evidence(&SettingFact { key, value }.to_string());
        self.facts.push(Fact { kind, entry, origin: origin.clone(), neighbour: None });
    }

    /// Gaining it is drift.
    pub fn grant(&mut self, key: &str, value: &str, origin: &Origin) {
        self.add(Kind::Privileges, key, value, origin);
    }

    /// Losing it is drift.
    pub fn guard(&mut self, key: &str, value: &str, origin: &Origin) {
        self.add(Kind::Guards, key, value, origin);
    }

    /// Any change is drift.
    pub fn exact(&mut self, key: &str, value: &str, origin: &Origin) {
        self.add(Kind::Exact, key, value, origin);
    }

    /// Its guards and limits may go when it does.
    pub fn part(&mut self, name: &str, origin: &Origin) {
        let (entry, origin) = (evidence(name), origin.clone());
        self.facts.push(Fact { kind: Kind::Parts, entry, origin, neighbour: None });
    }

    /// For what may tighten the real sandbox as well as loosen it, so that it cannot go unnoticed.
    pub fn leave_out_a_guard(&mut self, untried: Untried) {
        self.guard("untried", &untried.name, &untried.origin);
        self.untried.push(untried);
    }

    pub fn extend(&mut self, other: &Self) {
        self.facts.extend_from_slice(&other.facts);
        self.values.extend_from_slice(&other.values);
        self.variables.extend_from_slice(&other.variables);
        self.untried.extend_from_slice(&other.untried);
        self.committed_variables.extend_from_slice(&other.committed_variables);
    }
}
