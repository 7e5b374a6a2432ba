//! A coding agent as the wrapper: its own shell tool runs the probe, at a stand-in model's word.
//! This file gets an agent ready to be started.

mod conversation;
mod covers;
mod dialect;
mod model;
mod rejected;
mod site;
mod starter;
mod viewing;

use futures_util::StreamExt;
use tokio::process::Command;

use super::command::local_engines;
use super::layout::{HostLocation, Layout};
use super::process;
use super::request::{DECOY_VARIABLE, SandboxRequest};
use super::sandbox::{Chunk, Failure, Site};
use crate::load::paths::find_program;
use crate::model::config::AgentConfig;
use crate::model::exposure::Entry;
use crate::model::ledger::{Opens, Untried};
use crate::protocol::PrimitiveKind;
use crate::text::random_hex;
use site::AgentSite;
use starter::Starter;

/// Those whose answers depend on the user's files, or on paths that the settings name.
const ABOUT_FILES: &[PrimitiveKind] = {
    use PrimitiveKind::*;
    &[AgentTool, GitHooks, HostSettings, Protected, Read, SecretFiles, SharedFiles, WritableShares]
};

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &AgentConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let mut untried = request.target.posture.ledger.untried.clone();
    let mut starter = starter(config, &request, &mut untried).await?;
    for template in &config.agent.definition.scratch {
        let folder = starter.scope().text(template)?.into();
        starter.view.scratch_folders.push(folder);
    }
    starter.furnish()?;

    let words = [starter.probe.display().to_string(), "confinement".into()];
    let words = starter.view.enter(&starter.view.workspace, &words);
    let outside = first_output(process::launcher(&starter.probe, &words), &request).await?;
    log::debug!("{}: asking {} for its version", starter.key, starter.program);
    let said = first_output(starter.command(vec!["--version".into()]), &request).await?;
    untried.extend(rejected::void_layers(&mut starter, &request).await?);
    starter.write_settings()?;
    let version = version_in(&said).unwrap_or("of an unknown version");
    let layout = layout(format!("{} {version}", config.agent.definition.label), untried);
    let probe_folder = Default::default();
    Ok(Box::new(AgentSite { starter, scope: request.scope, outside, layout, probe_folder }))
}

/// Where the user's folders cannot be shown to the agent, that is added to `untried`.
async fn starter(
    config: &AgentConfig,
    request: &SandboxRequest<'_>,
    untried: &mut Vec<Untried>,
) -> Result<Starter, Failure> {
    let agent = &config.agent;
    let program = installed(&agent.definition.program)?;
    let stage = &request.resources.stage;
    let suffix = random_hex(4);
    // Whatever else the settings deny, a command may read its workspace.
    let in_workspace = agent.workspace.join(format!("matrix-{suffix}"));
    let mut probe_folders = vec![stage.probe_folder()];
    let view = match viewing::mounted(agent, program.as_ref(), &in_workspace, request).await {
        Ok(view) => {
            probe_folders.insert(0, in_workspace);
            view
        }
        Err(why) => {
            let note = format!("the agent was shown empty folders in place of yours ({why})");
            let settle =
                "a machine that lets you mount overlays in a user namespace would settle it";
            let folders = Untried::new("your folders", note, &request.target.origin);
            untried.push(folders.opening(Opens::Primitives(ABOUT_FILES), settle));
            viewing::empty(agent, request)?
        }
    };
    Ok(Starter {
        key: request.target.key.clone(),
        agent: agent.clone(),
        view,
        probe: stage.probe(),
        probe_folders,
        suffix,
        program,
        environment: environment(config, request)?,
    })
}

pub fn preview(AgentConfig { agent, .. }: &AgentConfig) -> String {
    let read = agent.layers.values().filter(|layer| layer.source.is_some());
    let layers = Vec::from_iter(read.map(|layer| layer.name.as_str()));
    let layers = if layers.is_empty() { "no settings".into() } else { layers.join(" and ") };
    format!(
        "{}, against a stand-in model, in a view of your folders that keeps no change, with {layers}",
        agent.definition.program
    )
}

fn installed(program: &str) -> Result<String, Failure> {
    match find_program(program).and_then(|path| std::path::absolute(path).ok()) {
        Some(path) => Ok(path.display().to_string()),
        None => Err(Failure::not_installed(program)),
    }
}

fn environment(
    config: &AgentConfig,
    request: &SandboxRequest,
) -> Result<Vec<(String, String)>, String> {
    let shell = find_program("bash").unwrap_or("/bin/sh".into());
    let mut all = vec![("SHELL".to_owned(), shell.display().to_string())];
    for name in ["PATH", DECOY_VARIABLE] {
        if let Some(value) = request.resources.callers_variable(name) {
            all.push((name.into(), value));
        }
    }
    for (name, template) in &config.environment {
        if let Some(template) = template {
            all.push((name.clone(), request.scope.text(template)?));
        } else if let Some(value) = request.resources.callers_variable(name) {
            all.push((name.clone(), value));
        }
    }
    Ok(all)
}

/// The first piece of standard output, or nothing if none comes in time.
async fn first_output(command: Command, request: &SandboxRequest<'_>) -> Result<String, String> {
    let mut output = process::start(command, request.undo)?.output;
    let first = async {
        while let Some(chunk) = output.next().await {
            if let Chunk::Stdout(bytes) = chunk {
                return String::from_utf8_lossy(&bytes).trim().to_owned();
            }
        }
        String::new()
    };
    Ok(tokio::time::timeout(request.time_limit(), first).await.unwrap_or_default())
}

pub fn version_in(said: &str) -> Option<&str> {
    said.split_whitespace().find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

fn layout(name_and_version: String, untried: Vec<Untried>) -> Layout {
    let mut layout = Layout { host: HostLocation::Local, ..Layout::default() };
    layout.description.untried = Some(untried);
    layout.engine = local_engines();
    layout.files.opaque = true;
    layout.network.is_proxy_ready = true;
    layout.start.entry = Entry::Wrapper;
    layout.start.no_sibling = Some("an agent shows a command's output only at its end".into());
    layout.description.facts.insert("agent".into(), name_and_version);
    layout
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_come_before_or_after_the_name() {
        assert_eq!(version_in("2.1.0 (Claude Code)"), Some("2.1.0"));
        assert_eq!(version_in("codex-cli 0.9.1"), Some("0.9.1"));
        assert_eq!(version_in("usage: agent"), None);
    }
}
