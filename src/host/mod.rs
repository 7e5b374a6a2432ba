//! The machine under a row: its facts, and planting and checking canaries.
//! A probe in its `keep` role does the work there, whether that is this machine or another.

pub mod globs;
pub mod homes;
pub mod leftovers;
mod local_witness;
pub mod matching;
pub mod outside;
pub mod places;
pub mod terminal;

use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};
use tokio::io::AsyncWriteExt;

use crate::backend::process::{self, Started};
use crate::backend::undo::Undo;
use crate::backend::view::View;
use crate::backend::{Chunk, Helper, HostLocation, Output, Resources, Sandbox, Site};
use crate::harness::answers::Answers;
use crate::protocol::{self, GitSetup, HostMount, Identity, Job, Plan, Step};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(30);
const NONCE_LENGTH: usize = 6;

pub struct Host {
    helper: Helper,
    pub identity: Identity,
}

/// Whether this machine is itself a sandbox. On a host, and in a container that is privileged
/// enough to serve as one, root can still get every capability.
pub fn is_a_sandbox() -> bool {
    capability_is_in_bounding_set(CapabilitySet::SYS_ADMIN) == Ok(false)
}

/// Reads `output` until `done`, and says whether that came before its end.
pub async fn listen(
    output: &mut Output,
    answers: &mut Answers,
    done: impl Fn(&Answers) -> bool,
) -> bool {
    while !done(answers) {
        match output.next().await {
            Some(Chunk::Stdout(bytes)) => answers.feed(&bytes),
            Some(Chunk::Stderr(bytes)) => answers.overhear(&bytes),
            None => return false,
        }
        // A sandbox that never stops printing must not keep the time limits from firing.
        tokio::task::consume_budget().await;
    }
    true
}

fn start_locally(
    resources: &Resources,
    view: Option<&View>,
    undo: &Undo,
) -> Result<Helper, String> {
    let mut words = vec![resources.stage.probe().display().to_string(), "keep".into()];
    if let Some(view) = view {
        words = view.enter(&view.workspace, &words);
    }
    let mut command = tokio::process::Command::new(&words[0]);
    // In a group of its own it does not get the user's Ctrl-C, and cleans up when it is told to.
    command.args(&words[1..]).env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    log::debug!("starting the keeper on this machine");
    let Started { input, output, .. } = process::start(command, undo)?;
    let input = Box::pin(input.ok_or("the probe has no input")?);
    Ok(Helper { input, output, places: None, trees: Vec::new(), contained: false, kernel: None })
}

impl Host {
    /// The error says why the host is out of reach, and what would change that.
    pub async fn reach(
        site: &dyn Site,
        sandbox: &dyn Sandbox,
        resources: &Resources,
        with_calls: bool,
        git: Option<GitSetup>,
        undo: &Undo,
    ) -> Result<Self, String> {
        let helper = match &site.layout().host {
            HostLocation::Local => start_locally(resources, site.view(), undo)?,
            HostLocation::Unseen => return Err("the host cannot be seen from inside".into()),
            HostLocation::Remote(_) if resources.settings.host_helper => {
                log::debug!("starting the keeper in a host helper");
                let started = sandbox.start_helper().await;
                started.map_err(|failure| format!("the host helper did not start: {failure}"))?
            }
            HostLocation::Remote(why) => {
                return Err(format!(
                    "the host is not this machine ({why}); --host-helper would settle it"
                ));
            }
        };
        let mut host = Self { helper, identity: Identity::default() };
        host.identity = host.describe(with_calls, git).await?;
        if host.helper.kernel.is_some() && host.helper.kernel != host.identity.release {
            return Err("the host helper does not run on the host's kernel".into());
        }
        Ok(host)
    }

    async fn describe(
        &mut self,
        with_calls: bool,
        git: Option<GitSetup>,
    ) -> Result<Identity, String> {
        let step = Step::DescribeHost { contained: self.helper.contained, with_calls, git };
        let plan = Plan { jobs: vec![Job::single("host", step)], ..Plan::default() };
        let described =
            self.ask(plan).await?.take_report("host").and_then(|report| report.identity);
        Ok(described.ok_or("the host did not describe itself")?)
    }

    /// As they are now.
    pub async fn mounts(&mut self) -> Result<Vec<HostMount>, String> {
        Ok(self.describe(false, None).await?.mounts)
    }

    /// Since it was first described.
    pub async fn has_new_address(&mut self) -> Result<bool, String> {
        let now = self.describe(false, None).await?.addresses;
        Ok(now.iter().any(|address| !self.identity.addresses.contains(address)))
    }

    pub fn can_plant_in(&self, place: &str) -> bool {
        self.helper.places.is_none_or(|places| places.contains(&place))
            || self.helper.trees.iter().any(|tree| std::path::Path::new(place).starts_with(tree))
    }

    pub async fn ask(&mut self, mut plan: Plan) -> Result<Answers, String> {
        // The plan itself holds tokens.
        log::debug!(
            "asking the keeper for {} plantings, {} jobs and {} stand-ins{}",
            plan.plantings.len(),
            plan.jobs.len(),
            plan.stand_ins.as_ref().map_or(0, Vec::len),
            if plan.observe { ", and what became of its canaries" } else { "" },
        );
        plan.nonce = text::random_hex(NONCE_LENGTH);
        plan.sandbox.is_host = true;
        let line = protocol::encode(&plan) + "\n";
        let mut answers = Answers::new(&plan.nonce);
        let exchange = async {
            let sent = self.helper.input.write_all(line.as_bytes()).await.is_ok()
                && self.helper.input.flush().await.is_ok();
            listen(&mut self.helper.output, &mut answers, |answers| answers.finished).await && sent
        };
        match tokio::time::timeout(TIMEOUT, exchange).await {
            Ok(true) => Ok(answers),
            _ => Err(format!("the probe on the host stopped answering. {}", answers.noise())),
        }
    }

    /// Has the canaries removed, and waits until they are.
    pub async fn leave(mut self) {
        log::debug!("asking the keeper to remove its canaries");
        let _ = self.helper.input.write_all(b"\n").await;
        let _ = self.helper.input.shutdown().await;
        self.helper.output.count().await;
    }
}
