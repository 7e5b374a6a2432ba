//! Commands that targets and attempts give.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Command {
    Shell(String),
    Words(Vec<String>),
}

impl Command {
    pub fn templates(&self) -> &[String] {
        match self {
            Self::Shell(script) => std::slice::from_ref(script),
            Self::Words(words) => words,
        }
    }
}

/// A command that runs on this machine.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostStep {
    /// The name under which later steps read its output. The default is its key, such as `create`.
    pub id: Option<String>,
    pub command: Command,
    /// A regular expression whose first group becomes `value`.
    pub capture: Option<String>,
}
