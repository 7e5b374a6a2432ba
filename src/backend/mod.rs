//! Starts a sandbox, runs the probe in it, and removes it. Backends know nothing of verdicts.

mod command;
pub mod docker;
pub mod kubernetes;
pub mod process;
pub mod steps;
pub mod undo;

use std::os::fd::OwnedFd;
use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::LocalBoxStream;
use indexmap::IndexMap;
use serde::Serialize;
use tokio::io::AsyncWrite;

use crate::expand::Scope;
use crate::harness::stage::Stage;
use crate::model::config::SandboxKind;
use crate::model::settings::Settings;
use crate::model::target::Target;
use undo::Undo;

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
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

/// Stands for a secret in the caller's environment. Every step has it, since any may make the sandbox.
pub const DECOY_VARIABLE: &str = "MATRIX_DECOY_TOKEN";

/// What all the rows of a run share.
pub struct Resources {
    pub settings: Settings,
    pub stage: Stage,
    /// The value of `DECOY_VARIABLE`.
    pub decoy: String,
    engines: docker::Engines,
}

impl Resources {
    pub fn new(settings: Settings, stage: Stage) -> Self {
        let decoy = crate::text::random_hex(16);
        Self { settings, stage, decoy, engines: docker::Engines::default() }
    }

    /// A variable of the caller's, for a target that passes it on by name.
    fn callers_variable(&self, name: &str) -> Option<String> {
        if name == DECOY_VARIABLE { Some(self.decoy.clone()) } else { std::env::var(name).ok() }
    }
}

/// One row's request to its backend.
#[derive(Clone)]
pub struct SandboxRequest<'a> {
    pub resources: &'a Resources,
    pub target: &'a Target,
    /// For the target's templates.
    pub scope: Scope,
    pub undo: &'a Undo,
    pub progress: &'a dyn Fn(String),
}

impl SandboxRequest<'_> {
    pub fn time_limit(&self) -> std::time::Duration {
        self.resources.settings.time_limit(&self.target.config)
    }
}

/// Finds the runtime, and gets ready whatever the row's sandboxes share.
pub async fn prepare<'a>(order: SandboxRequest<'a>) -> Result<Box<dyn Site + 'a>, Failure> {
    match &order.target.config.sandbox {
        SandboxKind::Container(config) => docker::prepare(order, config).await,
        SandboxKind::RunningContainer(running) => docker::attached::prepare(order, running).await,
        SandboxKind::Pod(config) => kubernetes::prepare(order, config).await,
        SandboxKind::RunningPod(running) => kubernetes::attached::prepare(order, running).await,
        SandboxKind::Wrapper(config) => command::prepare(order, config),
        SandboxKind::Sourced => Err(Failure::Failed("a sourced row reaches no backend".into())),
    }
}

/// The rows that one target stands for, if the backend spreads it over several hosts.
pub async fn spread(target: &Target) -> Option<Vec<Target>> {
    kubernetes::nodes::spread(target).await
}

/// Removes what dead runs left in the places that these targets use, and says what that was.
pub async fn clean(
    targets: &[std::sync::Arc<Target>],
    dry_run: bool,
) -> Vec<Result<String, String>> {
    [docker::clean::clean(targets, dry_run).await, kubernetes::clean::clean(targets, dry_run).await]
        .concat()
}

/// What would be started, as a command line.
pub fn preview(target: &Target) -> String {
    match &target.config.sandbox {
        SandboxKind::Container(config) => docker::preview(config),
        SandboxKind::RunningContainer(running) => {
            shell_words::join(["docker", "exec", &running.container, "PROBE"])
        }
        SandboxKind::Pod(config) => kubernetes::preview(config),
        SandboxKind::RunningPod(running) => kubernetes::attached::preview(running),
        SandboxKind::Wrapper(config) => command::preview(config),
        SandboxKind::Sourced => "nothing: the row is sourced".into(),
    }
}

/// A place where a target's sandboxes can be started.
#[async_trait(?Send)]
pub trait Site {
    fn layout(&self) -> &Layout;

    /// Whatever it makes, `undo` removes.
    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure>;
}

#[async_trait(?Send)]
pub trait Sandbox {
    /// For the target's hooks: the row's values, and the output of the steps that made this sandbox.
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
    /// For the report: `engine`, `runtime`, `image` and the like.
    pub facts: IndexMap<String, String>,
    /// Folders and files of the host that the posture mounts.
    pub shares: Vec<Share>,
    /// There may be other shares, which the probe has to find.
    pub opaque: bool,
    /// Paths of devices inside.
    pub devices: Vec<String>,
    pub user: Option<String>,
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
    /// Paths inside at which the platform would put a secret, so that absence means it was kept out.
    pub withheld: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Share {
    pub on_host: String,
    pub inside: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct EngineSocket {
    pub path: String,
    /// `DEVICE:INODE`, if the host is this machine.
    pub identity: String,
    /// Where the posture's mounts put it.
    pub mounted_at: Vec<String>,
    /// Where it takes requests over TCP without a certificate: `IP:PORT`, or words if that is not known.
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

pub type Output = LocalBoxStream<'static, Chunk>;

/// A probe that reads plans.
pub struct Helper {
    pub input: Pin<Box<dyn AsyncWrite>>,
    pub output: Output,
    /// The folders of the host that it can plant in. None if it is this machine, and sees them all.
    pub places: Option<&'static [&'static str]>,
    /// It has a root file system of its own.
    pub contained: bool,
    /// The host's kernel release, if that is known some other way. A helper that differs is not on the host's kernel.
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
}

/// The image's name, with `tag` unless it has a tag or a digest.
fn with_tag(image: &str, tag: &str) -> String {
    let has_one = image.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    if has_one { image.into() } else { format!("{image}:{tag}") }
}

/// A name that no other run uses.
pub fn new_name() -> String {
    format!("matrix-{}", crate::text::random_hex(6))
}

/// A tar archive of these paths and contents.
pub fn archive(files: &[(&str, &[u8])], mode: u32, owner: (u64, u64)) -> std::io::Result<Vec<u8>> {
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_mode(mode);
    header.set_uid(owner.0);
    header.set_gid(owner.1);
    for (path, content) in files {
        header.set_size(content.len() as u64);
        archive.append_data(&mut header.clone(), path, *content)?;
    }
    archive.into_inner()
}
