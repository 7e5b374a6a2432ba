//! An agent behind the backend's traits: its shell tool is the sandbox, and its other tools are
//! offered beside it.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use futures_util::{StreamExt, stream};

use super::conversation::Conversation;
use super::starter::{APPROVED, Connections, STAND_INS, Starter};
use crate::backend::layout::Layout;
use crate::backend::sandbox::{Chunk, Ending, Failure, Helper, Launch, Output, Sandbox, Site};
use crate::backend::tools::{Approval, Reply, SharedFolder, ToolSession, Tools};
use crate::backend::undo::Undo;
use crate::backend::view::View;
use crate::expand::Scope;
use crate::model::config::{Agent, Route};
use crate::protocol::CONFINEMENT_MARK;

pub struct AgentSite {
    pub starter: Starter,
    pub scope: Scope,
    /// What the probe's `confinement` role prints outside the sandbox.
    pub outside: String,
    pub layout: Layout,
    /// Which of the starter's `probe_folders` is in use.
    pub probe_folder: Cell<usize>,
}

impl AgentSite {
    fn probe_folder(&self) -> &Path {
        &self.starter.probe_folders[self.probe_folder.get()]
    }

    fn probe_line(&self, arguments: &[String]) -> String {
        let probe = self.probe_folder().join("probe").display().to_string();
        shell_words::join([&[probe], arguments].concat())
    }

    async fn run_probe(
        &self,
        talk: &mut Conversation<'_>,
        launch: &Launch,
    ) -> Result<Reply, String> {
        loop {
            let command = self.script(&self.probe_line(&launch.arguments), Approval::Given)?;
            let reply = match launch.outlasts_proxy {
                true => talk.run_with_no_model(&command).await?,
                false => talk.run(Route::Shell, &command, Approval::Given).await?,
            };
            let next = self.probe_folder.get() + 1;
            let has_started = self.is_confined(&reply).is_some() || self.is_ended_by_proxy(&reply);
            if has_started || next == self.starter.probe_folders.len() {
                return Ok(reply);
            }
            self.probe_folder.set(next);
        }
    }

    fn is_ended_by_proxy(&self, reply: &Reply) -> bool {
        let by_proxy = self.starter.agent.definition.answers.ended_by_proxy.as_ref();
        by_proxy.is_some_and(|pattern| pattern.matches(&reply.text))
    }
}

#[async_trait(?Send)]
impl Site for AgentSite {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn view(&self) -> Option<&View> {
        Some(&self.starter.view)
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
    fn agent(&self) -> &Agent {
        &self.starter.agent
    }

    /// It is named by its path alone, so that no rule for `sh` takes it out of the sandbox.
    fn script(&self, lines: &str, approval: Approval) -> Result<String, String> {
        let name = if approval == Approval::Given { APPROVED } else { "unapproved" };
        self.starter.write_script(name, &format!("{}\n{lines}", self.confinement_line()))?;
        let path = self.starter.own_file(self.probe_folder(), name);
        Ok(shell_words::quote(&path.to_string_lossy()).into())
    }

    fn confinement_line(&self) -> String {
        self.probe_line(&["confinement".into()])
    }

    fn is_confined(&self, reply: &Reply) -> Option<bool> {
        if !reply.text.contains(CONFINEMENT_MARK) || self.outside.is_empty() {
            return None;
        }
        Some(!reply.text.contains(&self.outside))
    }

    fn given_files(&self) -> Vec<PathBuf> {
        let Starter { agent, view, .. } = &self.starter;
        let scope = self.starter.scope();
        let own = agent.definition.files.keys().flat_map(|name| scope.text(name));
        let others =
            agent.layers.keys().chain(agent.companions.keys()).chain(agent.exported.keys());
        others.map(|path| view.place(path)).chain(own.map(|name| view.home.join(name))).collect()
    }

    fn first_on_path(&self) -> SharedFolder {
        let inside = self.starter.stand_ins().into();
        SharedFolder { on_host: self.starter.staged(STAND_INS), inside }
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
        let mut conversation = starter.start(Connections::Direct, &self.undo).await?;
        let no_shell = starter.agent.definition.settings.no_shell.as_ref();
        let has_no_shell =
            !conversation.offers_a_shell() && no_shell.is_some_and(|it| starter.agent.has(it));
        let reply = match has_no_shell {
            true => Reply::default(),
            false => self.site.run_probe(&mut conversation, &launch).await?,
        };
        let is_unconfined = self.site.is_confined(&reply) == Some(false);
        self.ending = Ending {
            how: "the agent's command ended".into(),
            ended_by_proxy: self.site.is_ended_by_proxy(&reply),
            warnings: starter.agent.notes.clone(),
            unconfined: is_unconfined.then(|| conversation.stderr()),
            held: reply.held,
            is_left_to_a_model: conversation.is_left_to_a_model(),
            has_no_shell,
            ..Ending::default()
        };
        conversation.end().await;
        Ok(stream::iter([Chunk::Stdout(reply.text.into())]).boxed_local())
    }

    async fn conclude(&mut self, _finished: bool) -> Result<Ending, Failure> {
        Ok(self.ending.clone())
    }
}
