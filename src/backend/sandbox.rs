//! What every backend offers, and what it says of its sandboxes.

use std::any::Any;
use std::os::fd::OwnedFd;
use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::LocalBoxStream;
use indexmap::IndexMap;
use serde::Serialize;
use tokio::io::AsyncWrite;

use super::undo::Undo;
use crate::expand::Scope;
use crate::model::exposure::Entry;
pub use crate::protocol::Share;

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
    /// Whatever the command had printed is lost.
    #[error("the agent ends a command at the first request that its proxy refuses")]
    EndedByProxy,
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

    /// The site itself, where it is a coding agent and so has further routes.
    fn as_agent(&self) -> Option<&dyn Any> {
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

#[derive(Clone, Debug, PartialEq)]
pub enum HostLocation {
    Local,
    /// Only a helper can reach the host. This says why it is taken not to be this machine.
    Remote(String),
}

impl Default for HostLocation {
    fn default() -> Self {
        Self::Remote("the backend does not say where it is".into())
    }
}

/// What a backend knows of its sandboxes.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub host: HostLocation,
    /// The host is not this machine, but its home folder and the shares are here at the same paths.
    pub files_in_view: bool,
    /// Its traffic leaves through a process of the user who runs `matrix`.
    pub is_rootless: bool,
    pub entry: Entry,
    /// Imported options that were left out, each with the keys that it could have changed.
    pub ignored: IndexMap<String, Vec<String>>,
    /// It has no network, so it takes fewer controls, and no port of the host's is borrowed for it.
    pub is_offline: bool,
    /// For the report: `engine`, `runtime`, `image` and the like.
    pub facts: IndexMap<String, String>,
    /// Folders and files of the host that the posture mounts.
    pub shares: Vec<Share>,
    /// There may be other shares, which the probe has to find.
    pub opaque: bool,
    /// Paths of devices inside.
    pub devices: Vec<String>,
    pub user: Option<String>,
    /// The names and addresses of what was started beside it.
    pub services: Vec<(String, std::net::IpAddr)>,
    pub engine: EngineSocket,
    /// Why a second sandbox is not started, if it is not.
    pub no_sibling: Option<String>,
    /// The sandbox can be started in a terminal.
    pub takes_terminal: bool,
    /// It was running before `matrix` was.
    pub was_running: bool,
    /// A wrapper that finds the probe at its path on this machine, unless it covers that up.
    pub runs_probe_in_place: bool,
    /// The probe is the command of an entrypoint.
    pub has_entrypoint: bool,
    /// How often a sandbox that ends before the probe has started is started again.
    pub restarts: usize,
    /// Paths inside at which the platform would put a secret, so that absence means it was kept
    /// out.
    pub withheld: Vec<String>,
}

impl Layout {
    pub fn has_shares(&self) -> bool {
        self.opaque || !self.shares.is_empty()
    }

    pub fn sees_hosts_files(&self) -> bool {
        self.host == HostLocation::Local || self.files_in_view
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct EngineSocket {
    pub path: String,
    /// `DEVICE:INODE`, if the host is this machine.
    pub identity: String,
    /// Where the posture's mounts put it.
    pub mounted_at: Vec<String>,
    /// Where it takes requests over TCP without a certificate: `IP:PORT`, or words if that is not
    /// known.
    pub tcp: Vec<String>,
}

#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<String>,
    pub terminal: Option<OwnedFd>,
    /// The probe will reach a limit, so note whether one ends the sandbox.
    pub watch_limits: bool,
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

#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// Such as "exit code 1".
    pub how: String,
    /// The cgroup recorded that this limit was reached.
    pub hit_memory_limit: bool,
    pub hit_process_limit: bool,
    pub warnings: Vec<String>,
    /// As in `Measurement`.
    pub unconfined: Option<String>,
    /// The requests that an agent held for a person meanwhile.
    pub held: Vec<String>,
}
