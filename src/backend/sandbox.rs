//! What every backend offers: a site, in which sandboxes are made, in which the probe is started.

use std::os::fd::OwnedFd;
use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::LocalBoxStream;
use tokio::io::AsyncWrite;

pub use super::layout::{Description, EngineSocket, HostLocation, Layout, Share};
use super::tools::Tools;
use super::undo::Undo;
use super::view::View;
use crate::expand::Scope;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The sandbox is not installed here.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Failed(String),
    /// The probe was not where the sandbox could see it, and the row has to start again: the host
    /// turned out not to be this machine, or a wrapper covered the folder up.
    #[error("the sandbox does not see the probe's folder")]
    Misplaced,
    /// The probe was told of other mounts than the host has now, and the row has to start again.
    #[error(
        "the host's mounts changed at every start, so its files cannot be told from the \
         sandbox's own. If the wrapper mounts something on the host, mount it in `setup` instead"
    )]
    MountsChanged,
}

impl Failure {
    pub fn not_installed(program: &str) -> Self {
        Self::Unavailable(format!("{program} is not installed"))
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Self {
        Self::Failed(message.into())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

/// A place where a target's sandboxes can be started.
#[async_trait(?Send)]
pub trait Site {
    fn layout(&self) -> &Layout;

    /// None if its sandboxes are given the user's own home folder and workspace, or neither.
    fn view(&self) -> Option<&View> {
        None
    }

    /// None if a command is the only way to act in its sandboxes.
    fn tools(&self) -> Option<&dyn Tools> {
        None
    }

    /// Whatever it makes, `undo` removes.
    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure>;
}

#[async_trait(?Send)]
pub trait Sandbox {
    /// For the target's hooks: the row's values, and the output of the steps that made this
    /// sandbox.
    fn scope(&self) -> &Scope;

    /// Runs the probe's `keep` role on the host of a `HostLocation::Remote` site.
    async fn start_helper(&self) -> Result<Helper, Failure>;

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure>;

    /// Called once the probe has finished, or its output has ended. An error voids what it said.
    async fn conclude(&mut self, finished: bool) -> Result<Ending, Failure>;
}

/// One start of the probe.
#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<String>,
    pub terminal: Option<OwnedFd>,
    /// The probe will reach a limit, so note whether one ends the sandbox.
    pub watch_limits: bool,
    /// The layout's `real_volumes` are to be the user's own, read-only.
    pub with_real_volumes: bool,
    /// The probe is to be started in a way that a refusal by the proxy does not end.
    pub outlasts_proxy: bool,
}

pub enum Chunk {
    Stdout(Bytes),
    Stderr(Bytes),
}

pub type Input = Pin<Box<dyn AsyncWrite>>;
pub type Output = LocalBoxStream<'static, Chunk>;

/// A probe that reads plans.
pub struct Helper {
    pub input: Input,
    pub output: Output,
    /// The folders of the host that it can plant in. None if it is this machine, and sees them all.
    pub places: Option<&'static [&'static str]>,
    /// Further folders, anywhere below which it can plant.
    pub trees: Vec<String>,
    /// It has a root file system of its own.
    pub contained: bool,
    /// The host's kernel release, if that is known some other way. A helper that differs is not on
    /// the host's kernel.
    pub kernel: Option<String>,
}

/// How one start of the probe ended.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// Such as "exit code 1".
    pub how: String,
    /// The sandbox ended the probe at a request that its proxy refused, and its answers are lost.
    pub ended_by_proxy: bool,
    /// The cgroup recorded that this limit was reached.
    pub hit_memory_limit: bool,
    pub hit_process_limit: bool,
    pub warnings: Vec<String>,
    /// As in `Measurement`.
    pub unconfined: Option<String>,
    /// The requests that the sandbox held for a person meanwhile.
    pub held: Vec<String>,
    /// A model answers what a person would be asked.
    pub is_left_to_a_model: bool,
    /// The settings have taken the shell away, so the probe did not start.
    pub has_no_shell: bool,
}
