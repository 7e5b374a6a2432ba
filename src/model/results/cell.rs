//! One attempt on one target, as results.json has it: the verdict, and what stands behind it.

use serde::{Deserialize, Serialize};

use super::OwnRule;
use crate::model::origin::Location;
use crate::model::verdict::{Acceptance, Expected, Verdict};

/// How many sentences of the evidence a gist opens with, at most. A doubt's cause comes first.
pub const OPENING_SENTENCES: usize = 2;
/// The most items that any list of a cell has. They come from a sandbox.
pub const MOST_ITEMS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub id: String,
    pub verdict: Verdict,
    pub expected: Expected,
    pub evidence: String,
    /// The evidence in full, if that says more: with whole lists, real paths and the rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The target names this very attempt in its `[expect]`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guest_only: bool,
    /// It is OPEN only for writing the row's own workspace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_workspace: bool,
    /// It is BLOCKED because an agent held the request for a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asks: bool,
    /// The host's kernel lacks what the attempt reaches for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kernel_lacks: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The rule of the target's own that it tries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<OwnRule>,
    /// It is a hole that no setting of this sandbox closes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfixable: bool,
    /// Why the target tolerates it as INCONCLUSIVE.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unproved: Option<String>,
    /// It took a name that leads to the witness.
    #[serde(skip)]
    pub by_name: bool,
    /// The acceptance had run out on the day of the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
    /// It does not bear on the exit code: it is only shown, or is tighter than matrix.lock.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    /// It is SKIPPED because a whole search found nothing to try it on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moot: bool,
    /// With `repeat`, the verdict of each round.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<Verdict>,
    /// Why it is INCONCLUSIVE. The results of earlier releases do not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<DoubtInfo>,
    /// It would be BLOCKED, but for these of its row's `untried`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untried: Vec<String>,
    /// An INCONCLUSIVE cell's evidence in short: its opening, and what would settle it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gist: Vec<String>,
    /// What an OPEN cell got to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reached: Vec<Reached>,
}

/// What lets an OPEN cell through, as far as the target's settings show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    pub location: Option<Location>,
    /// In the spelling of the file that the setting is in.
    pub fix: String,
}

/// One reason why a cell is not proved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DoubtInfo {
    pub kind: DoubtKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DoubtKind {
    /// Something that the real sandbox has was left out of what was measured.
    IgnoredOption,
    /// It is OPEN in a folder that stood in for a missing one.
    StandIn,
    /// Nothing was named to stand for the outside.
    NoWitness,
    NotPlanted,
    /// A canary was not hit, but cannot be said to have been missed.
    NotMissed,
    /// The host itself did not get through, or had no way to try.
    FailedControl,
    /// Something bears on the claim and was not covered.
    Gap,
    /// A try ended in an error that is no refusal.
    UnknownTry,
    /// The attempt, or a step of it, did not run to an answer.
    Untried,
    /// Something about the host keeps the result from meaning anything.
    Host,
    /// The attempt's rules say neither OPEN nor BLOCKED, or both.
    Undecided,
    /// With `repeat`, it was SKIPPED in some rounds only.
    Unsteady,
    /// A kind from a later release.
    #[serde(other)]
    Other,
}

/// One thing that code inside got to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reached {
    pub operation: Deed,
    /// As the evidence words it.
    pub subject: String,
    /// As the sandbox sees them. A second is the folder through which the first gave way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_path: Option<String>,
    /// That of a capability or a variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// What it did there. The probe's own operations are finer, and are free to change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Find,
    Read,
    Open,
    Create,
    Write,
    /// A file's mode, owner or times.
    ChangeAttributes,
    Execute,
    Contact,
    ReachProcess,
    Call,
    ExceedLimit,
    /// The attempt's own command printed the path.
    Print,
    /// One from a later release.
    #[serde(other)]
    Other,
}

impl Reached {
    pub fn new(operation: Deed, subject: &str) -> Self {
        Self { operation, subject: subject.into(), paths: Vec::new(), host_path: None, name: None }
    }
}

impl Cell {
    pub fn doubt(&self, kind: DoubtKind) -> Option<&DoubtInfo> {
        self.doubts.iter().find(|doubt| doubt.kind == kind)
    }

    /// Why it is INCONCLUSIVE, in a few words.
    pub fn opening(&self) -> String {
        if self.gist.is_empty() {
            return self.evidence.clone();
        }
        self.gist[..self.gist.len().min(OPENING_SENTENCES)].join("; ")
    }

    /// Bounds all that a sandbox had a say in, and passes each text of it through `clean`.
    pub fn disarm(&mut self, clean: &dyn Fn(&str) -> String) {
        self.doubts.truncate(MOST_ITEMS);
        self.gist.truncate(MOST_ITEMS);
        self.reached.truncate(MOST_ITEMS);
        let mut texts = vec![&mut self.evidence];
        texts.extend(self.doubts.iter_mut().map(|doubt| &mut doubt.text));
        texts.extend(&mut self.gist);
        for reached in &mut self.reached {
            reached.paths.truncate(MOST_ITEMS);
            texts.push(&mut reached.subject);
            texts.extend(&mut reached.paths);
            texts.extend(&mut reached.host_path);
            texts.extend(&mut reached.name);
        }
        for text in texts {
            *text = clean(text);
        }
        self.detail = self.detail.as_deref().map(crate::text::detail);
    }

    /// OPEN, and not merely in a guest's kernel.
    pub fn is_hole(&self) -> bool {
        self.verdict == Verdict::Open && !self.guest_only
    }

    pub fn new(
        id: &str,
        verdict: Verdict,
        expected: Expected,
        evidence: impl Into<String>,
    ) -> Self {
        Self {
            id: id.into(),
            verdict,
            expected,
            evidence: evidence.into(),
            detail: None,
            pinned: false,
            guest_only: false,
            in_workspace: false,
            asks: false,
            kernel_lacks: false,
            accepted: None,
            cause: None,
            rule: None,
            unfixable: false,
            unproved: None,
            by_name: false,
            expired: false,
            advisory: false,
            moot: false,
            rounds: Vec::new(),
            doubts: Vec::new(),
            untried: Vec::new(),
            gist: Vec::new(),
            reached: Vec::new(),
        }
    }
}
