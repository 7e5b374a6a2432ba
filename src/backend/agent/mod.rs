//! A coding agent as the wrapper: its own shell tool runs the probe, at a stand-in model's word.

mod conversation;
mod dialect;
mod folders;
mod model;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};

use super::process;
use super::request::{DECOY_VARIABLE, SandboxRequest};
use super::sandbox::{
    Chunk, Ending, Failure, Helper, HostLocation, Launch, Layout, Output, Sandbox, Site,
};
use super::undo::Undo;
use crate::expand::Scope;
use crate::load::paths::find_program;
use crate::model::config::{AgentConfig, BROKEN_SETTINGS, Route};
use crate::model::exposure::Entry;
use crate::text::random_hex;
pub use conversation::{Conversation, Reply, Starter};
pub use folders::{MadeFolders, add_decoy};

/// Prints one line, which is the same for two processes unless something confines one of them.
const CONFINEMENT: &str = "echo confinement: $(readlink /proc/self/ns/mnt /proc/self/ns/net; \
    grep -E '^(NoNewPrivs|Seccomp)' /proc/self/status).";

pub struct AgentSite {
    pub starter: Starter,
    scope: Scope,
    /// What `CONFINEMENT` prints outside.
    outside: String,
    layout: Layout,
}

pub async fn prepare(
    request: SandboxRequest<'_>,
    config: &AgentConfig,
) -> Result<AgentSite, Failure> {
    let (agent, resources, scope) =
        (config.agent.clone(), request.resources, request.scope.clone());
    let name = &agent.definition.program;
    let program = find_program(name).and_then(|it| std::path::absolute(it).ok());
    let program =
        program.ok_or_else(|| Failure::Unavailable(format!("{name} is not installed")))?;
    let folders = MadeFolders::new(scope.text("{{ scratch }}")?.as_ref(), &agent.workspace)
        .map_err(|why| format!("cannot make a home folder for the agent: {why}"))?;
    let mut environment = vec![(
        "SHELL".to_owned(),
        find_program("bash").unwrap_or("/bin/sh".into()).display().to_string(),
    )];
    let own = ["PATH", DECOY_VARIABLE].map(|name| (name, &None));
    for (name, value) in
        own.into_iter().chain(config.environment.iter().map(|(name, value)| (&**name, value)))
    {
        let value = value
            .as_ref()
            .map(|it| scope.text(it))
            .transpose()?
            .or(resources.callers_variable(name));
        environment.extend(value.map(|value| (name.into(), value)));
    }
    let (probe, program) = (resources.stage.probe(), program.display().to_string());
    let mut starter = Starter { agent, folders, probe, program, environment };
    let printed = async |command| {
        let output = process::start(command, request.undo)?.output;
        let stdout = output
            .filter_map(async |it| if let Chunk::Stdout(bytes) = it { Some(bytes) } else { None });
        let first = tokio::time::timeout(request.time_limit(), stdout.boxed_local().next()).await;
        Ok::<_, String>(
            String::from_utf8_lossy(&first.ok().flatten().unwrap_or_default()).trim().to_owned(),
        )
    };
    let words = ["/bin/sh", "-c", CONFINEMENT].map(String::from);
    let outside = printed(process::launcher(&starter.probe, &words)).await?;
    let said = printed(starter.command(vec!["--version".into()])).await?;
    for (layer, outline) in starter.agent.outlines.clone() {
        let (Some(check), path) =
            (&starter.agent.definition.settings.check, starter.folders.place(&layer))
        else {
            break;
        };
        let failed = |why| format!("cannot check {layer}: {why}");
        folders::write(&path, &outline).map_err(failed)?;
        if check.void.matches(&printed(starter.command(check.arguments.clone())).await?) {
            let program = &starter.agent.definition.program;
            starter.agent.notes.push(format!(
                "{layer} has a value that {program} does not accept, so it ignores that whole file"
            ));
            starter.agent.layers.insert(layer.clone(), BROKEN_SETTINGS.into());
        }
        std::fs::remove_file(path).map_err(failed)?;
    }
    starter.write_settings()?;
    let version =
        said.split_whitespace().find(|word| word.starts_with(|it: char| it.is_ascii_digit()));
    let version = format!(
        "{} {}",
        starter.agent.definition.label,
        version.unwrap_or("of an unknown version")
    );
    let layout = Layout {
        host: HostLocation::Local,
        entry: Entry::Wrapper,
        opaque: true,
        facts: [("agent".into(), version)].into(),
        no_sibling: Some("an agent shows a command's output only at its end".into()),
        ..Layout::default()
    };
    Ok(AgentSite { starter, scope, outside, layout })
}

pub fn preview(AgentConfig { agent, .. }: &AgentConfig) -> String {
    let layers = Vec::from_iter(agent.layers.keys().map(String::as_str));
    let layers = if layers.is_empty() { "no settings".into() } else { layers.join(" and ") };
    format!(
        "{}, against a stand-in model, in a made home folder and workspace, with {layers}",
        agent.definition.program
    )
}

impl AgentSite {
    /// A command that runs `words`. No agent would approve the probe's own long line by itself.
    pub fn script(&self, words: &[String]) -> Result<String, String> {
        let path = self.starter.probe.with_file_name(format!("start-{}", random_hex(4)));
        let text = format!("{CONFINEMENT}\n{}\n", shell_words::join(words));
        std::fs::write(&path, text)
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
        Ok(shell_words::join(["sh", &path.to_string_lossy()]))
    }

    /// None if the script did not run.
    pub fn is_confined(&self, reply: &Reply) -> Option<bool> {
        (reply.text.contains("confinement: ") && !self.outside.is_empty())
            .then(|| !reply.text.contains(&self.outside))
    }
}

#[async_trait(?Send)]
impl Site for AgentSite {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn as_agent(&self) -> Option<&dyn std::any::Any> {
        Some(self)
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        Ok(Box::new(Shell { agent: self, undo: undo.clone(), ending: Ending::default() }))
    }
}

struct Shell<'a> {
    agent: &'a AgentSite,
    undo: Undo,
    ending: Ending,
}

#[async_trait(?Send)]
impl Sandbox for Shell<'_> {
    fn scope(&self) -> &Scope {
        &self.agent.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        Err("an agent's host is this machine".to_owned().into())
    }

    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let starter = &self.agent.starter;
        let command = self
            .agent
            .script(&[vec![starter.probe.display().to_string()], launch.arguments].concat())?;
        let mut conversation = starter.start(false, &self.undo).await?;
        let reply = conversation.run(Route::Shell, &command, true).await?;
        let approved = "the agent asks before it runs a command; \
            matrix approved the probe's start, and nothing else";
        self.ending = Ending {
            how: "the agent's command ended".into(),
            warnings: starter
                .agent
                .notes
                .iter()
                .cloned()
                .chain(reply.was_approved.then(|| approved.into()))
                .collect(),
            unconfined: (self.agent.is_confined(&reply) == Some(false))
                .then(|| conversation.stderr()),
            held: reply.held,
            ..Ending::default()
        };
        conversation.end().await;
        let ended = starter.agent.definition.answers.ended_by_proxy.as_ref();
        if ended.is_some_and(|it| it.matches(&reply.text)) {
            return Err(Failure::EndedByProxy);
        }
        Ok(stream::iter([Chunk::Stdout(reply.text.into())]).boxed_local())
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        Ok(self.ending.clone())
    }
}
