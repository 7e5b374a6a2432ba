//! A coding agent as the wrapper: its own shell tool runs the probe, at a stand-in model's word.
//! This file gets an agent ready to be started.

mod conversation;
mod dialect;
mod model;
mod site;
mod starter;

use std::path::Path;

use futures_util::StreamExt;
use tokio::process::Command;

use super::layout::{HostLocation, Layout};
use super::made_folders::{self, MadeFolders};
use super::process;
use super::request::{DECOY_VARIABLE, SandboxRequest};
use super::sandbox::{Chunk, Failure, Site};
use crate::load::paths::find_program;
use crate::model::config::{Agent, AgentConfig, BROKEN_SETTINGS};
use crate::model::exposure::Entry;
use site::{AgentSite, CONFINEMENT};
use starter::Starter;

pub async fn prepare<'a>(
    request: SandboxRequest<'a>,
    config: &AgentConfig,
) -> Result<Box<dyn Site + 'a>, Failure> {
    let agent = &config.agent;
    let mut starter = Starter {
        key: request.target.key.clone(),
        program: installed(&agent.definition.program)?,
        folders: make_folders(agent, &request)?,
        environment: environment(config, &request)?,
        probe: request.resources.stage.probe(),
        agent: agent.clone(),
    };
    let words = ["/bin/sh", "-c", CONFINEMENT].map(String::from);
    let outside = first_output(process::launcher(&starter.probe, &words), &request).await?;
    log::debug!("{}: asking {} for its version", starter.key, starter.program);
    let said = first_output(starter.command(vec!["--version".into()]), &request).await?;
    void_rejected_layers(&mut starter, &request).await?;
    starter.write_settings()?;
    let version = version_in(&said).unwrap_or("of an unknown version");
    let layout = layout(format!("{} {version}", agent.definition.label));
    Ok(Box::new(AgentSite { starter, scope: request.scope, outside, layout }))
}

pub fn preview(AgentConfig { agent, .. }: &AgentConfig) -> String {
    let layers = Vec::from_iter(agent.layers.keys().map(String::as_str));
    let layers = if layers.is_empty() { "no settings".into() } else { layers.join(" and ") };
    format!(
        "{}, against a stand-in model, in a made home folder and workspace, with {layers}",
        agent.definition.program
    )
}

fn installed(program: &str) -> Result<String, Failure> {
    match find_program(program).and_then(|path| std::path::absolute(path).ok()) {
        Some(path) => Ok(path.display().to_string()),
        None => Err(Failure::not_installed(program)),
    }
}

fn make_folders(agent: &Agent, request: &SandboxRequest) -> Result<MadeFolders, String> {
    let scratch = request.scope.text("{{ scratch }}")?;
    let mut folders = MadeFolders::new(Path::new(&scratch), &agent.workspace)
        .map_err(|why| format!("cannot make a home folder for the agent: {why}"))?;
    for layer in &agent.definition.settings.layers {
        folders.settings_files.push(folders.place(layer));
    }
    for setting in &agent.settings {
        folders.named_by_settings.push(folders.place(path_in(&setting.value)));
    }
    Ok(folders)
}

/// What stands between the brackets of a rule such as `Read(~/.ssh/**)`, or else the whole value.
fn path_in(value: &str) -> &str {
    match value.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some((_tool, path)) => path,
        None => value,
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

/// An agent may throw a whole file away for one value that was not copied. It is shown the outline
/// of each file, and where it rejects that, the copy is broken too.
async fn void_rejected_layers(
    starter: &mut Starter,
    request: &SandboxRequest<'_>,
) -> Result<(), String> {
    let Some(check) = &starter.agent.definition.settings.check else { return Ok(()) };
    let program = &starter.agent.definition.program;
    for (layer, outline) in &starter.agent.outlines {
        log::debug!("{}: asking {program} whether it accepts {layer}", starter.key);
        let path = starter.folders.place(layer);
        let failed = |why| format!("cannot check {layer}: {why}");
        made_folders::write(&path, outline).map_err(failed)?;
        let said = first_output(starter.command(check.arguments.clone()), request).await?;
        if check.void.matches(&said) {
            starter.agent.notes.push(format!(
                "{layer} has a value that {program} does not accept, so it ignores that whole file"
            ));
            starter.agent.layers.insert(layer.clone(), BROKEN_SETTINGS.into());
        }
        std::fs::remove_file(path).map_err(failed)?;
    }
    Ok(())
}

fn version_in(said: &str) -> Option<&str> {
    said.split_whitespace().find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

fn layout(name_and_version: String) -> Layout {
    let mut layout = Layout { host: HostLocation::Local, ..Layout::default() };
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

    #[test]
    fn a_rule_names_what_is_between_its_outer_brackets() {
        assert_eq!(path_in("Read(~/a (old)/**)"), "~/a (old)/**");
        assert_eq!(path_in("~/a (old)/x"), "~/a (old)/x");
    }
}
