//! The tools that a sandbox's occupant has besides a shell, such as a coding agent's for reading,
//! writing and fetching. Their boundaries are not the shell's, so the probe cannot try them.

use std::path::PathBuf;

use async_trait::async_trait;

use super::undo::Undo;
use crate::expand::Scope;
use crate::model::config::{Agent, Route, Tool};

#[async_trait(?Send)]
pub trait Tools {
    fn agent(&self) -> &Agent;

    /// A command that runs `confinement_line`, and then these lines of shell. One that is to be
    /// approved runs even in a mode in which nobody can be asked.
    fn script(&self, lines: &str, approval: Approval) -> Result<String, String>;

    /// A harmless line of shell, from whose output `is_confined` can tell where it ran.
    fn confinement_line(&self) -> String;

    /// Those that the agent is given in place of the user's, and reads for itself.
    fn given_files(&self) -> Vec<PathBuf>;

    /// An empty folder, which comes first on the PATH that the agent is given.
    fn first_on_path(&self) -> SharedFolder;

    /// None if the command did not run.
    fn is_confined(&self, reply: &Reply) -> Option<bool>;

    /// Whatever it starts, `undo` ends.
    async fn open<'a>(&'a self, undo: &Undo) -> Result<Box<dyn ToolSession + 'a>, String>;
}

#[async_trait(?Send)]
pub trait ToolSession {
    /// `scope` fills in the tool's input. Every request to a person is declined.
    async fn call(&mut self, tool: &Tool, scope: &Scope) -> Result<Reply, String>;

    /// Runs a command to its end, by a tool of that route.
    async fn run(
        &mut self,
        route: Route,
        command: &str,
        approval: Approval,
    ) -> Result<Reply, String>;

    async fn end(&self);
}

/// One that the harness can change, and the sandbox can only read.
pub struct SharedFolder {
    pub on_host: PathBuf,
    pub inside: PathBuf,
}

/// What `matrix` says when it is asked whether a command may start.
#[derive(Clone, Copy, PartialEq)]
pub enum Approval {
    Given,
    Withheld,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// The requests that waited for a person, and were declined.
    pub held: Vec<String>,
    pub was_approved: bool,
    /// Where the tool's owner itself tried to connect meanwhile.
    pub connections: Vec<String>,
}
