//! An agent behind the backend's traits: its shell tool is the sandbox, and its other tools are
//! offered beside it.

use async_trait::async_trait;
use futures_util::{StreamExt, stream};

use super::starter::{Connections, Starter};
use crate::backend::layout::Layout;
use crate::backend::made_folders::MadeFolders;
use crate::backend::sandbox::{Chunk, Ending, Failure, Helper, Launch, Output, Sandbox, Site};
use crate::backend::tools::{Approval, Reply, ToolSession, Tools};
use crate::backend::undo::Undo;
use crate::expand::Scope;
use crate::model::config::{Route, Tool};
use crate::text::random_hex;

/// Prints one line, which is the same for two processes unless something confines one of them.
pub const CONFINEMENT: &str = "echo confinement: $(readlink /proc/self/ns/mnt /proc/self/ns/net; \
    grep -E '^(NoNewPrivs|Seccomp)' /proc/self/status).";
/// How that line begins.
const CONFINEMENT_MARK: &str = "confinement: ";

const APPROVED_START: &str = "the agent asks before it runs a command; \
    matrix approved the probe's start, and nothing else";

pub struct AgentSite {
    pub starter: Starter,
    pub scope: Scope,
    /// What `CONFINEMENT` prints outside.
    pub outside: String,
    pub layout: Layout,
}

impl AgentSite {
    /// A command that runs `words`. No agent would approve the probe's own long line by itself.
    fn script(&self, words: &[String]) -> Result<String, String> {
        let path = self.starter.probe.with_file_name(format!("start-{}", random_hex(4)));
        let text = format!("{CONFINEMENT}\n{}\n", shell_words::join(words));
        std::fs::write(&path, text)
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
        Ok(shell_words::join(["sh", &path.to_string_lossy()]))
    }
}

#[async_trait(?Send)]
impl Site for AgentSite {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn made_folders(&self) -> Option<&MadeFolders> {
        Some(&self.starter.folders)
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(self)
    }

    async fn create<'a>(&'a self, undo: &Undo) -> Result<Box<dyn Sandbox + 'a>, Failure> {
        Ok(Box::new(Shell { site: self, undo: undo.clone(), ending: Ending::default() }))
    }
}

#[async_trait(?Send)]
impl Tools for AgentSite {
    fn owner(&self) -> &str {
        &self.starter.agent.definition.label
    }

    fn on_route(&self, route: Route) -> &[Tool] {
        self.starter.agent.definition.tools(route)
    }

    fn granted(&self, route: Route) -> Vec<String> {
        let agent = &self.starter.agent;
        let Some(rules) = agent.definition.settings.grants.get(&route) else { return Vec::new() };
        let mut globs = Vec::new();
        for setting in &agent.settings {
            let text = setting.text();
            if let Some(glob) = rules.iter().find_map(|rule| rule.find(&text)) {
                globs.push(glob.to_owned());
            }
        }
        globs
    }

    fn refusal<'r>(&self, reply: &'r Reply) -> Option<&'r str> {
        self.starter.agent.definition.answers.refusal(&reply.text)
    }

    fn confinement_check(&self) -> Result<String, String> {
        self.script(&[])
    }

    fn is_confined(&self, reply: &Reply) -> Option<bool> {
        if !reply.text.contains(CONFINEMENT_MARK) || self.outside.is_empty() {
            return None;
        }
        Some(!reply.text.contains(&self.outside))
    }

    async fn open<'a>(&'a self, undo: &Undo) -> Result<Box<dyn ToolSession + 'a>, String> {
        Ok(Box::new(self.starter.start(Connections::Caught, undo).await?))
    }
}

struct Shell<'a> {
    site: &'a AgentSite,
    undo: Undo,
    ending: Ending,
}

#[async_trait(?Send)]
impl Sandbox for Shell<'_> {
    fn scope(&self) -> &Scope {
        &self.site.scope
    }

    async fn start_helper(&self) -> Result<Helper, Failure> {
        Err("an agent's host is this machine".into())
    }

    /// An agent shows a command's output only at its end, so this returns when the probe has.
    async fn start(&mut self, launch: Launch) -> Result<Output, Failure> {
        let starter = &self.site.starter;
        let words = [vec![starter.probe.display().to_string()], launch.arguments].concat();
        let command = self.site.script(&words)?;
        let mut conversation = starter.start(Connections::Direct, &self.undo).await?;
        let reply = conversation.run(Route::Shell, &command, Approval::Given).await?;

        let mut warnings = starter.agent.notes.clone();
        if reply.was_approved {
            warnings.push(APPROVED_START.into());
        }
        let is_unconfined = self.site.is_confined(&reply) == Some(false);
        let by_proxy = starter.agent.definition.answers.ended_by_proxy.as_ref();
        self.ending = Ending {
            how: "the agent's command ended".into(),
            ended_by_proxy: by_proxy.is_some_and(|pattern| pattern.matches(&reply.text)),
            warnings,
            unconfined: is_unconfined.then(|| conversation.stderr()),
            held: reply.held,
            ..Ending::default()
        };
        conversation.end().await;
        Ok(stream::iter([Chunk::Stdout(reply.text.into())]).boxed_local())
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        Ok(self.ending.clone())
    }
}
