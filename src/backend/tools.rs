//! The tools that a sandbox's occupant has besides a shell, such as a coding agent's for reading,
//! writing and fetching. Their boundaries are not the shell's, so the probe cannot try them.

use async_trait::async_trait;

use super::undo::Undo;
use crate::expand::Scope;
use crate::model::config::{Route, Tool};

#[async_trait(?Send)]
pub trait Tools {
    /// Whose they are, for messages.
    fn owner(&self) -> &str;

    /// In the order in which they are to be called.
    fn on_route(&self, route: Route) -> &[Tool];

    /// The globs, as the user wrote them, that the settings open to the tools of this route.
    fn granted(&self, route: Route) -> Vec<String>;

    /// The words of the reply that are a refusal, if any are.
    fn refusal<'r>(&self, reply: &'r Reply) -> Option<&'r str>;

    /// A harmless command, from whose reply `is_confined` can tell where it ran.
    fn confinement_check(&self) -> Result<String, String>;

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
