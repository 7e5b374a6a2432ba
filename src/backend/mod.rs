//! Starts a sandbox, runs the probe in it, and removes it. Backends know nothing of verdicts.

mod agent;
mod command;
pub mod docker;
mod engine;
pub mod kubernetes;
pub mod layout;
mod manual;
pub mod mount_points;
pub mod process;
mod request;
mod sandbox;
pub mod steps;
mod surrounding;
pub mod tools;
pub mod undo;
mod util;
pub mod view;

use crate::model::config::SandboxKind;
use crate::model::target::Target;
pub use agent::version_in;
pub use request::*;
pub use sandbox::*;
pub use util::{across, new_name};

/// Finds the runtime, and gets ready whatever the row's sandboxes share.
pub async fn prepare<'a>(request: SandboxRequest<'a>) -> Result<Box<dyn Site + 'a>, Failure> {
    match &request.target.config.sandbox {
        SandboxKind::Container(config) => docker::prepare(request, config).await,
        SandboxKind::RunningContainer(running) => docker::attached::prepare(request, running).await,
        SandboxKind::Pod(config) => kubernetes::prepare(request, config).await,
        SandboxKind::RunningPod(running) => kubernetes::attached::prepare(request, running).await,
        SandboxKind::Wrapper(config) => command::prepare(request, config),
        SandboxKind::Agent(config) => agent::prepare(request, config).await,
        SandboxKind::Surrounding => Ok(surrounding::prepare(request)),
        SandboxKind::Manual => manual::prepare(request),
        SandboxKind::Sourced => Err("a sourced row reaches no backend".into()),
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
    let mut removed = docker::clean::clean(targets, dry_run).await;
    removed.extend(kubernetes::clean::clean(targets, dry_run).await);
    removed
}

/// What would be started, as a command line.
pub fn preview(target: &Target) -> String {
    match &target.config.sandbox {
        SandboxKind::Container(config) => docker::preview(&target.posture, config),
        SandboxKind::RunningContainer(running) => {
            shell_words::join(["docker", "exec", &running.container, "PROBE"])
        }
        SandboxKind::Pod(config) => kubernetes::preview(config),
        SandboxKind::RunningPod(running) => kubernetes::attached::preview(running),
        SandboxKind::Wrapper(config) => command::preview(config),
        SandboxKind::Agent(config) => agent::preview(config),
        SandboxKind::Surrounding => "PROBE".into(),
        SandboxKind::Manual => "sh ./PROBE, which you run in the sandbox".into(),
        SandboxKind::Sourced if target.posture.import.is_some() => {
            format!("nothing: {}", target.config.description)
        }
        SandboxKind::Sourced => "nothing: the row is sourced".into(),
    }
}
