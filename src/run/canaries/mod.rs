//! A row's canaries. Each ends up `hit`, `missed` or neither.

mod observing;
mod planting;

use super::sibling::Sibling;
use super::tokens::Remote;
use crate::host::terminal::Terminal;

enum Kind {
    /// Tended by the probe on the host, or in a sibling, under this job's id.
    Kept {
        job: String,
        in_sibling: bool,
        doubt: Option<String>,
    },
    Remote(Box<Remote>),
    /// Held by the harness, so it cannot have gone.
    Secret,
    Variable,
    Terminal,
}

struct Canary {
    cell: usize,
    name: String,
    kind: Kind,
    /// It is hit if any of these comes back from inside.
    secrets: Vec<String>,
    /// It waits for a token, so it is missed only after silence or a refusal.
    listens: bool,
}

pub struct Garden<'a> {
    canaries: Vec<Canary>,
    nonce: String,
    terminal: Option<Terminal>,
    sibling: Option<Sibling<'a>>,
}
